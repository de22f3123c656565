//! Who holds which end of which connection, for a supervisor whose connections are only memory.
//!
//! A client gets its end at once. The server's waits until it is accepted, even if the client has
//! gone by then: what the client sent is still there to be read.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use uicom::platform::Role;

use super::{End, Life, Link, Rings};
use crate::System;
use crate::boot::Status;
use crate::protocol::{Ending, MAX_ABANDONED, Refusal};
use crate::system::{PdId, ServiceId};

const CLIENT: usize = Role::Client as usize;
const SERVER: usize = Role::Server as usize;

/// The connections of a system, each with its memory `M`.
///
/// It only keeps the books. After a change, publish [`Broker::status`] and [`Broker::waiting`] to
/// each domain in [`Broker::take_news`], and free what [`Broker::take_ended`] gives.
pub struct Broker<M> {
    /// By generation, so the oldest is first.
    connections: BTreeMap<u64, Connection<M>>,
    generations: u64,
    /// For each domain, the generation of each of its ends, by id.
    ends: Vec<Vec<Option<u64>>>,
    /// For each domain, the service of each of its listeners.
    listeners: Vec<Vec<ServiceId>>,
    news: u64,
    ended: Vec<Connection<M>>,
}

/// A connection of which at least one end is held, or waits to be.
pub struct Connection<M> {
    /// The service.
    pub service: ServiceId,
    /// The client's position among the service's.
    pub client: usize,
    /// The client and the server.
    pub pds: [PdId; 2],
    /// As in [`crate::protocol::End`].
    pub generation: u64,
    /// What the platform gave it.
    pub memory: M,
    holds: [Hold; 2],
    /// What each end has been told of the other.
    statuses: [Status; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Unaccepted,
    Held(u16),
    Closed,
}

impl<M> Connection<M> {
    fn side_of(&self, pd: PdId) -> usize {
        usize::from(self.pds[SERVER] == pd)
    }

    fn is_held(&self, side: usize) -> bool {
        matches!(self.holds[side], Hold::Held(_))
    }

    /// Whether that end exists, and its peer is there.
    fn is_live(&self, side: usize) -> bool {
        self.holds[side] != Hold::Closed && self.statuses[side] == Status::Open
    }

    fn is_on(&self, service: ServiceId, client: usize) -> bool {
        (self.service, self.client) == (service, client)
    }
}

impl<M: Rings> Connection<M> {
    fn view(&self, side: usize) -> End<'_> {
        End {
            service: self.service,
            role: [Role::Client, Role::Server][side],
            peer: self.pds[1 - side],
            generation: self.generation,
            link: match (self.statuses[side], self.holds[1 - side]) {
                (Status::Open, Hold::Unaccepted) => Link::Unaccepted,
                (Status::Open, Hold::Held(id)) => Link::Open(id),
                _ => Link::Gone,
            },
            is_cut_off: self.statuses[side] == Status::Misbehaved,
            rings: &self.memory,
        }
    }
}

impl<M: Rings> Broker<M> {
    /// For [`Supervised::end`](super::Supervised::end).
    pub fn end(&self, pd: PdId, id: u16) -> Option<End<'_>> {
        let connection = self.connection(pd, id).ok()?;
        Some(connection.view(connection.side_of(pd)))
    }

    /// For [`Supervised::unaccepted`](super::Supervised::unaccepted).
    pub fn unaccepted(&self, service: ServiceId) -> impl Iterator<Item = End<'_>> {
        self.backlog(service).map(|it| it.view(SERVER))
    }
}

impl<M> Broker<M> {
    /// One with no connections.
    pub fn new(system: &System) -> Self {
        let ends = |(pd, _)| vec![None; system.connection_ids(pd).into()];
        Self {
            connections: BTreeMap::new(),
            generations: 0,
            ends: system.pds().map(ends).collect(),
            listeners: vec![Vec::new(); system.pds.len()],
            news: 0,
            ended: Vec::new(),
        }
    }

    /// Every connection, the oldest first.
    pub fn connections(&self) -> impl Iterator<Item = &Connection<M>> {
        self.connections.values()
    }

    /// The connection of which `pd` holds an end with this id.
    pub fn connection(&self, pd: PdId, id: u16) -> Result<&Connection<M>, Refusal> {
        let generation = self.ends[pd.index()].get(usize::from(id)).copied();
        Ok(&self.connections[&generation.flatten().ok_or(Refusal::Invalid)?])
    }

