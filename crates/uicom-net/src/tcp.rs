//! Many connections to one TCP port.

use alloc::vec;
use alloc::vec::Vec;

use smoltcp::iface::SocketHandle;
use smoltcp::socket::AnySocket;
use smoltcp::socket::tcp::{CongestionControl, Socket, SocketBuffer, State};
use smoltcp::time::{Duration, Instant};

use crate::Stack;
use crate::backlog::Syn;

/// A quiet peer is asked this often whether it is there...
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// ...and loses its connection after this long without an answer.
const TIMEOUT: Duration = Duration::from_secs(100);
/// A connection that has found no socket for this long is refused.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(5);
/// A handshake that has taken this long loses its socket, if another connection needs it.
const HANDSHAKE_GRACE: Duration = Duration::from_secs(1);

/// The sockets of one port, with an `S` for each connection.
///
/// Up to 128 connections beyond them wait for a socket, and are refused after 5 s without one.
#[derive(Debug)]
pub struct TcpServer<S> {
    port: u16,
    connections: Vec<Slot<S>>,
}

#[derive(Debug)]
struct Slot<S> {
    handle: SocketHandle,
    state: S,
    /// When it was last given a SYN.
    opened: Instant,
    /// Whether an earlier round found it in TIME-WAIT, so that its last ACK has had time to leave.
    has_ended: bool,
}

/// What to do with the SYN at the head of the backlog.
enum Verdict {
    /// Have the slot with this index listen, and pass the SYN on.
    Admit(usize),
    Ignore,
    Refuse,
    WaitUntil(Instant),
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
            Slot {
                handle: stack.sockets_mut().add(socket),
                state: S::default(),
                opened: Instant::ZERO,
                has_ended: false,
            }
        };
        let connections = (0..connections).map(add).collect();
        stack.backlog(port);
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
        let mut worked = self.accept(stack);
        for Slot {
            handle,
            state,
            has_ended,
            ..
        } in &mut self.connections
        {
            let socket = stack.sockets_mut().get_mut::<Socket>(*handle);
            match socket.state() {
                State::Listen | State::SynReceived => {}
                // A reset has had one round in which to leave. One for a host that cannot be
                // reached would wait for ever.
                State::Closed => {
                    *state = S::default();
                    listen(socket, self.port);
                    (*has_ended, worked) = (false, true);
                }
                // It stays, to acknowledge a repeated FIN, until its socket is needed.
                State::TimeWait if *has_ended => {}
                State::TimeWait => (*state, *has_ended, worked) = (S::default(), true, true),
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

    /// Gives sockets to the SYNs that wait, oldest first, and says whether any left the backlog.
    fn accept(&mut self, stack: &mut Stack) -> bool {
        let mut worked = false;
        while let Some(syn) = stack.backlog(self.port).pop_front() {
            let now = stack.timestamp();
            match self.judge(stack, &syn, now) {
                Verdict::Admit(index) => {
                    let (sockets, slot) = (stack.sockets_mut(), &mut self.connections[index]);
                    slot.has_ended = false;
                    listen(sockets.get_mut(slot.handle), self.port);
                    // smoltcp picks the first that listens, which may be another.
                    let listens =
                        |slot: &&mut Slot<S>| sockets.get::<Socket>(slot.handle).is_listening();
                    if let Some(slot) = self.connections.iter_mut().find(listens) {
                        slot.opened = now;
                    }
                    stack.deliver(&syn);
                }
                Verdict::Ignore => {}
                Verdict::Refuse => stack.deliver(&syn),
                Verdict::WaitUntil(then) => {
                    stack.backlog(self.port).push_front(syn);
                    stack.wake_within((then - now).into());
                    break;
                }
            }
            worked = true;
        }
        worked
    }

    fn judge(&self, stack: &mut Stack, syn: &Syn, now: Instant) -> Verdict {
        let (interface, sockets) = stack.split_mut();
        if !interface.has_ip_addr(syn.local.addr) {
            return Verdict::Ignore;
        }
        let slots = || self.connections.iter().enumerate();
        let in_state = |state| {
            let sockets = &*sockets;
            slots().filter(move |(_, slot)| sockets.get::<Socket>(slot.handle).state() == state)
        };
        let endpoints = (Some(syn.local), Some(syn.remote));
        let has_it = |socket: &Socket| {
            socket.is_open() && (socket.local_endpoint(), socket.remote_endpoint()) == endpoints
        };
        // A repeat needs no answer, since the socket repeats its own SYN.
        if sockets
            .iter()
            .any(|(_, socket)| Socket::downcast(socket).is_some_and(has_it))
        {
            return Verdict::Ignore;
        }
        let deadline = syn.arrived + BACKLOG_TIMEOUT;
        // A socket in TIME-WAIT would take the segments of its peer's next connection.
        let same_peer = in_state(State::TimeWait).find(|(_, slot)| {
            sockets.get::<Socket>(slot.handle).remote_endpoint() == Some(syn.remote)
        });
        match same_peer {
            Some((index, slot)) if slot.has_ended => return Verdict::Admit(index),
            Some(_) => return Verdict::WaitUntil(now),
            None => {}
        }
        let age = |(_, slot): &(usize, &Slot<S>)| slot.opened;
        let ended = in_state(State::TimeWait).filter(|(_, slot)| slot.has_ended);
        if let Some((index, _)) = in_state(State::Listen)
            .next()
            .or_else(|| ended.min_by_key(age))
        {
            return Verdict::Admit(index);
        }
        match in_state(State::SynReceived).min_by_key(age) {
            Some((index, slot)) if now >= slot.opened + HANDSHAKE_GRACE => Verdict::Admit(index),
            _ if now >= deadline => Verdict::Refuse,
            Some((_, slot)) => Verdict::WaitUntil(deadline.min(slot.opened + HANDSHAKE_GRACE)),
            None => Verdict::WaitUntil(deadline),
        }
    }
}

/// Forgets the socket's connection, if it has one, without a word to the peer.
fn listen(socket: &mut Socket, port: u16) {
    socket.abort();
    // smoltcp would keep the last connection's congestion window.
    socket.set_congestion_control(CongestionControl::Reno);
    socket.listen(port).expect("a port is above 0");
}
