//! Pools of buffers. They outlive their members, and so do the members' ledgers.

use std::io;

use uicom::platform::{PoolMember, PoolParts, Role};
use uicom_plan::protocol::Refusal::NotGranted;

use super::state::{Broker, Place, Pool};
use crate::memory::Segment;
use crate::options::Member;
use crate::protocol::{self, INVALID, Refusal};

impl Broker {
    pub(crate) fn add_pool(
        &mut self,
        name: &str,
        size: usize,
        members: &[Member],
    ) -> io::Result<()> {
        let buffers = members.iter().map(|member| member.credits as usize).sum();
        let is_listed_twice = |(at, member): (usize, &Member)| {
            members[..at].iter().any(|other| other.name == member.name)
        };
        let problem = match () {
            () if self.pools.iter().any(|pool| pool.name == name) => "is declared twice",
            () if self.pools.len() == usize::from(PoolParts::MAX_POOLS) => "is one too many",
            () if members.len() > PoolParts::MAX_MEMBERS => "has too many members",
            () if members.iter().enumerate().any(is_listed_twice) => "lists a member twice",
            () if buffers == 0 => "has no credits",
            () if buffers > PoolParts::MAX_BUFFERS => "has too many credits",
            () if !(1..=PoolParts::MAX_BUFFER_SIZE).contains(&size) => {
                "needs a buffer size from 1 byte to 1 GiB"
            }
            () => "",
        };
        if !problem.is_empty() {
            let text = format!("pool {name:?} {problem}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        let scope = self.scope;
        let ledger = |_| Segment::new(PoolParts::ledger_size(buffers, members.len()), scope);
        let listed = members.iter().map(|member| protocol::PoolMember {
            id: self.member_id(member.name),
            credits: member.credits,
            max_borrowed: member.max_borrowed,
        });
        let pool = Pool {
            name: name.into(),
            buffer_size: size,
            members: listed.collect(),
            data: Segment::new(PoolParts::data_size(buffers, size), scope)?,
            ledgers: members.iter().map(ledger).collect::<Result<_, _>>()?,
        };
        self.pools.push(pool);
        (0..self.domains.len()).for_each(|pd| self.publish_pools(pd));
        Ok(())
    }

    pub(super) fn find_pool(&self, pd: usize, name: &str) -> Result<u8, Refusal> {
        let member = self.domains[pd].identity.member;
        let is_it = |pool: &Pool| pool.name == name && pool.place_of(member).is_some();
        let number = self.pools.iter().position(is_it);
        Ok(number.ok_or(NotGranted)? as u8)
    }

    pub(super) fn pool(
        &self,
        pd: usize,
        number: u8,
    ) -> Result<(protocol::Pool, Vec<Segment>), Refusal> {
        let pool = self.pools.get(usize::from(number)).ok_or(INVALID)?;
        let description = protocol::Pool {
            buffer_size: pool.buffer_size,
            members: pool.members.clone(),
            own: (pool.place_of(self.domains[pd].identity.member)).ok_or(INVALID)?,
        };
        let memory = [&pool.data].into_iter().chain(&pool.ledgers);
        Ok((description, memory.cloned().collect()))
    }

    /// Frees the buffers of a domain that has stopped.
    pub(super) fn reclaim_buffers(&self, pd: usize) {
        let dead = self.domains[pd].identity.member;
        let is_open = |peer, generation| {
            self.connections.get(&generation).is_some_and(|connection| {
                [[dead, peer], [peer, dead]]
                    .contains(&connection.parties.each_ref().map(|it| it.member))
            })
        };
        let is_inherited = |generation| {
            let connection = self.connections.get(&generation);
            connection.is_some_and(|it| it.ends[Role::Server as usize] == Place::Backlog)
        };
        self.for_each_pool(|members| {
            PoolParts::reclaim_except(members, dead, is_open, is_inherited)
        });
    }

    /// Frees the buffers that are still in a connection, once both its ends are closed.
    pub(super) fn sweep_buffers(&self, generation: u64) {
        let parties = &self.connections[&generation].parties;
        let ends = parties.each_ref().map(|party| party.member);
        self.for_each_pool(|members| PoolParts::sweep(members, ends, generation));
    }

    fn for_each_pool(&self, work: impl Fn(&[PoolMember])) {
        for pool in &self.pools {
            let member = |(listed, ledger): (&protocol::PoolMember, &Segment)| {
                // SAFETY: the pool keeps it mapped for as long as `work` has the members, and
                // nothing can take the reference out of one.
                let ledger = unsafe { &*std::ptr::from_ref(ledger.words()) };
                PoolMember::new(listed.id, listed.credits, listed.max_borrowed, ledger)
            };
            work(&Vec::from_iter(
                pool.members.iter().zip(&pool.ledgers).map(member),
            ));
        }
    }
}