    /// For [`Supervised::listener`](super::Supervised::listener).
    pub fn listener(&self, pd: PdId, number: u8) -> Option<ServiceId> {
        self.listeners[pd.index()].get(usize::from(number)).copied()
    }

    /// Gives the server of `service` a number for its listener, the same each time.
    pub fn listen(&mut self, system: &System, service: ServiceId) -> u8 {
        let server = system[service].server;
        self.news |= 1 << server.0;
        let listeners = &mut self.listeners[server.index()];
        let known = listeners.iter().position(|&known| known == service);
        known.unwrap_or_else(|| {
            listeners.push(service);
            listeners.len() - 1
        }) as u8
    }

    /// Connects the client at this position to `service`, whose server has this `life`, and gives
    /// the id of its end. `memory` is called once the quotas allow it, with the generation.
    pub fn connect(
        &mut self,
        system: &System,
        (service, client): (ServiceId, usize),
        life: Life,
        memory: impl FnOnce(&Self, u64) -> Result<M, Refusal>,
    ) -> Result<u16, Refusal> {
        match life {
            Life::Down(Ending::Exited) => return Err(Refusal::ServerClosed),
            Life::Down(_) => return Err(Refusal::ServerCrashed),
            Life::Running | Life::Starting => {}
        }
        let pds @ [pd, server] = [system[service].clients[client].pd, system[service].server];
        let abandoned = |it: &&Connection<M>| it.client == client && !it.is_live(SERVER);
        // An end whose peer has gone does not count: a server is about to close it.
        let live = |it: &&Connection<M>| it.pds.contains(&server) && it.is_live(it.side_of(server));
        let is_welcome = self.backlog(service).filter(abandoned).count() < MAX_ABANDONED
            && self.connections().filter(live).count() < system[server].max_connections.into();
        let id = self.free_id(system, pd, service, client);
        let id = id.filter(|_| is_welcome).ok_or(Refusal::Quota)?;

        let generation = self.generations;
        let connection = Connection {
            service,
            client,
            pds,
            generation,
            memory: memory(self, generation)?,
            holds: [Hold::Held(id), Hold::Unaccepted],
            statuses: [Status::Open; 2],
        };
        self.generations += 1;
        self.connections.insert(generation, connection);
        self.ends[pd.index()][usize::from(id)] = Some(generation);
        self.news |= 1 << pd.0 | 1 << server.0;
        Ok(id)
    }

    /// Gives `pd` the oldest connection that waits on a listener and that it has room for.
    pub fn accept(
        &mut self,
        system: &System,
        pd: PdId,
        listener: u8,
    ) -> Result<Option<u16>, Refusal> {
        let service = self.listener(pd, listener).ok_or(Refusal::Invalid)?;
        self.news |= 1 << pd.0;
        Ok(self.acceptable(system, service).map(|(generation, id)| {
            self.get_mut(generation).holds[SERVER] = Hold::Held(id);
            self.ends[pd.index()][usize::from(id)] = Some(generation);
            id
        }))
    }

    /// Ends a connection for both sides, unless it is over, and says whether it was not. `own` is
    /// what this end's status becomes, and `other` the peer's. This end stays held.
    pub fn sever(
        &mut self,
        pd: PdId,
        id: u16,
        own: Status,
        other: Status,
    ) -> Result<bool, Refusal> {
        let connection = self.connection(pd, id)?;
        let (generation, side) = (connection.generation, connection.side_of(pd));
        let was_live = connection.is_live(side);
        if was_live || own == Status::Misbehaved {
            self.tell(generation, 1 - side, other);
            self.get_mut(generation).statuses[side] = own;
        }
        Ok(was_live)
    }

    /// Takes an end away from `pd`.
    pub fn close(&mut self, pd: PdId, id: u16) -> Result<(), Refusal> {
        let generation = self.connection(pd, id)?.generation;
        self.leave(generation, pd, Status::Closed);
        Ok(())
    }

