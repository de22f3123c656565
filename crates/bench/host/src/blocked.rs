//! Round trips between two threads that each sleep in the kernel while the other works.
//!
//! A queue that spins before it sleeps would never sleep between back-to-back calls. So each side
//! computes for longer than any spins, and that time is left out.

use std::hint::spin_loop;
use std::time::{Duration, Instant};

use anyhow::Result;
use uicom::{Geometry, Handler, Server, Wait};
use uicom_host::Domain;

use crate::round::Round;

/// The round trips in a sample.
pub(crate) const CALLS: u32 = 4;
const WARM_UP: u32 = 4;
const SAMPLES: u32 = 32;
const WORK: Duration = Duration::from_micros(100);

#[uicom::service]
trait Worker {
    /// Gives the nanoseconds that it took.
    fn work(&mut self) -> u64;
}

impl Worker for () {
    fn work(&mut self) -> u64 {
        let start = Instant::now();
        loop {
            match start.elapsed() {
                elapsed if elapsed >= WORK => return elapsed.as_nanos() as u64,
                _ => spin_loop(),
            }
        }
    }
}

/// `call` has the other thread work, and gives what that said.
fn measure(round: &mut Round, mut call: impl FnMut() -> u64) {
    for index in 0..WARM_UP + SAMPLES {
        let round_trip = |_| {
            ().work();
            let start = Instant::now();
            let worked = call();
            start.elapsed().as_nanos() as u64 - worked
        };
        let nanos = (0..CALLS).map(round_trip).sum::<u64>();
        let nanos = nanos.try_into().unwrap_or(u32::MAX);
        round.samples.extend((index >= WARM_UP).then_some(nanos));
    }
}

pub(crate) fn ours(round: &mut Round) -> Result<()> {
    thread_local!(static DOMAINS: [Domain; 2] = ["client", "server"].map(Domain::new));
    let (near, far) =
        DOMAINS.with(|[client, server]| client.connect_to(*server, Geometry::DEFAULT));
    near.set_wait(Wait::Block)?;
    let mut server = Server::with_connection(far, WorkerServer::new(()))?;
    server.set_wait(Wait::Block)?;
    round.beside(
        move || server.run().expect("the client closes"),
        move |round| {
            let mut client = WorkerClient::new(near);
            measure(round, || client.work().expect("the server answers"));
        },
    );
    Ok(())
}

pub(crate) fn crossbeam(round: &mut Round) -> Result<()> {
    let (ask, asked) = crossbeam_channel::bounded::<()>(4);
    let (answer, answered) = crossbeam_channel::bounded(4);
    round.beside(
        move || {
            for () in asked {
                answer.send(().work()).expect("the client waits");
            }
        },
        move |round| {
            measure(round, || {
                ask.send(()).expect("the server waits");
                answered.recv().expect("the server answers")
            });
        },
    );
    Ok(())
}
