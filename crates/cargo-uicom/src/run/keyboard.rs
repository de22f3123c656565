//! Typing on a guest's serial port.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use uicom_plan::report::key;

/// A write waits while this many bytes have yet to be sent.
const MAX_QUEUED: usize = 64 << 10;

/// Types on a guest's serial port, from any thread. [`Run::keyboard`](crate::Run::keyboard) gives one.
///
/// What is written reaches the protection domain that has `serial_input`, byte for byte. It is sent
/// as the guest asks for it, which the [`Run`](crate::Run) hears only while its output is being read.
#[derive(Clone, Debug)]
pub struct Keyboard(Arc<(Mutex<Port>, Condvar)>);

#[derive(Debug)]
struct Port {
    /// `None` once the run has ended.
    stream: Option<TcpStream>,
    /// Each key, with whether the escape must come first.
    queue: VecDeque<(bool, u8)>,
    /// Whether the guest has asked for more since the last burst.
    has_room: bool,
    /// Whether the end of the input has been queued.
    is_closed: bool,
}

impl Keyboard {
    pub(super) fn new(stream: TcpStream) -> Self {
        let port = Port {
            stream: Some(stream),
            queue: VecDeque::new(),
            has_room: false,
            is_closed: false,
        };
        Self(Arc::new((Mutex::new(port), Condvar::new())))
    }

    /// Presses the key that has the guest print its state. It overtakes any input that waits.
    pub fn show_state(&self) {
        self.port().send(&[key::STATE]);
    }

    /// Ends the input, after all that has been written.
    pub fn close(&self) {
        let mut port = self.port();
        port.is_closed = true;
        port.queue.push_back((true, key::END));
        port.send_burst();
    }

    /// The guest can take another burst.
    pub(super) fn on_room(&self) {
        let mut port = self.port();
        port.has_room = true;
        port.send_burst();
        self.0.1.notify_all();
    }

    /// The guest's next boot will ask for itself, and must hear of an end again.
    pub(super) fn on_reboot(&self) {
        let mut port = self.port();
        port.has_room = false;
        if port.is_closed && port.queue.is_empty() {
            port.queue.push_back((true, key::END));
        }
    }

    /// The run has ended.
    pub(super) fn unplug(&self) {
        self.port().stream = None;
        self.0.1.notify_all();
    }

    fn port(&self) -> MutexGuard<'_, Port> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Keyboard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_full = |port: &mut Port| port.stream.is_some() && port.queue.len() >= MAX_QUEUED;
        let port = self.0.1.wait_while(self.port(), is_full);
        let mut port = port.unwrap_or_else(PoisonError::into_inner);
        if port.stream.is_none() || port.is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let keys = bytes
            .iter()
            .map(|&it| (matches!(it, key::STATE | key::ESCAPE), it));
        port.queue.extend(keys);
        port.send_burst();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Port {
    fn send_burst(&mut self) {
        if !self.has_room || self.queue.is_empty() {
            return;
        }
        let (mut burst, ask) = (Vec::new(), [key::ESCAPE, key::ASK_ROOM]);
        while burst.len() + 2 + ask.len() <= key::BURST
            && let Some((is_escaped, byte)) = self.queue.pop_front()
        {
            burst.extend(is_escaped.then_some(key::ESCAPE).into_iter().chain([byte]));
        }
        burst.extend(ask);
        self.has_room = false;
        self.send(&burst);
    }

    fn send(&mut self, bytes: &[u8]) {
        // If the guest has gone, the run's next read says so.
        let _ = self.stream.as_mut().map(|stream| stream.write_all(bytes));
    }
}
