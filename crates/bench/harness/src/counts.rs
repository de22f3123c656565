//! Whatever Bochs and the kernel count, read before and after a case.

use core::arch::x86_64::__cpuid_count;

use heapless::Vec;
use uintr_caps::{BenchCap, Counter, Sample};

const COUNTERS: [(&str, Counter); 10] = [
    ("package_energy", Counter::PackageEnergy),
    ("core_energy", Counter::CoreEnergy),
    ("dram_energy", Counter::DramEnergy),
    ("platform_energy", Counter::PlatformEnergy),
    ("aperf", Counter::Aperf),
    ("mperf", Counter::Mperf),
    ("pperf", Counter::Pperf),
    ("instructions", Counter::Instructions),
    ("core_cycles", Counter::CoreCycles),
    ("reference_cycles", Counter::ReferenceCycles),
];

pub(crate) type Counts = Vec<(&'static str, Option<u64>), { EVENTS.len() + COUNTERS.len() + 1 }>;

/// What our Bochs counts, in the order of its numbers for them.
const EVENTS: [&str; 7] = [
    "kernel_entries",
    "ipis",
    "user_interrupts",
    "msr_accesses",
    "other_msr_accesses",
    "cr3_writes",
    "cr0_writes",
];

/// Bochs's counts, summed over every core.
pub(crate) struct Events([u64; EVENTS.len()]);

impl Events {
    /// Any other machine takes the request for an unknown CPUID leaf.
    pub(crate) fn read() -> Option<Self> {
        const LEAF: u32 = 0x4f00_0003;
        let count = |event| {
            let answer = __cpuid_count(LEAF, event as u32);
            u64::from(answer.edx) << 32 | u64::from(answer.eax)
        };
        (__cpuid_count(LEAF, 0).ebx == LEAF).then(|| Self(core::array::from_fn(count)))
    }

    pub(crate) fn since(self, earlier: &Self) -> impl Iterator<Item = (&'static str, Option<u64>)> {
        let pairs = self.0.into_iter().zip(earlier.0);
        (EVENTS.into_iter()).zip(pairs.map(|(later, earlier)| Some(later - earlier)))
    }
}

/// The energy and performance counters of the calling core.
pub(crate) struct Readings {
    samples: [Option<Sample>; COUNTERS.len()],
    time: u64,
}

impl Readings {
    pub(crate) fn take(cap: BenchCap) -> Self {
        Self {
            samples: COUNTERS.map(|(_, counter)| cap.read(counter).expect("the capability works")),
            // SAFETY: the kernel leaves RDTSC open to user mode.
            time: unsafe { core::arch::x86_64::_rdtsc() },
        }
    }

    pub(crate) fn since(
        &self,
        earlier: &Self,
    ) -> impl Iterator<Item = (&'static str, Option<u64>)> {
        let pairs = self.samples.into_iter().zip(earlier.samples);
        let advances = pairs.map(|(later, earlier)| Some(later?.since(earlier?)));
        let names = COUNTERS.map(|(name, _)| name).into_iter();
        let elapsed = ("elapsed", Some(self.time - earlier.time));
        names.zip(advances).chain([elapsed])
    }
}
