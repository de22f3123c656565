//! The stack's TCP sockets: which has which connection, and which have work.
//!
//! A socket is looked at only when a segment comes for it, its user touches it, or its timer is due.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::socket::tcp::{CongestionControl, Socket, SocketBuffer, State};
use smoltcp::time::{Duration, Instant};

use super::host::{Host, NEVER, set_of, try_vec};
use super::packet::Flow;
use super::wakers::Wakers;
use crate::SocketError;

/// A quiet peer is asked this often whether it is there...
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// ...and loses its connection after this long without an answer. A connection that its user has
/// let go of has as long to end.
pub(super) const TIMEOUT: Duration = Duration::from_secs(100);

/// The index of a [`Connection`].
pub(crate) type Id = usize;

/// Who is in charge of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It has no connection.
    Free,
    /// It has been given a SYN.
    Handshake,
    /// It is connected, and its listener is told of each change.
    Reported,
    /// A `TcpStream` has it, whose futures are woken by each change.
    Awaited,
    /// Its user has let go. The stack sends what is left, and discards what comes.
    Released,
}

pub(crate) struct Connection {
    set: SocketSet<'static>,
    pub(crate) phase: Phase,
    /// When it entered [`Phase::Handshake`] or [`Phase::Released`].
    pub(super) since: Instant,
    /// The port of the listener that it belongs to, and its index among that listener's sockets.
    pub(crate) listener: Option<(u16, usize)>,
    /// Under what it is in [`Connections::by_flow`].
    flow: Option<Flow>,
    due: Instant,
    is_pending: bool,
    /// Whether it is in its listener's queue of changes.
    pub(super) is_reported: bool,
    /// Whether it is in TIME-WAIT, and its last ACK has had its turn to leave.
    pub(super) has_ended: bool,
    /// Whether this end gave the connection up, for want of an answer or of its address.
    pub(crate) timed_out: bool,
    pub(crate) wakers: Wakers,
}

impl Connection {
    pub(crate) fn socket(&mut self) -> &mut Socket<'static> {
        self.set.get_mut(SocketHandle::default())
    }

    pub(crate) fn state(&self) -> State {
        self.set.get::<Socket>(SocketHandle::default()).state()
    }

    pub(crate) fn flow(&self) -> Option<Flow> {
        self.flow
    }

    /// Whether it has had its turn since it last changed.
    pub(super) fn is_settled(&self) -> bool {
        !self.is_pending
    }

    pub(super) fn deliver(&mut self, host: &mut Host, frame: &[u8]) {
        host.deliver(frame, &mut self.set);
    }
}

/// Each collection has room for every socket, so that a full heap harms no connection.
pub(crate) struct Connections {
    all: Vec<Option<Connection>>,
    /// Sorted.
    by_flow: Vec<(Flow, Id)>,
    /// Those that may have something to send.
    pending: VecDeque<Id>,
    /// No timer is due before this.
    next_timer: Instant,
}

