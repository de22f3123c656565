//! The benchmarks of `cargo xtask bench --machine host`, which passes the options and reads the log.
//!
//! Where two cores sit, and which cache lines a queue gets, can move a figure severalfold. So every
//! round runs every case, each on fresh memory, and a case's samples come equally from all rounds.

mod blocked;
#[cfg(feature = "iceoryx2")]
mod iceoryx;
mod ours;
mod payload;
mod peers;
mod round;
mod topic;

use std::env;

use anyhow::{Context, Result, bail};
use bench_harness::Options;
use bench_harness::log::Log;

use round::{CALLS, MESSAGES, Round};

/// A name, the operations in each sample, and one round.
type Case = (&'static str, u32, fn(&mut Round) -> Result<()>);

const CASES: &[Case] = &[
    ("peer/bare", CALLS, peers::bare),
    ("peer/rtrb", CALLS, peers::rtrb),
    ("peer/crossbeam", CALLS, peers::crossbeam),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2", CALLS, iceoryx::round_trip),
    ("call/spin", CALLS, ours::call),
    ("channel/spin", CALLS, ours::channel),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-4096", CALLS, iceoryx::payload::<512>),
    ("payload/4096", CALLS, ours::payload::<4096>),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-65536", CALLS, iceoryx::payload::<8192>),
    ("payload/65536", CALLS, ours::payload::<65536>),
    ("peer/crossbeam-blocked", blocked::CALLS, blocked::crossbeam),
    ("call/blocked", blocked::CALLS, blocked::ours),
    ("peer/rtrb-stream", MESSAGES, peers::rtrb_stream),
    ("stream", MESSAGES, |round| ours::stream("stream", round)),
    ("stream/unpacked", MESSAGES, |round| {
        ours::stream("unpacked", round)
    }),
    ("peer/rtrb-single", MESSAGES, peers::rtrb_single::<26>),
    ("peer/rtrb-single-4", MESSAGES, peers::rtrb_single::<4>),
    ("stream/default", MESSAGES, ours::single),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-topic/1", CALLS, topic::iceoryx::<1>),
    ("topic/1", CALLS, topic::ours::<1>),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-topic/2", CALLS, topic::iceoryx::<2>),
    ("topic/2", CALLS, topic::ours::<2>),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-topic/4", CALLS, topic::iceoryx::<4>),
    ("topic/4", CALLS, topic::ours::<4>),
    #[cfg(feature = "iceoryx2")]
    ("peer/iceoryx2-topic/8", CALLS, topic::iceoryx::<8>),
    ("topic/8", CALLS, topic::ours::<8>),
];

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &arguments[..] {
        [options] => measure(Options::parse(options).context("the options are not valid")?),
        [service, core] => {
            round::pin(core.parse()?)?;
            ours::serve(service)
        }
        _ => bail!("run this with `cargo xtask bench --machine host`"),
    }
}

fn measure(options: Options<'_>) -> Result<()> {
    let [here, there] = options.cores.map(|core| core as usize);
    // Both are tried here, where failing leaves no peer waiting.
    round::pin(there)?;
    round::pin(here)?;
    let chosen = CASES.iter().filter(|(name, ..)| options.wants(name));
    let mut cases: Vec<_> = chosen.map(|case| (case, Round::new(there))).collect();
    for turn in 0..options.iterations {
        // Each case takes each place in the order.
        let first = turn % cases.len().max(1);
        for index in (first..cases.len()).chain(0..first) {
            let ((name, _, run), round) = &mut cases[index];
            run(round).context(*name)?;
        }
    }

    let log = Log {
        boot: options.boot,
        print: |line| println!("{line}"),
    };
    log.machine("ns", &bench_harness::processor());
    for ((name, operations, _), mut round) in cases {
        log.times(name, *operations, &mut round.samples);
    }
    log.end();
    Ok(())
}
