//! How TCP connections begin and end, for a `TcpServer` and for async sockets alike.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use smoltcp::socket::tcp::State;
use smoltcp::time::{Duration, Instant};

use super::backlog::{Backlog, Syn};
use super::connections::{Connection, Connections, Id, Phase};
use super::host::{Host, NEVER};
use super::packet::Flow;
use super::wakers::Wakers;
use crate::{DropReason, SocketError};

/// A peer that has left its handshake or its close unfinished for this long loses its socket, if
/// another connection needs it.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Tcp {
    pub(crate) connections: Connections,
    listeners: Vec<Listener>,
    /// No backlog needs a look before this.
    backlog_due: Instant,
}

pub(crate) struct Listener {
    port: u16,
    backlog: Backlog,
    free: Vec<Id>,
    /// The sockets in [`Phase::Reported`] that have changed.
    changed: VecDeque<Id>,
    pub(crate) wakers: Wakers,
}

/// What to do with the SYN at the head of a backlog.
enum Verdict {
    Admit(Id),
    Ignore,
    Refuse,
    WaitUntil(Instant),
}

impl Tcp {
    pub(crate) fn new() -> Self {
        Self {
            connections: Connections::new(),
            listeners: Vec::new(),
            backlog_due: NEVER,
        }
    }

    /// Listens with this many sockets, each of which buffers `window` bytes each way.
    pub(crate) fn listen(
        &mut self,
        port: u16,
        sockets: usize,
        window: usize,
    ) -> Result<(), SocketError> {
        if port == 0 || sockets == 0 {
            return Err(SocketError::InvalidInput);
        }
        if self.position(port).is_some() {
            return Err(SocketError::PortInUse);
        }
        let (mut free, mut changed) = (Vec::new(), VecDeque::new());
        free.try_reserve_exact(sockets)?;
        changed.try_reserve_exact(sockets)?;
        self.listeners.try_reserve(1)?;
        self.listeners.push(Listener {
            port,
            backlog: Backlog::default(),
            free,
            changed,
            wakers: Wakers::default(),
        });
        for index in 0..sockets {
            let id = (self.connections.add(window)).inspect_err(|_| self.stop_listening(port))?;
            self.connections.get(id).listener = Some((port, index));
            self.free(id);
        }
        Ok(())
    }

    /// Resets the connections that have not been accepted. The others go on.
    pub(crate) fn stop_listening(&mut self, port: u16) {
        (self.listeners).remove(self.position(port).expect("it listens"));
        let is_member = |(_, it): &(Id, &Connection)| it.listener.is_some_and(|of| of.0 == port);
        while let Some((id, _)) = { self.connections.iter().find(is_member) } {
            let it = self.connections.get(id);
            (it.listener, it.is_reported) = (None, false);
            match it.phase {
                Phase::Free => self.connections.remove(id),
                Phase::Handshake | Phase::Reported => {
                    it.socket().abort();
                    it.phase = Phase::Released;
                    self.connections.schedule(id);
                }
                Phase::Awaited | Phase::Released => {}
            }
        }
    }

    pub(crate) fn listener(&mut self, port: u16) -> &mut Listener {
        let index = self.position(port).expect("it listens on this stack");
        &mut self.listeners[index]
    }

    /// How many of the sockets of `port` have changed.
    #[inline]
    pub(crate) fn changes(&mut self, port: u16) -> usize {
        self.listener(port).changed.len()
    }

    /// Takes the socket of `port` that changed longest ago. The first change is that it connected.
    pub(crate) fn next_change(&mut self, port: u16) -> Option<Id> {
        let id = self.listener(port).changed.pop_front()?;
        self.connections.get(id).is_reported = false;
        Some(id)
    }

    /// Puts a socket in [`Phase::Reported`] in its listener's queue of changes.
    pub(crate) fn report(&mut self, id: Id) {
        let it = self.connections.get(id);
        if let (Some((port, _)), false) = (it.listener, it.is_reported) {
            it.is_reported = true;
            let listener = self.listener(port);
            listener.changed.push_back(id);
            listener.wakers.wake();
        }
    }

