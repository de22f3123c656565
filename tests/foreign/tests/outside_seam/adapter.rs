//! The least that a runtime gives `uicom`: regions, a way to notify, and what `export` wrote.
//!
//! Both protection domains take turns in one thread, and a notification is a flag.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use uicom::platform::{Link, Memory, Parts, Platform, PoolMember, PoolParts, Ring};
use uicom::{Connection, Peer, Pool};

use crate::system;

pub(crate) static SERVER: Runtime = Runtime::new(&CLIENT);
pub(crate) static CLIENT: Runtime = Runtime::new(&SERVER);

pub(crate) struct Runtime {
    peer: &'static Runtime,
    notified: AtomicBool,
    pool: OnceLock<Pool>,
}

impl Platform for Runtime {
    fn ring(&self, _: Link, _: Ring) {
        self.peer.notified.store(true, Relaxed);
    }

    fn pools(&self) -> u64 {
        self.pool.get().is_some().into()
    }

    fn pool(&self, number: u8) -> Option<Pool> {
        self.pool.get().filter(|_| number == 0).copied()
    }
}

impl Runtime {
    const fn new(peer: &'static Self) -> Self {
        Self {
            peer,
            notified: AtomicBool::new(false),
            pool: OnceLock::new(),
        }
    }

    pub(crate) fn take_notification(&self) -> bool {
        self.notified.swap(false, Relaxed)
    }

    pub(crate) fn open(&'static self, end: system::End) -> Connection {
        let shared = region(end.vaddr, end.geometry.shared_size());
        let own = vec![0; end.geometry.private_size() / 8].leak();
        let mut parts = Parts::new(self, end.role, end.geometry, Memory::new(shared, own));
        parts.link = Link(end.channel as u64, 0);
        parts.peer = Peer::new(end.peer, "", end.connection);
        Connection::new(parts)
    }

    pub(crate) fn join(&'static self, pool: system::Pool) -> Pool {
        let ledger_size = PoolParts::ledger_size(pool.buffers, pool.members.len());
        let members = pool.members.iter().map(|member| {
            let ledger = region(member.ledger, ledger_size);
            PoolMember::new(member.id, member.credits, member.max_borrowed, ledger)
        });
        let members = Vec::from_iter(members).leak();
        let data = region(
            pool.vaddr,
            PoolParts::data_size(pool.buffers, pool.buffer_size),
        );
        let parts = PoolParts::new(self, pool.number, pool.buffer_size, data, members, pool.own);
        *self.pool.get_or_init(|| Pool::new(Box::leak(parts.into())))
    }
}

/// The memory at `vaddr`. In this system, a region has the same address in both domains.
fn region(vaddr: usize, size: usize) -> &'static [AtomicU64] {
    static REGIONS: Mutex<BTreeMap<usize, &[AtomicU64]>> = Mutex::new(BTreeMap::new());
    let zeros = || &*Vec::from_iter((0..size / 8).map(|_| AtomicU64::new(0))).leak();
    REGIONS.lock().unwrap().entry(vaddr).or_insert_with(zeros)
}
