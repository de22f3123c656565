//! A thread that stands between the host and an emulator's network.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long to wait after a failure to accept, as for want of file descriptors.
const BACK_OFF: Duration = Duration::from_millis(10);

/// It serves connections one after another. Drop it once the emulator has ended.
pub(crate) struct Relay {
    pub(super) address: SocketAddr,
    ended: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// `serve` also gets a flag that says when to give up. Its errors end only that connection.
    pub(super) fn start(
        listener: TcpListener,
        serve: impl Fn(TcpStream, &AtomicBool) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (address, ended) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        let flag = ended.clone();
        let thread = thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !flag.load(Relaxed)) {
                if stream.and_then(|stream| serve(stream, &flag)).is_err() {
                    thread::sleep(BACK_OFF);
                }
            }
        })?;
        Ok(Self {
            address,
            ended,
            thread: Some(thread),
        })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.ended.store(true, Relaxed);
        // Only a connection ends its wait.
        if TcpStream::connect(self.address).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Reads an Ethernet frame from a socket of QEMU's, on which each follows its length in four bytes.
pub(super) fn read_frame(wire: &mut impl Read, frame: &mut Vec<u8>) -> io::Result<()> {
    let mut len = [0; 4];
    wire.read_exact(&mut len)?;
    frame.clear();
    (wire.take(u32::from_be_bytes(len).into()))
        .read_to_end(frame)
        .map(drop)
}

/// Writes one there.
pub(super) fn write_frame(mut wire: &TcpStream, frame: &[u8]) -> io::Result<()> {
    wire.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