impl Connections {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            by_flow: Vec::new(),
            pending: VecDeque::new(),
            next_timer: NEVER,
        }
    }

    /// Makes a free socket, which buffers `window` bytes each way.
    pub(super) fn add(&mut self, window: usize) -> Result<Id, SocketError> {
        // TCP cannot offer a window of more than 1 GiB.
        if !(1..=1 << 30).contains(&window) {
            return Err(SocketError::InvalidInput);
        }
        let buffer = || try_vec(window, || 0).map(SocketBuffer::new);
        let mut socket = Socket::new(buffer()?, buffer()?);
        // A round of the stack already gathers segments and acknowledgements.
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_timeout(Some(TIMEOUT));
        socket.set_keep_alive(Some(KEEP_ALIVE));
        let id = (self.all.iter().position(Option::is_none)).unwrap_or(self.all.len());
        if id == self.all.len() {
            self.all.try_reserve(1)?;
            self.by_flow.try_reserve(id + 1 - self.by_flow.len())?;
            self.pending.try_reserve(id + 1 - self.pending.len())?;
            self.all.push(None);
        }
        self.all[id] = Some(Connection {
            set: set_of(socket)?,
            phase: Phase::Free,
            since: Instant::ZERO,
            listener: None,
            flow: None,
            due: NEVER,
            is_pending: false,
            is_reported: false,
            has_ended: false,
            timed_out: false,
            wakers: Wakers::default(),
        });
        Ok(id)
    }

    pub(super) fn remove(&mut self, id: Id) {
        self.reset(id);
        self.all[id] = None;
    }

    pub(crate) fn get(&mut self, id: Id) -> &mut Connection {
        self.all[id].as_mut().expect("the socket is of this stack")
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Id, &Connection)> {
        (self.all.iter().enumerate()).filter_map(|(id, it)| Some((id, it.as_ref()?)))
    }

    pub(super) fn find(&self, flow: Flow) -> Option<Id> {
        self.position(flow).ok().map(|index| self.by_flow[index].1)
    }

    /// Sends the segments of `flow`, which no socket has, to `id` from now on.
    pub(super) fn attach(&mut self, id: Id, flow: Flow) {
        let index = self.position(flow).expect_err("no socket has the flow");
        self.by_flow.insert(index, (flow, id));
        self.get(id).flow = Some(flow);
    }

    pub(super) fn detach(&mut self, id: Id) {
        if let Some(flow) = self.get(id).flow.take() {
            (self.by_flow).remove(self.position(flow).expect("it was attached"));
        }
    }

    /// Forgets the socket's connection, if it has one, without a word to the peer.
    pub(super) fn reset(&mut self, id: Id) {
        self.detach(id);
        if self.get(id).is_pending {
            self.pending.retain(|pending| *pending != id);
        }
        let it = self.get(id);
        (it.phase, it.due) = (Phase::Free, NEVER);
        (it.is_pending, it.has_ended, it.timed_out) = (false, false, false);
        // The set would keep the socket silent while it waited for the last peer's ARP reply.
        let smoltcp::socket::Socket::Tcp(mut socket) = it.set.remove(SocketHandle::default())
        else {
            unreachable!("the set holds a TCP socket");
        };
        socket.abort();
        // smoltcp would keep the last connection's congestion window.
        socket.set_congestion_control(CongestionControl::Reno);
        it.set.add(socket);
    }

    /// Gives the socket a turn to send.
    pub(crate) fn schedule(&mut self, id: Id) {
        if !core::mem::replace(&mut self.get(id).is_pending, true) {
            self.pending.push_back(id);
        }
    }

    /// The same, but only if it has something to send. Call it once its user has touched it.
    pub(crate) fn reschedule(&mut self, host: &mut Host, id: Id) {
        let it = self.get(id);
        if it.is_pending {
            return;
        }
        match host.due(&it.set) {
            due if due <= host.now => self.schedule(id),
            due => self.set_timer(id, due),
        }
    }

    /// Schedules each socket whose timer is due by `time`.
    pub(super) fn schedule_due(&mut self, time: Instant) {
        if time < self.next_timer {
            return;
        }
        self.next_timer = NEVER;
        for id in 0..self.all.len() {
            match self.all[id].as_ref().map_or(NEVER, |it| it.due) {
                NEVER => {}
                due if due <= time => self.schedule(id),
                due => self.next_timer = self.next_timer.min(due),
            }
        }
    }

    /// When a socket next needs a turn.
    #[inline]
    pub(super) fn due(&self) -> Instant {
        match self.pending.is_empty() {
            true => self.next_timer,
            false => Instant::ZERO,
        }
    }

    /// Lets the next socket send one segment. Gives it, and whether its state has changed.
    pub(super) fn take_turn(&mut self, host: &mut Host) -> Option<(Id, bool)> {
        if self.pending.is_empty() || !host.outgoing.can_send() {
            return None;
        }
        let id = self.pending.pop_front()?;
        let it = self.get(id);
        (it.is_pending, it.due) = (false, NEVER);
        // The end of TIME-WAIT would discard what the user has yet to read.
        if it.has_ended && it.phase != Phase::Released {
            return Some((id, false));
        }
        let limit = (it.phase == Phase::Released).then(|| it.since + TIMEOUT);
        if limit.is_some_and(|limit| host.now >= limit) {
            it.socket().abort();
        }
        let (before, was_open) = (it.state(), it.socket().is_open());
        let sent = host.dispatch(&mut it.set);
        let after = it.state();
        it.timed_out |= was_open && after == State::Closed;
        it.has_ended = after == State::TimeWait;
        match host.due(&it.set).min(limit.unwrap_or(NEVER)) {
            // A reset gets one turn, since one for a host that cannot be reached would wait for ever.
            _ if after == State::Closed => {}
            due if due <= host.now && sent => self.schedule(id),
            due => self.set_timer(id, due.max(host.now + Duration::from_millis(1))),
        }
        Some((id, after != before))
    }

    fn set_timer(&mut self, id: Id, due: Instant) {
        self.get(id).due = due;
        self.next_timer = self.next_timer.min(due);
    }

    fn position(&self, flow: Flow) -> Result<usize, usize> {
        self.by_flow.binary_search_by_key(&flow, |(flow, _)| *flow)
    }
}
