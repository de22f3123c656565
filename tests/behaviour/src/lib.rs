//! What a program can expect of its `Pd`, written once and run on every platform.

#![no_std]

use uicom::platform::{Subject, Waiting};
use uicom::{Arm, Handler, Progress, Source};
use uicom_pd::Pd;
use uicom_pd::microkit::Channel;

/// How a test ends.
pub type Outcome = Result<(), uicom_pd::Error>;
/// A test, its path, and whether this platform has what it needs.
pub type Test = (&'static str, fn(Pd) -> Outcome, bool);

/// Whether a handler runs while the main thread is busy. On Microkit it runs when that waits.
pub const PREEMPTS: bool = !cfg!(uicom_microkit);
/// Whether a PD waits for a core that a higher priority holds. Linux schedules as it likes.
pub const HAS_PRIORITIES: bool = cfg!(uicom_sel4);
/// Whether this is uicom's own kernel.
pub const OWN_KERNEL: bool = cfg!(all(uicom_sel4, not(uicom_microkit)));

/// Lists a module's tests as `TESTS`. One that needs something says `if PREEMPTS`, or the like.
#[macro_export]
macro_rules! tests {
    ($($test:ident $(if $needs:ident)?),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::Test] = &[$((
            concat!(module_path!(), "::", stringify!($test)),
            $test,
            true $(&& $crate::$needs)?,
        )),*];
    };
}

/// Runs the tests of these modules, each under its path within the program.
pub fn run(pd: Pd, modules: &[&[Test]]) {
    let mut suite = uicom_test::Suite::new(pd);
    for (path, test, _) in modules.iter().copied().flatten().filter(|test| test.2) {
        let name = path.split_once("::").map_or(*path, |(_, name)| name);
        suite.run(name, || test(pd));
    }
}

/// Takes that many steps: on x86-64, to the step.
pub fn pass(steps: u64) {
    // SAFETY: it only counts a register down.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!("2: loop 2b", inout("rcx") steps => _, options(nomem, nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..steps).for_each(|step| _ = core::hint::black_box(step));
}

/// The memory and the slots that the root task has left, on uicom's kernel.
pub fn free_resources() -> Option<(u64, u64)> {
    #[cfg(all(uicom_sel4, not(uicom_microkit)))]
    return (uicom_pd::internal::resources().ok()).map(|free| (free.memory, free.slots));
    #[cfg(not(all(uicom_sel4, not(uicom_microkit))))]
    None
}

/// Every connection here carries numbers both ways.
pub type Numbers = uicom::Channel<u64>;

/// The first message to `pd-peer`, which says what it is to do until the connection ends.
pub mod role {
    /// Send nothing, and leave at the next message.
    pub const SILENT: u64 = 0;
    /// Answer each call with the time, after sleeping for that many microseconds.
    pub const CLOCK: u64 = 1;
    /// Make [`CALLS`](super::CALLS) calls, each of which must be answered with its double.
    pub const CALLER: u64 = 2;
    /// Signal with a varying gap.
    pub const STORM: u64 = 3;
    /// Signal with no gap.
    pub const GALE: u64 = 4;
    /// Send 0, 1, 2 and so on.
    pub const STREAM: u64 = 5;
    /// Answer each call with how often it has slept or paused.
    pub const COUNTER: u64 = 6;
    /// Make [`CROWD`](super::CROWD) connections to `crowd`, and call on each.
    pub const CROWD: u64 = 7;
    /// Flood one of so many connections to `crowd-notification`, as a message says.
    pub const NOTIFICATION_FLOOD: u64 = 8;
    /// The same to `crowd-uintr`.
    pub const UINTR_FLOOD: u64 = 9;
    /// Signal once, once more while the handler runs, and twice at each step after that. Then leave.
    pub const VOLLEYS: u64 = 10;
    /// Notify [`RUNG`](super::RUNG) with no gap.
    pub const RINGER: u64 = 11;
    /// Keep the ring full, and notify [`RUNG`](super::RUNG) with no gap.
    pub const STREAM_AND_RINGER: u64 = 13;
    /// Answer each call at once, with its number.
    pub const ECHO: u64 = 12;
}

/// The channel between the subject and the far peer.
pub const RUNG: Channel = Channel::new(1);
/// How many calls [`role::CALLER`] makes.
pub const CALLS: u64 = 300;
/// Enough connections for every line to be shared.
pub const CROWD: usize = 130;
/// How many steps the handler of [`role::VOLLEYS`] takes.
pub const DAWDLE: u64 = 2000;
/// How often the hub wakes its spokes.
pub const ROUNDS: u64 = 100;

/// The labels of protected calls to `pd-partner`.
pub mod label {
    /// Reply with the words reversed, under the channel's id as label.
    pub const REVERSE: u64 = 1;
    /// Reply with the label that the first word gives.
    pub const LABEL: u64 = 2;
    /// Notify the channel that the first word gives.
    pub const NOTIFY: u64 = 3;
    /// Add one to the first word of `board`.
    pub const BUMP: u64 = 4;
    /// Reply with how often it has been restarted.
    pub const RESTARTS: u64 = 5;
    /// Panic.
    pub const PANIC: u64 = 6;
    /// Return an error from `protected`, and then run the event loop again.
    pub const FAIL: u64 = 7;
    /// Run a second event loop.
    pub const NEST: u64 = 8;
}

/// A handler that no peer drives: it runs once when installed, and again while it says `More`.
pub struct Chore<F>(pub Pd, pub F);

impl<F> Source for Chore<F> {
    fn is_ready(&mut self) -> bool {
        false
    }

    fn arm(&mut self, _: Arm) {}

    fn waiting(&self) -> Waiting<'_> {
        Waiting::new(self.0.platform(), Subject::Any)
    }
}

impl<F: FnMut() -> Progress> Handler for Chore<F> {
    fn poll(&mut self, _: u32) -> Progress {
        (self.1)()
    }
}
