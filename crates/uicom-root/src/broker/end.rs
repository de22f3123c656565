//! One end of a connection: its memory and its doorbell.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;

use uicom::platform::Role;
use uicom_plan::boot::{MAX_CONNECTIONS, Status};
use uicom_plan::protocol::{self, Peer, Refusal};
use uicom_plan::supervision::{self, Link, Rings};
use uicom_plan::system::PdId;

use super::doorbell::Bell;
use super::quota::Tally;
use super::route::{Route, Side};
use crate::domain::Instance;
use crate::error::Exhausted;
use crate::memory::{Access, Drawn, Frames, Mapping};
use crate::pool::Sweeper;
use crate::root::Root;

pub(crate) struct End {
    pub(crate) route: &'static Route,
    pub(crate) link: Link,
    pub(super) side: Side,
    pub(super) generation: u64,
    pub(super) tally: Tally,
    pub(super) bell: Bell,
    pub(super) shared: Mapping,
    private: Mapping,
    _common: Rc<Common>,
    drawn: Option<Drawn>,
}

impl End {
    pub(crate) fn peer(&self) -> PdId {
        self.route.party(self.side.other()).0
    }

    /// What supervision sees of it, given its status word.
    pub(crate) fn view(&self, status: Status) -> supervision::End<'_> {
        supervision::End {
            service: self.route.service,
            role: match self.side {
                Side::Client => Role::Client,
                Side::Server => Role::Server,
            },
            peer: self.peer(),
            generation: self.generation,
            link: self.link,
            is_cut_off: status == Status::Misbehaved,
            rings: self.shared.frames(),
        }
    }
}

impl Rings for Frames {
    fn word(&self, index: usize) -> u64 {
        self.read_word(8 * index as u64)
    }
}

/// What both ends of a new connection have in common.
pub(super) struct Connection {
    pub(super) route: &'static Route,
    pub(super) generation: u64,
    pub(super) shared: Rc<Frames>,
    pub(super) common: Rc<Common>,
    pub(super) client_line: u8,
    pub(super) server_line: u8,
}

/// What is dropped with a connection's last end.
pub(super) struct Common {
    pub(super) _sweeper: Sweeper,
    /// For the shared memory.
    pub(super) _drawn: Option<Drawn>,
}

/// The ends that one instance holds, by id.
pub(crate) struct Ends {
    ends: Vec<Option<Box<End>>>,
    /// A bit for each id that is in use.
    taken: [u64; MAX_CONNECTIONS as usize / 64],
}

impl Ends {
    pub(crate) fn new(ids: u16) -> Self {
        Self {
            ends: (0..ids).map(|_| None).collect(),
            taken: [0; _],
        }
    }

    /// Every id is below this.
    pub(crate) fn ids(&self) -> u16 {
        self.ends.len() as u16
    }

    pub(super) fn lowest_free(&self) -> Option<u16> {
        let word = self.taken.iter().position(|&word| word != u64::MAX)?;
        let id = word as u16 * 64 + self.taken[word].trailing_ones() as u16;
        (id < self.ids()).then_some(id)
    }

    fn insert(&mut self, id: u16, end: Box<End>) {
        self.taken[usize::from(id / 64)] |= 1 << (id % 64);
        self.ends[usize::from(id)] = Some(end);
    }

    pub(super) fn remove(&mut self, id: u16) -> Box<End> {
        self.taken[usize::from(id / 64)] &= !(1 << (id % 64));
        self.ends[usize::from(id)].take().expect("the end exists")
    }
}

impl Instance {
    pub(crate) fn end(&self, id: u16) -> Result<&End, Refusal> {
        let end = self.ends.ends.get(usize::from(id));
        end.and_then(Option::as_deref).ok_or(Refusal::Invalid)
    }

    /// An end that a link or an earlier check has shown to exist.
    pub(super) fn end_mut(&mut self, id: u16) -> &mut End {
        let end = self.ends.ends[usize::from(id)].as_mut();
        end.expect("the end exists")
    }

    pub(crate) fn held_ends(&self) -> impl Iterator<Item = &End> {
        self.ends.ends.iter().filter_map(Option::as_deref)
    }
}

impl Root {
    /// Gives one side of `connection` its end, under the free `id`. On failure nothing has changed.
    pub(super) fn open_end(
        &mut self,
        connection: &Connection,
        side: Side,
        id: u16,
        link: Link,
    ) -> Result<protocol::End<'static>, Exhausted> {
        let route = connection.route;
        let ((pd, incoming), (peer, outgoing)) = (route.party(side), route.party(side.other()));
        let (line, peer_line) = match side {
            Side::Client => (connection.client_line, connection.server_line),
            Side::Server => (connection.server_line, connection.client_line),
        };
        let space = &self[pd].running().space;
        let (mut end, drawn) = route.ends[side as usize].draw(|| {
            let private = Frames::zeroed(route.geometry().private_size() as u64)?;
            Ok(Box::new(End {
                route,
                link,
                side,
                generation: connection.generation,
                private: space.place(private.into(), Access::WRITE)?,
                shared: space.place(connection.shared.clone(), Access::WRITE)?,
                bell: Bell::new(&self[pd], id, outgoing, &self[peer], peer_line)?,
                tally: Tally::held(route, side, line),
                _common: connection.common.clone(),
                drawn: None,
            }))
        })?;
        end.drawn = drawn;

        let description = protocol::End {
            id,
            generation: connection.generation,
            shared: end.shared.span(),
            private: end.private.span(),
            max_message: route.spec.max_message,
            depth: route.spec.depth,
            line,
            incoming,
            outgoing,
            notification: end.bell.notification_slot(),
            uipi_index: end.bell.uipi_index(),
            endpoint: end.bell.endpoint_slot(),
            budget: route.client.budget,
            peer: Peer {
                id: peer.0,
                cpu: self.system[peer].cpu,
                name: self[peer].name(),
            },
        };
        let instance = self[pd].running_mut();
        instance.set_status(id, Status::Open);
        instance.ends.insert(id, end);
        Ok(description)
    }
}
