//! Follows the readings, and meanwhile answers questions about them.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::cell::Cell;

use embassy_futures::select::{Either, select};
use gateway::{Aggregator, AggregatorServer, Reading, SharedStoreClient, Status, StoreError};
use uicom::Server;
use uicom::topic::Subscriber;
use uicom_pd::{Error, Pd};

/// The newest reading, and the lowest and highest temperatures.
type Seen = Cell<(Reading, i32, i32)>;

struct Summary<'a> {
    seen: &'a Seen,
    store: SharedStoreClient,
    boots: Cell<Option<u64>>,
}

impl Aggregator for Summary<'_> {
    async fn status(&self) -> Result<Status, StoreError> {
        if self.boots.get().is_none() {
            // Readings and other requests go on while the store is busy with the disk.
            self.boots.set(self.store.boots_async().await.ok());
        }
        let (newest, min, max) = self.seen.get();
        Ok(Status {
            newest,
            min,
            max,
            boots: self.boots.get().ok_or(StoreError::Unavailable)?,
        })
    }
}

async fn follow(mut readings: Subscriber<Reading>, seen: &Seen) -> Result<(), uicom::Error> {
    loop {
        let (new, (_, min, max)) = (readings.recv_async().await?.value, seen.get());
        seen.set((new, min.min(new.millicelsius), max.max(new.millicelsius)));
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let mut readings = Subscriber::<Reading>::new(pd.reconnecting("readings")?);
    let first = readings.recv()?.value;
    let seen = &Cell::new((first, first.millicelsius, first.millicelsius));
    let store = SharedStoreClient::new(pd.reconnecting("store")?);
    let boots = Cell::new(None);
    let summary = AggregatorServer::new(Summary { seen, store, boots });
    let mut server = Server::new(pd.listen("aggregator")?, summary)?;
    match pd.block_on(select(follow(readings, seen), server.run_async()))? {
        Either::First(result) => Ok(result?),
        Either::Second(()) => Ok(()),
    }
}
