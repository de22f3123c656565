//! A gateway, and the store that it calls.

use uicom::heapless::Vec;
use uicom::{Caller, Deadline, Reply};
use uicom_pd::Pd;

/// The key that the store answers only when it is released.
pub(crate) const SLOW: u32 = 0;

#[uicom::service]
pub(crate) trait Store {
    /// Gives twice the key.
    fn get(&mut self, key: u32, reply: Reply<Option<u32>>);
    /// How many slow calls are still wanted.
    fn waiting(&mut self) -> usize;
    fn release(&mut self);
    /// The caller's deadline, in nanoseconds.
    fn deadline(&mut self, caller: &Caller) -> Option<u64>;
    /// Gives how often the store has been restarted. It crashes until that is `at_least`.
    #[uicom(idempotent)]
    fn restarts(&mut self, at_least: u32) -> u32;
    fn crash(&mut self);
}

pub(crate) struct Shelves {
    pd: Pd,
    slow: Vec<Reply<Option<u32>>, 8>,
}

impl Shelves {
    pub(crate) fn new(pd: Pd) -> Self {
        Self {
            pd,
            slow: Vec::new(),
        }
    }
}

impl Store for Shelves {
    fn get(&mut self, key: u32, reply: Reply<Option<u32>>) {
        match key {
            SLOW => self.slow.push(reply).unwrap(),
            _ => drop(reply.send(Some(2 * key))),
        }
    }

    fn waiting(&mut self) -> usize {
        self.slow.retain(Reply::is_wanted);
        self.slow.len()
    }

    fn release(&mut self) {
        self.slow
            .drain(..)
            .for_each(|reply| drop(reply.send(Some(0))));
    }

    fn deadline(&mut self, caller: &Caller) -> Option<u64> {
        match caller.deadline() {
            Deadline::At(time) => Some(time.as_nanos()),
            _ => None,
        }
    }

    fn restarts(&mut self, at_least: u32) -> u32 {
        assert!(self.pd.restarts() >= at_least, "asked to crash");
        self.pd.restarts()
    }

    fn crash(&mut self) {
        panic!("asked to crash");
    }
}

#[uicom::service]
pub(crate) trait Gateway {
    async fn report(&self, id: u32) -> Option<u32>;
    /// The same, for as long as the caller waits.
    async fn report_if_wanted(&self, caller: &Caller, id: u32) -> Option<u32>;
    /// The same, by a call that blocks.
    fn report_blocking(&self, id: u32) -> Option<u32>;
    /// The deadline that the store is given.
    async fn deadline(&self, caller: &Caller) -> Option<u64>;
}

pub(crate) struct Front {
    pub(crate) store: SharedStoreClient,
}

impl Gateway for &Front {
    async fn report(&self, id: u32) -> Option<u32> {
        self.store.get_async(id).await.ok()?
    }

    async fn report_if_wanted(&self, caller: &Caller, id: u32) -> Option<u32> {
        caller.while_waiting(self.report(id)).await.ok()?
    }

    fn report_blocking(&self, id: u32) -> Option<u32> {
        self.store.get(id).ok()?
    }

    async fn deadline(&self, caller: &Caller) -> Option<u64> {
        let call = caller.while_waiting(self.store.deadline_async());
        call.await.unwrap().unwrap()
    }
}
