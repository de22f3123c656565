//! Running a case.

use core::arch::x86_64::__cpuid;
use core::fmt::Display;

use uintr_caps::BenchCap;

use crate::counts::{Counts, Events, Readings};
use crate::log::{self, Log};
use crate::{Options, Watch, profiler, watch};

/// How many samples of a case are profiled.
const PROFILED: usize = 128;
/// The longest random part of a rest, in steps. It keeps the two cores from falling into step.
const JITTER: u32 = 256;
/// A step may take this many ticks on silicon, as far as rests are concerned.
const TICKS_PER_STEP: u32 = 8;

/// What the program around the harness provides.
#[derive(Clone, Copy)]
pub struct Host {
    /// Prints a line.
    pub print: fn(&str),
    /// The energy and performance counters.
    pub bench_cap: Option<BenchCap>,
}

/// What to call a measurement, and how to pace it.
#[derive(Clone, Copy, Debug)]
pub struct Case<N> {
    name: N,
    rest: u32,
    operations: u32,
    thinning: usize,
}

impl<N: Display> Case<N> {
    /// One operation for each sample, with enough rest between them for a peer to fall asleep.
    pub fn new(name: N) -> Self {
        Self {
            name,
            rest: 3000,
            operations: 1,
            thinning: 1,
        }
    }

    /// Rests for this many steps before each sample.
    pub fn rest(self, rest: u32) -> Self {
        Self { rest, ..self }
    }

    /// Each sample covers this many operations, and figures are for one.
    pub fn operations(self, operations: u32) -> Self {
        Self { operations, ..self }
    }

    /// Takes this many times fewer samples, for a slow case.
    pub fn thinned(self, thinning: usize) -> Self {
        Self { thinning, ..self }
    }
}

/// Measures cases, and logs the results.
pub struct Bench {
    /// What the command has asked for.
    pub options: Options<'static>,
    /// For results that [`Bench::measure`] does not make.
    pub log: Log<'static>,
    host: Host,
    samples: &'static mut [u32],
    overhead: u32,
    ticks_per_step: u32,
}

impl Bench {
    /// `samples` needs room for [`Options::iterations`].
    pub fn new(host: Host, samples: &'static mut [u32]) -> Self {
        profiler::begin_costs();
        let (options, overhead) = (Options::get(), watch::overhead());
        let log = Log {
            boot: options.boot,
            print: host.print,
        };
        // A reading is five instructions, three of them fences. No real CPU runs those at one a tick.
        let (unit, ticks_per_step) = match overhead {
            5 => ("steps", 1),
            _ => ("ticks", TICKS_PER_STEP),
        };
        log.machine(unit, &processor());
        if let Some(cap) = host.bench_cap
            && let Ok(Some(counts)) = cap.energy_counts_per_joule()
        {
            log.figure("energy/unit", counts, "counts per joule");
        }
        Self {
            options,
            log,
            host,
            samples,
            overhead,
            ticks_per_step,
        }
    }

    /// What a reading of the clock takes, which is taken off each sample.
    pub fn overhead(&self) -> u32 {
        self.overhead
    }

    /// One where the clock counts steps, and otherwise the most ticks that a step should take.
    pub fn ticks_per_step(&self) -> u32 {
        self.ticks_per_step
    }

    /// Names the cases to come, so that a log that is cut short can say which it lacks.
    pub fn plan(&self, cases: impl IntoIterator<Item: Display>) {
        let wanted = cases.into_iter().filter(|case| self.options.wants(case));
        wanted.for_each(|case| self.log.plan(case));
    }

    /// Runs `iteration` for each sample, after a warm-up. It gets its number, from 1, and uses the
    /// watch once.
    #[inline(never)]
    pub fn measure(
        &mut self,
        case: Case<impl Display>,
        mut iteration: impl FnMut(u64, &mut Watch),
    ) {
        let name = log::spell(&case.name);
        let count = self.options.iterations.div_ceil(case.thinning);
        let label = self.options.profile.then(|| profiler::label(&name));
        let rest = case.rest * self.ticks_per_step;
        let (mut number, mut before) = (0, None);
        // One loop serves both passes, so that `iteration` is compiled once.
        for (length, measuring) in [(8 + count / 4, false), (count, true)] {
            watch::rest(rest, 0);
            before = Some(self.read_counters());
            for index in 0..length {
                let mut watch = Watch {
                    profile: label.filter(|_| measuring && index < PROFILED),
                    elapsed: None,
                };
                number += 1;
                iteration(number, &mut watch);
                let elapsed = watch.elapsed.expect("the iteration uses its watch");
                self.samples[index % count] = elapsed.saturating_sub(self.overhead);
                if rest > 0 {
                    watch::rest(rest, scatter(number) % JITTER);
                }
            }
        }
        let counts = self.counts_since(&before.expect("there was a pass"));
        let operations = count as u64 * u64::from(case.operations);
        let samples = &mut self.samples[..count];
        self.log.times(&name, case.operations, samples);
        self.log.counts(&name, operations, &counts);
    }

    fn read_counters(&self) -> Before {
        // Taking readings enters the kernel, so it stays outside the count of entries.
        Before {
            readings: self.host.bench_cap.map(Readings::take),
            events: Events::read(),
        }
    }

    fn counts_since(&self, before: &Before) -> Counts {
        let mut counts = Counts::new();
        if let Some((after, before)) = Events::read().zip(before.events.as_ref()) {
            counts.extend(after.since(before));
        }
        if let Some((cap, before)) = self.host.bench_cap.zip(before.readings.as_ref()) {
            counts.extend(Readings::take(cap).since(before));
        }
        counts
    }
}

struct Before {
    readings: Option<Readings>,
    events: Option<Events>,
}

/// Spreads successive numbers evenly, by the golden ratio.
fn scatter(number: u64) -> u32 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u32
}

/// What the CPU calls itself.
pub fn processor() -> heapless::String<48> {
    let brand = [0x8000_0002, 0x8000_0003, 0x8000_0004].map(|leaf| {
        let part = __cpuid(leaf);
        [part.eax, part.ebx, part.ecx, part.edx].map(u32::to_le_bytes)
    });
    let brand = str::from_utf8(brand.as_flattened().as_flattened()).unwrap_or_default();
    (brand.trim_matches(['\0', ' ']).try_into()).expect("the leaves hold 48 bytes")
}
