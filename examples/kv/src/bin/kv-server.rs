//! A server that never stops computing. Calls preempt it.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::hint::black_box;

use kv::{KvServer, Monitor, MonitorServer, Store};
use uicom::{Handler, Server};
use uicom_pd::{Error, Pd};

struct Counters(Pd);

impl Monitor for Counters {
    fn user_interrupts(&mut self) -> u64 {
        self.0.counters().received.user_interrupts
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let store = KvServer::new(Store::default());
    pd.install(Server::new(pd.listen("kv")?, store)?)?;
    // This one is polled and has no doorbell, so that asking for the count adds nothing to it.
    let mut monitor = Server::new(pd.listen("monitor")?, MonitorServer::new(Counters(pd)))?;

    log::info!("searching for primes on core {}", pd.cpu());
    // Or the root task would print it on the client's core, in the middle of the timed calls.
    log::logger().flush();
    for number in 2..u64::MAX {
        black_box((2..=number.isqrt()).all(|divisor| number % divisor != 0));
        monitor.poll(1);
    }
    Ok(())
}
