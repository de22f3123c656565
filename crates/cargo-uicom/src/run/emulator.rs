//! An emulator's process or a system's own, and the serial port.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use anyhow::{Context, Result, bail};
use uicom_plan::system::PdId;

use crate::launch::Processes;

/// A longer line is passed on in pieces.
const MAX_LINE: usize = 0x1_0000;
/// How long an emulator may take to open its serial port.
const START_TIME: Duration = Duration::from_secs(60);
/// Shorter than a time slice of the host's.
const MOMENT: Duration = Duration::from_millis(1);

/// A running emulator. Dropping this ends it.
pub(super) struct Emulation {
    guest: Guest,
    serial: BufReader<TcpStream>,
    /// What has arrived of the next line.
    partial: Vec<u8>,
    /// How much of its wait for the host's cores has been reported.
    held_up: Duration,
}

enum Guest {
    Emulated(Supervised),
    Native(Processes),
}

/// What came from the serial port.
pub(super) enum Input {
    Line(String),
    /// The deadline passed.
    Silence,
    /// The emulator has exited.
    Closed,
}

impl Emulation {
    /// Starts `command`, which must connect to `listener`.
    pub(super) fn start(mut command: Command, listener: &TcpListener) -> Result<Self> {
        // Ctrl-C in a debugger must not reach it. Any that ends this program ends it too.
        command.process_group(0);
        let mut child = Supervised::spawn(command).context("cannot start the emulator")?;
        listener.set_nonblocking(true)?;
        let started = Instant::now();
        let serial = loop {
            let exit = child.process.try_wait()?;
            match listener.accept() {
                Ok((serial, _)) => break serial,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                Err(_) if started.elapsed() > START_TIME => bail!("the emulator did not start"),
                Err(_) => match exit {
                    Some(status) => bail!("the emulator did not start ({status})"),
                    None => thread::sleep(Duration::from_millis(10)),
                },
            }
        };
        Ok(Self::new(Guest::Emulated(child), serial))
    }

    /// For a system on the host, which has connected to `listener`.
    pub(super) fn of(processes: Processes, listener: &TcpListener) -> Result<Self> {
        Ok(Self::new(Guest::Native(processes), listener.accept()?.0))
    }

    fn new(guest: Guest, serial: TcpStream) -> Self {
        Self {
            guest,
            serial: BufReader::new(serial),
            partial: Vec::new(),
            held_up: Duration::ZERO,
        }
    }

    /// On the host, the id of the process of `pd` once it has one.
    pub(super) fn process_of(&self, pd: PdId) -> Option<u32> {
        match &self.guest {
            Guest::Emulated(_) => None,
            Guest::Native(processes) => processes.ids().get(&pd).copied(),
        }
    }

    /// The next line, without its ending.
    pub(super) fn read(&mut self, deadline: Instant) -> io::Result<Input> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(Input::Silence);
            }
            self.serial.get_ref().set_read_timeout(Some(left))?;
            let mut arrived = match self.serial.fill_buf() {
                Ok(bytes) => bytes,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionReset => &[],
                Err(error) => return Err(error),
            };
            let count = arrived.by_ref().read_until(b'\n', &mut self.partial)?;
            self.serial.consume(count);
            if count == 0 {
                return Ok(Input::Closed);
            }
            if self.partial.ends_with(b"\n") || self.partial.len() >= MAX_LINE {
                return Ok(Input::Line(self.take_line().unwrap_or_default()));
            }
        }
    }

    /// What has arrived of the next line, if anything has.
    pub(super) fn take_line(&mut self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.partial);
        let line =
            (!text.is_empty()).then(|| text.trim_end_matches('\n').trim_matches('\r').into());
        self.partial.clear();
        line
    }

    /// How long it has been ready to run, but without a core of the host's, since the last call.
    /// `None` if that is next to nothing.
    pub(super) fn take_time_held_up(&mut self) -> Option<Duration> {
        let ids = match &self.guest {
            Guest::Emulated(child) => vec![child.process.id()],
            Guest::Native(processes) => processes.ids().into_values().collect(),
        };
        let total = ids
            .into_iter()
            .map(time_held_up)
            .fold(self.held_up, Duration::max);
        Some(total - mem::replace(&mut self.held_up, total)).filter(|&time| time >= MOMENT)
    }

    /// Another handle for writing to the serial port.
    pub(super) fn port(&self) -> io::Result<TcpStream> {
        self.serial.get_ref().set_nodelay(true)?;
        self.serial.get_ref().try_clone()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.serial.get_mut().write_all(bytes)
    }

    /// How the emulator ended, after [`Input::Closed`].
    pub(super) fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.guest {
            Guest::Emulated(child) => child.process.wait(),
            Guest::Native(_) => Err(io::Error::other("the supervisor stopped by itself")),
        }
    }
}

/// The longest that a thread of `process` has waited for a core, in all. Zero if Linux does not say.
fn time_held_up(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    let nanos = threads.into_iter().flatten().filter_map(|thread| {
        let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        figures.split(' ').nth(1)?.parse().ok()
    });
    Duration::from_nanos(nanos.max().unwrap_or(0))
}

/// A child that ends when this is dropped, or when the whole program ends.
struct Supervised {
    process: Child,
    /// Keeps alive the thread that spawned it, to which it is tied.
    _parent: mpsc::Sender<()>,
}

impl Supervised {
    fn spawn(mut command: Command) -> io::Result<Self> {
        let ((spawned, child), (parent, dropped)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let _ = spawned.send(command.spawn());
            let _ = dropped.recv();
        });
        let process = child.recv().map_err(io::Error::other)??;
        Ok(Self {
            process,
            _parent: parent,
        })
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
