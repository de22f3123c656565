//! The pools that list a domain as a member. Each is mapped when it is first used.

use uicom::Pool;
use uicom::platform::{PoolMember, PoolParts};

use super::state::{MappedPool, Runtime};
use crate::memory::Segment;
use crate::protocol::{self, Refusal, Request};

impl Runtime {
    /// A pool that lists this domain as a member.
    pub fn pool_named(&'static self, name: &str) -> Result<Pool, Refusal> {
        self.pool_and_ledger(name).map(|(pool, _)| pool)
    }

    pub(crate) fn pool_and_ledger(&'static self, name: &str) -> Result<MappedPool, Refusal> {
        self.map_pool(self.client.ask(Request::FindPool(name))?)
    }

    pub(super) fn map_pool(&'static self, number: u8) -> Result<MappedPool, Refusal> {
        let place = (self.pools.get(usize::from(number))).ok_or(protocol::INVALID)?;
        if let Some(&known) = place.get() {
            return Ok(known);
        }
        let (pool, mut memory): (protocol::Pool, _) =
            self.client.ask_for_memory(Request::Pool(number))?;
        let data = memory.next(true)?;
        let ledgers = (0..pool.members.len()).map(|member| memory.next(member == pool.own));
        let ledgers: Vec<_> = ledgers.collect::<Result<_, _>>()?;
        Ok(*place.get_or_init(|| {
            let ledgers = Vec::from_iter(ledgers.into_iter().map(Segment::leak));
            let members = (pool.members.iter().zip(&ledgers))
                .map(|(it, ledger)| PoolMember::new(it.id, it.credits, it.max_borrowed, ledger));
            let (size, members) = (pool.buffer_size, Vec::from_iter(members).leak());
            let parts = PoolParts::new(self, number, size, data.leak(), members, pool.own);
            (Pool::new(Box::leak(parts.into())), ledgers[pool.own])
        }))
    }
}