    /// Whether a connection from here could not use `flow`.
    pub(crate) fn is_taken(&self, flow: Flow) -> bool {
        self.position(flow.local.port()).is_some() || self.connections.find(flow).is_some()
    }

    /// Begins to connect, with a new socket in [`Phase::Awaited`].
    pub(crate) fn connect(
        &mut self,
        host: &mut Host,
        flow: Flow,
        window: usize,
    ) -> Result<Id, SocketError> {
        // Or a run of short connections would fill the heap with sockets in TIME-WAIT.
        if let Some((id, _)) = self
            .next_to_give_way(None)
            .filter(|(_, at)| *at <= host.now)
        {
            self.connections.remove(id);
        }
        let id = self.connections.add(window)?;
        self.connections.reset(id);
        let (it, context) = (self.connections.get(id), host.interface.context());
        let [remote, local] = [flow.remote, flow.local].map(|end| (*end.ip(), end.port()));
        if it.socket().connect(context, remote, local).is_err() {
            self.connections.remove(id);
            return Err(SocketError::InvalidInput);
        }
        it.phase = Phase::Awaited;
        self.connections.attach(id, flow);
        self.connections.schedule(id);
        Ok(id)
    }

    /// Closes the socket for its user, and takes it back once its connection has ended.
    pub(crate) fn release(&mut self, id: Id, now: Instant) {
        let it = self.connections.get(id);
        (it.phase, it.since) = (Phase::Released, now);
        it.socket().close();
        self.review(id);
        self.connections.schedule(id);
    }

    /// Takes the segment in `frame` if it is for one of the sockets, and says whether it was.
    pub(crate) fn receive(&mut self, host: &mut Host, frame: &[u8], flow: Flow) -> bool {
        let Some(id) = self.connections.find(flow) else {
            return false;
        };
        self.connections.get(id).deliver(host, frame);
        self.connections.schedule(id);
        self.review(id);
        true
    }

    /// The same, for a request for a connection.
    pub(crate) fn receive_syn(&mut self, host: &mut Host, frame: &[u8], flow: Flow) -> bool {
        let is_ours = |_: &usize| host.has_address(*flow.local.ip());
        let Some(index) = self.position(flow.local.port()).filter(is_ours) else {
            return self.receive(host, frame, flow);
        };
        match self.listeners[index].backlog.hold(flow, frame, host.now) {
            true => self.backlog_due = Instant::ZERO,
            false => host.count(DropReason::BacklogFull),
        }
        true
    }

    /// Gives a turn to the sockets that may be waiting for an ARP reply. smoltcp has those try
    /// again within a second.
    pub(crate) fn neighbours_changed(&mut self, now: Instant) {
        self.connections.schedule_due(now + Duration::from_secs(1));
    }

    /// Gives every connection a turn, in which it ends if the host has lost its address.
    pub(crate) fn address_changed(&mut self) {
        self.connections.schedule_due(NEVER);
    }

    #[inline]
    pub(crate) fn due(&self) -> Instant {
        self.connections.due().min(self.backlog_due)
    }

    /// Admits connections and sends segments, and says whether it did either.
    pub(crate) fn transmit(&mut self, host: &mut Host) -> bool {
        let mut worked = host.now >= self.backlog_due && self.admit(host);
        self.connections.schedule_due(host.now);
        while let Some((id, has_changed)) = self.connections.take_turn(host) {
            let it = self.connections.get(id);
            match (it.phase, it.state()) {
                // A reset sends a socket in its handshake back to listening.
                (Phase::Handshake | Phase::Released, State::Closed | State::Listen) => {
                    self.free(id)
                }
                _ if has_changed => self.review(id),
                _ => {}
            }
            // The socket may now be able to give way.
            if self.backlog_due != NEVER {
                self.backlog_due = Instant::ZERO;
            }
            worked = true;
        }
        worked
    }

