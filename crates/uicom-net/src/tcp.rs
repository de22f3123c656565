//! Many connections to one TCP port.

use alloc::vec;
use alloc::vec::Vec;

use smoltcp::iface::SocketHandle;
use smoltcp::socket::tcp::{CongestionControl, Socket, SocketBuffer, State};
use smoltcp::time::Duration;

use crate::Stack;

/// A quiet peer is asked this often whether it is there...
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// ...and loses its connection after this long without an answer.
const TIMEOUT: Duration = Duration::from_secs(100);

/// The sockets of one port, with an `S` for each connection. A connection beyond them is refused.
#[derive(Debug)]
pub struct TcpServer<S> {
    port: u16,
    connections: Vec<(SocketHandle, S)>,
}

impl<S: Default> TcpServer<S> {
    /// Listens with this many sockets, each of which buffers `window` bytes each way.
    ///
    /// # Panics
    ///
    /// If `port` is 0.
    pub fn new(stack: &mut Stack, port: u16, connections: usize, window: usize) -> Self {
        let add = |_| {
            let buffer = || SocketBuffer::new(vec![0; window]);
            let mut socket = Socket::new(buffer(), buffer());
            // A round of the stack already gathers segments and acknowledgements.
            socket.set_nagle_enabled(false);
            socket.set_ack_delay(None);
            socket.set_timeout(Some(TIMEOUT));
            socket.set_keep_alive(Some(KEEP_ALIVE));
            listen(&mut socket, port);
            (stack.sockets_mut().add(socket), S::default())
        };
        let connections = (0..connections).map(add).collect();
        Self { port, connections }
    }

    /// Calls `serve` for each connection, and says whether any call did something.
    ///
    /// A connection is closed once its peer has closed, all that it sent has been read, all that it
    /// was sent has been acknowledged, and `serve` then does nothing.
    pub fn poll(
        &mut self,
        stack: &mut Stack,
        mut serve: impl FnMut(&mut Socket<'static>, &mut S) -> bool,
    ) -> bool {
        let mut worked = false;
        for (handle, state) in &mut self.connections {
            let socket = stack.sockets_mut().get_mut::<Socket>(*handle);
            match socket.state() {
                State::Listen | State::SynReceived => {}
                // A reset has had one round in which to leave. One for a host that cannot be
                // reached would wait for ever.
                State::Closed | State::TimeWait => {
                    *state = S::default();
                    listen(socket, self.port);
                }
                State::CloseWait if !socket.can_recv() => {
                    // While bytes are queued, `serve` may only be waiting for room.
                    if serve(socket, state) {
                        worked = true;
                    } else if socket.send_queue() == 0 {
                        socket.close();
                        worked = true;
                    }
                }
                _ => worked |= serve(socket, state),
            }
        }
        worked
    }
}

/// Forgets the socket's connection, if it has one, without a word to the peer.
fn listen(socket: &mut Socket, port: u16) {
    socket.abort();
    // smoltcp would keep the last connection's congestion window.
    socket.set_congestion_control(CongestionControl::Reno);
    socket.listen(port).expect("a port is above 0");
}
