//! Drives the profiler of the patched Bochs. Other machines take its commands for unknown CPUID leaves.

use core::arch::x86_64::__cpuid_count;

use crate::log;

const START: u32 = 0x4f00_0001;
const STOP: u32 = 0x4f00_0002;
const BEGIN_COSTS: u32 = 0x4f00_0004;

/// What the profile calls the windows of a case.
pub fn label(case: &str) -> u32 {
    log::checksum(case)
}

#[inline(always)]
pub(crate) fn start(label: u32) {
    __cpuid_count(START, label);
}

#[inline(always)]
pub(crate) fn stop() {
    __cpuid_count(STOP, 0);
}

/// Has Bochs apply its cost model from now on, if it was given one.
pub(crate) fn begin_costs() {
    __cpuid_count(BEGIN_COSTS, 0);
}