    /// Tells whoever is in charge of a socket that it may have changed.
    fn review(&mut self, id: Id) {
        let it = self.connections.get(id);
        match (it.phase, it.state()) {
            (Phase::Free, _)
            | (Phase::Handshake, State::Listen | State::SynReceived | State::Closed) => {}
            (Phase::Handshake | Phase::Reported, _) => {
                it.phase = Phase::Reported;
                self.report(id);
            }
            (Phase::Awaited, _) => it.wakers.wake(),
            // A reset could cost the peer the end of what it was sent, so hear it out.
            (Phase::Released, _) => {
                while it.socket().recv(|bytes| (bytes.len(), !bytes.is_empty())) == Ok(true) {}
            }
        }
    }

    fn free(&mut self, id: Id) {
        match self.connections.get(id).listener {
            Some((port, _)) => {
                self.connections.reset(id);
                self.listener(port).free.push(id);
            }
            None => self.connections.remove(id),
        }
    }

    /// Gives sockets to the SYNs that wait, oldest first, and says whether any left a backlog.
    fn admit(&mut self, host: &mut Host) -> bool {
        let mut worked = false;
        self.backlog_due = NEVER;
        for index in 0..self.listeners.len() {
            while let Some(syn) = self.listeners[index].backlog.0.pop_front() {
                match self.judge(&syn, host.now) {
                    Verdict::Admit(id) => self.begin_handshake(host, id, &syn),
                    Verdict::Ignore => {}
                    Verdict::Refuse => {
                        host.count(DropReason::BacklogFull);
                        host.refuse(&syn.frame);
                    }
                    Verdict::WaitUntil(then) => {
                        self.listeners[index].backlog.0.push_front(syn);
                        self.backlog_due = self.backlog_due.min(then);
                        break;
                    }
                }
                worked = true;
            }
        }
        worked
    }

    fn judge(&mut self, syn: &Syn, now: Instant) -> Verdict {
        if let Some(id) = self.connections.find(syn.flow) {
            let it = self.connections.get(id);
            // A repeat needs no answer, since the socket repeats its own SYN.
            if it.socket().is_active() {
                return Verdict::Ignore;
            }
            if !it.is_settled() {
                return Verdict::WaitUntil(now);
            }
            // The same peer's last connection is over, and must not get the segments of this one.
            match it.phase {
                Phase::Released => self.free(id),
                _ => self.connections.detach(id),
            }
        }
        let port = syn.flow.local.port();
        if let Some(id) = self.listener(port).free.pop() {
            return Verdict::Admit(id);
        }
        match self.next_to_give_way(Some(port)) {
            Some((id, then)) if now >= then => Verdict::Admit(id),
            _ if now >= syn.deadline => Verdict::Refuse,
            next => Verdict::WaitUntil(next.map_or(NEVER, |(_, then)| then).min(syn.deadline)),
        }
    }

    /// Of the sockets of the listener on `port`, or of none, the first that a new connection may
    /// take, and from when. None of them has anything left to deliver.
    fn next_to_give_way(&self, port: Option<u16>) -> Option<(Id, Instant)> {
        let time = |it: &Connection| match (it.phase, it.state()) {
            _ if it.listener.map(|of| of.0) != port => None,
            // It has stayed to acknowledge a repeated FIN.
            (Phase::Released, State::TimeWait) if it.has_ended => Some(it.since),
            (Phase::Handshake, _) | (Phase::Released, State::FinWait2) => Some(it.since + GRACE),
            _ => None,
        };
        let all = self.connections.iter();
        (all.filter_map(|(id, it)| Some((id, time(it)?)))).min_by_key(|(_, time)| *time)
    }

    fn begin_handshake(&mut self, host: &mut Host, id: Id, syn: &Syn) {
        if self.connections.get(id).phase != Phase::Free {
            self.connections.reset(id);
        }
        let it = self.connections.get(id);
        (it.phase, it.since) = (Phase::Handshake, host.now);
        (it.socket().listen(syn.flow.local.port())).expect("it is closed, and its port is above 0");
        it.deliver(host, &syn.frame);
        self.connections.attach(id, syn.flow);
        self.connections.schedule(id);
    }

    #[inline]
    fn position(&self, port: u16) -> Option<usize> {
        self.listeners.iter().position(|it| it.port == port)
    }
}
