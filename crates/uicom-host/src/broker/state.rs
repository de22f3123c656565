//! What the broker knows.

use std::collections::{BTreeMap, HashMap};
use std::io;

use uicom::platform::Role;
use uicom_plan::protocol::Ending;

use crate::mailbox::Mailbox;
use crate::memory::{Rings, Scope, Segment};
use crate::options::Options;
use crate::protocol::{self, Peer};

pub(crate) struct Broker {
    pub(super) scope: Scope,
    /// By id.
    pub(super) domains: Vec<Record>,
    pub(super) services: Vec<Service>,
    /// Those of which an end is held or waits to be accepted, by generation.
    pub(super) connections: BTreeMap<u64, Connection>,
    pub(super) pools: Vec<Pool>,
    /// The id by which pools list each name. Unlike a domain's, it outlasts a restart.
    members: HashMap<String, u32>,
}

/// The run of a domain that makes a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) pd: usize,
}

/// One domain.
pub(super) struct Record {
    pub(super) identity: Peer,
    pub(super) mailbox: Mailbox,
    pub(super) ending: Option<Ending>,
    /// The generation and role of each end that it holds, by id.
    pub(super) ends: Vec<Option<(u64, Role)>>,
    /// The service of each listener that it has had, by number.
    pub(super) listeners: Vec<usize>,
}

pub(super) struct Service {
    pub(super) name: String,
    pub(super) options: Options,
    /// The domain that has a listener on it.
    pub(super) listener: Option<usize>,
    /// The generations of the connections that wait to be accepted, oldest first.
    pub(super) backlog: Vec<u64>,
}

pub(super) struct Connection {
    pub(super) options: Options,
    pub(super) rings: Rings,
    /// Who is on each side, by [`Role`], as the other was told.
    pub(super) parties: [Peer; 2],
    pub(super) ends: [Place; 2],
}

/// Where an end of a connection is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Backlog,
    Held { pd: usize, id: u32 },
    Closed,
}

pub(super) struct Pool {
    pub(super) name: String,
    pub(super) buffer_size: usize,
    pub(super) members: Vec<protocol::PoolMember>,
    pub(super) data: Segment,
    /// One for each member.
    pub(super) ledgers: Vec<Segment>,
}

impl Broker {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            domains: Vec::new(),
            services: Vec::new(),
            connections: BTreeMap::new(),
            pools: Vec::new(),
            members: HashMap::new(),
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope
    }

    pub(crate) fn add_domain(&mut self, name: &str) -> io::Result<Caller> {
        let identity = Peer {
            id: self.domains.len() as u32,
            member: self.member_id(name),
            name: name.into(),
        };
        let caller = self.add_record(identity, Mailbox::new(self.scope)?);
        self.publish_pools(caller.pd);
        Ok(caller)
    }

    /// Adds a domain that may have another broker too.
    pub(crate) fn add_record(&mut self, identity: Peer, mailbox: Mailbox) -> Caller {
        let pd = self.domains.len();
        self.domains.push(Record {
            identity,
            mailbox,
            ending: None,
            ends: Vec::new(),
            listeners: Vec::new(),
        });
        Caller { pd }
    }

    pub(crate) fn set_options(&mut self, service: &str, options: Options) {
        let service = self.service_named(service);
        self.services[service].options = options;
    }

    pub(super) fn member_id(&mut self, name: &str) -> u32 {
        let next = self.members.len() as u32;
        *self.members.entry(name.into()).or_insert(next)
    }

    /// The service with this name, which is made if there is none.
    pub(super) fn service_named(&mut self, name: &str) -> usize {
        let known = self.services.iter().position(|known| known.name == name);
        known.unwrap_or_else(|| {
            self.services.push(Service {
                name: name.into(),
                options: Options::new(),
                listener: None,
                backlog: Vec::new(),
            });
            self.services.len() - 1
        })
    }

    /// Tells a domain of which pools it is a member.
    pub(super) fn publish_pools(&self, pd: usize) {
        let Record {
            identity, mailbox, ..
        } = &self.domains[pd];
        let pools = (0..).zip(&self.pools);
        let own = pools.filter(|(_, pool)| pool.place_of(identity.member).is_some());
        let mask = own.fold(0, |mask, (number, _)| mask | 1 << number);
        (mailbox.pools).store(mask, std::sync::atomic::Ordering::Release);
    }
}

impl Pool {
    pub(super) fn place_of(&self, member: u32) -> Option<usize> {
        self.members.iter().position(|listed| listed.id == member)
    }
}