    /// Closes the ends of a domain that has ended, and the connections that waited for it.
    pub fn close_all(&mut self, pd: PdId, ending: Ending) {
        let status = match ending {
            Ending::Exited => Status::Closed,
            _ => Status::Crashed,
        };
        let has_end =
            |it: &&Connection<M>| it.pds.contains(&pd) && it.holds[it.side_of(pd)] != Hold::Closed;
        let generations = self.connections().filter(has_end).map(|it| it.generation);
        for generation in generations.collect::<Vec<_>>() {
            self.leave(generation, pd, status);
        }
        self.listeners[pd.index()].clear();
    }

    /// Whether this connection is between `pd` and `peer`, which holds its end or has yet to accept it.
    pub fn is_open_between(&self, pd: PdId, peer: PdId, generation: u64) -> bool {
        self.connections.get(&generation).is_some_and(|it| {
            [[pd, peer], [peer, pd]].contains(&it.pds) && it.holds[it.side_of(peer)] != Hold::Closed
        })
    }

    /// The status word of one end.
    pub fn status(&self, pd: PdId, id: u16) -> Option<Status> {
        let connection = self.connection(pd, id).ok()?;
        Some(connection.statuses[connection.side_of(pd)])
    }

    /// The listeners of `pd` that have a connection that it could accept, as a mask.
    pub fn waiting(&self, system: &System, pd: PdId) -> u64 {
        let listeners = (0..).zip(&self.listeners[pd.index()]);
        let ready = listeners.filter(|&(_, &it)| self.acceptable(system, it).is_some());
        ready.fold(0, |mask, (number, _)| mask | 1 << number)
    }

    /// The domains for which a status or what waits may have changed, as a mask.
    pub fn take_news(&mut self) -> u64 {
        mem::take(&mut self.news)
    }

    /// The connections whose last end has gone.
    pub fn take_ended(&mut self) -> Vec<Connection<M>> {
        mem::take(&mut self.ended)
    }

    fn get_mut(&mut self, generation: u64) -> &mut Connection<M> {
        (self.connections.get_mut(&generation)).expect("an end keeps its connection")
    }

    fn backlog(&self, service: ServiceId) -> impl Iterator<Item = &Connection<M>> {
        (self.connections())
            .filter(move |it| it.service == service && it.holds[SERVER] == Hold::Unaccepted)
    }

    /// The first thing that an end hears of its peer's going is what it keeps.
    fn tell(&mut self, generation: u64, side: usize, status: Status) {
        let connection = self.get_mut(generation);
        if connection.statuses[side] == Status::Open {
            connection.statuses[side] = status;
        }
        let [client, server] = connection.pds;
        self.news |= 1 << client.0 | 1 << server.0;
    }

    fn leave(&mut self, generation: u64, pd: PdId, status: Status) {
        let side = self.connections[&generation].side_of(pd);
        self.tell(generation, 1 - side, status);
        let holds = &mut self.get_mut(generation).holds;
        let held = mem::replace(&mut holds[side], Hold::Closed);
        if *holds == [Hold::Closed; 2] {
            self.ended.extend(self.connections.remove(&generation));
        }
        if let Hold::Held(id) = held {
            self.ends[pd.index()][usize::from(id)] = None;
        }
    }

    fn acceptable(&self, system: &System, service: ServiceId) -> Option<(u64, u16)> {
        self.backlog(service).find_map(|it| {
            let id = self.free_id(system, it.pds[SERVER], service, it.client)?;
            Some((it.generation, id))
        })
    }

    /// An id for another end of `pd` between `service` and that client, if it may hold one.
    ///
    /// For each service, one client's end whose peer has gone does not count, so that a program can
    /// make the new connection before it drops the old. The limit holds on both sides, so a client
    /// that keeps reconnecting cannot fill its server.
    fn free_id(&self, system: &System, pd: PdId, service: ServiceId, client: usize) -> Option<u16> {
        let (mut in_all, mut on_route, mut excused) = (0, 0, Vec::new());
        let ends = &self.ends[pd.index()];
        for it in ends.iter().flatten().map(|it| &self.connections[it]) {
            let is_over = it.side_of(pd) == CLIENT && it.is_held(CLIENT) && !it.is_live(CLIENT);
            if is_over && !excused.contains(&it.service) {
                excused.push(it.service);
            } else {
                in_all += 1;
                on_route += u16::from(it.is_on(service, client));
            }
        }
        let has_room = on_route < system[service].clients[client].connections
            && in_all < system[pd].max_connections;
        let id = ends.iter().position(Option::is_none)?;
        has_room.then_some(id as u16)
    }
}
