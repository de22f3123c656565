//! What the workloads share.

#![no_std]

pub mod chain;
pub mod clients;
pub mod ycsb;

use core::fmt::Display;

use bench_harness::Bench;

/// Logs samples that a workload has taken itself. They overlap, so no event belongs to any one.
pub fn report(bench: &Bench, case: impl Display, samples: &mut [u32]) {
    bench.log.times(&case, 1, samples);
    bench.log.counts(case, samples.len() as u64, &[]);
}
