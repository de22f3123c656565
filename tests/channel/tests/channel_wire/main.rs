//! What lies in shared memory, and what an end makes of it. One thread plays both ends.

mod batches;
mod encoding;
mod golden;
mod growth;
mod layouts;
mod leases;
mod limits;
mod order;
mod ordinary;
mod reopening;
mod rewriting;
mod values;

use std::sync::atomic::Ordering::Relaxed;

use uicom::{Connection, Geometry};
use uicom_host::{Domain, Tap};

/// A client's end, a server's, and their memory.
fn tapped(geometry: Geometry) -> (Connection, Connection, Tap) {
    thread_local!(static DOMAIN: Domain = Domain::new("test"));
    let domain = DOMAIN.with(|domain| *domain);
    let (client, server) = domain.connect_to(domain, geometry);
    let tap = domain.tap(&client).unwrap();
    (client, server, tap)
}

fn snapshot(tap: &Tap) -> Vec<u64> {
    tap.words().iter().map(|word| word.load(Relaxed)).collect()
}

/// Runs `test` once for each seed, and names the seed that fails.
fn for_seeds(seeds: u64, test: impl Fn(&mut fastrand::Rng) + std::panic::RefUnwindSafe) {
    for seed in 0..if cfg!(miri) { 6 } else { seeds } {
        let passed = std::panic::catch_unwind(|| test(&mut fastrand::Rng::with_seed(seed)));
        assert!(passed.is_ok(), "seed {seed} fails");
    }
}
