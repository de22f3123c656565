//! Tests of handlers, waits and futures, against peers that play what role they are asked to.

#![no_std]
#![cfg_attr(not(test), no_main)]

extern crate alloc;

mod crowds;
mod deadlines;
#[cfg(all(uicom_sel4, not(uicom_microkit)))]
mod floods;
mod futures;
mod handlers;
#[cfg(all(uicom_sel4, not(uicom_microkit)))]
mod interrupted_state;
mod platform;
mod topics;

use behaviour::{Numbers, Outcome};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) {
    #[cfg(all(uicom_sel4, not(uicom_microkit)))]
    if pd.name() == "preempted" {
        return behaviour::run(pd, &[interrupted_state::TESTS, floods::TESTS]);
    }
    match pd.name() {
        "subscriber" => return behaviour::run(pd, &[topics::TESTS]),
        "publisher" => return topics::publisher(pd).expect("the publisher failed"),
        "frail" => return topics::frail_subscriber(pd).expect("the subscriber failed"),
        _ => {}
    }
    let modules = [
        handlers::TESTS,
        deadlines::TESTS,
        futures::TESTS,
        crowds::TESTS,
        platform::TESTS,
    ];
    behaviour::run(pd, &modules);
}

/// Connects to a peer, and gives it its role.
fn peer(pd: Pd, service: &str, role: u64) -> Result<Numbers, Error> {
    let mut peer = Numbers::new(pd.connect(service)?);
    peer.post(role)?;
    Ok(peer)
}
