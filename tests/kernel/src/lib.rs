//! What the tests of the user-interrupt capabilities share. Each binary is a bare root task on core
//! 0, so that nothing but the kernel and `uintr-caps` is under test.

#![no_std]

mod lab;
mod mailbox;
pub mod model;
pub mod signal_wait;
mod thread;
pub mod time;

use core::fmt::Display;
use core::ops::Range;

use base_kernel::init_thread;
use base_kernel::{Root, report};
use sel4_abi::{CPtr, Cap, ObjectBlueprint};
use uicom_test::Suite;
use uintr_caps::{BenchCap, Delivery, Error, HandlerStack, Uintr, UintrNotif, UipiCap, Vector};

pub use lab::{Lab, Word};
pub use mailbox::{Inbox, Mailbox, Recorder};
pub use thread::{Place, Thread};

/// What a test returns.
pub type Outcome = Result<(), Error>;

/// The priority of the root task, and of other threads unless a test says otherwise.
pub const PRIORITY: u8 = 100;

/// Both ways of delivering, by name.
pub const MODES: [(&str, Delivery); 2] = [
    ("hardware", Delivery::Hardware),
    ("kernel", Delivery::Kernel),
];

/// Runs each test in a [`Lab`] of its own.
pub struct Runner {
    suite: Suite,
    template: lab::Resources,
}

impl Runner {
    /// Takes memory and the remaining slots from `root`.
    pub fn new(root: &mut Root) -> Self {
        let lowered = init_thread::TCB.tcb_set_priority(PRIORITY);
        lowered.expect("a thread may lower itself");
        let memory = root.make(ObjectBlueprint::untyped(24));
        let first_slot: Cap<()> = root.slot();
        Self {
            suite: uicom_test::internal::suite(report),
            template: lab::Resources {
                boot_info: root.boot_info,
                memory,
                first_slot: first_slot.bits(),
            },
        }
    }

    /// Runs `test`, which also fails if it leaves a thread's fault unread.
    pub fn run(&mut self, name: impl Display, test: impl FnOnce(&mut Lab) -> Outcome) {
        let long = self.suite.is_long();
        self.suite.run(name, || {
            let mut lab = Lab::new(self.template, long);
            test(&mut lab).inspect(|()| assert_eq!(lab.fault(), None))
        });
    }
}

/// Runs tests, each named after its function. `with MODES` runs each once per mode.
#[macro_export]
macro_rules! run {
    ($runner:ident, $module:ident: $($test:ident),* $(,)?) => {
        $($runner.run(concat!(stringify!($module), "::", stringify!($test)), $module::$test);)*
    };
    ($runner:ident, $module:ident with $modes:ident: $($test:ident),* $(,)?) => {
        $(for (name, mode) in $modes {
            let test = concat!(stringify!($module), "::", stringify!($test));
            $runner.run(format_args!("{test}::{name}"), |lab| $module::$test(lab, mode));
        })*
    };
}

/// Gives the raw capability behind a wrapper.
pub trait Raw {
    /// Its kind.
    type Kind;

    /// The capability.
    fn cap(self) -> Cap<Self::Kind>;
}

macro_rules! raw {
    ($($kind:ident),*) => {$(
        impl Raw for uintr_caps::$kind {
            type Kind = sel4_abi::uintr::cap_type::$kind;

            fn cap(self) -> Cap<Self::Kind> {
                base_kernel::named(self.cptr())
            }
        }
    )*};
}

raw!(UintrNotif, UipiCap, BenchCap);

/// The descriptor at this address.
pub fn notif_at(slot: CPtr) -> Result<UintrNotif, Error> {
    // SAFETY: tests own every slot, and none passes an Endpoint's.
    unsafe { UintrNotif::from_cptr(slot) }
}

/// The table at this address.
pub fn table_at(slot: CPtr) -> Result<UipiCap, Error> {
    // SAFETY: as in `notif_at`.
    unsafe { UipiCap::from_cptr(slot) }
}

/// The root task's BenchCap.
pub fn bench_cap() -> Result<BenchCap, Error> {
    // SAFETY: each test is a root task, and fills only the slots that were empty at boot.
    unsafe { BenchCap::of_root_task() }
}

/// A stack in the root task's address space, of frames that [`Lab::frames`] gave.
pub fn map_stack(base: u64, frames: Range<CPtr>) -> Result<HandlerStack, Error> {
    // SAFETY: those are new frames, which tests use for one stack at a time.
    unsafe { HandlerStack::map(init_thread::VSPACE, base, frames) }
}

/// The vector with this number.
pub fn vector(number: u8) -> Vector {
    Vector::new(number).expect("a user vector")
}

/// The UINTR instructions, for a test that has made one of the objects.
pub fn uintr() -> Uintr {
    // SAFETY: such a test has ended before now if the kernel refused.
    unsafe { Uintr::assume() }
}

/// Unmasks a test's thread.
pub fn unmask() {
    // SAFETY: tests call this only outside handlers, and outside `Uintr::masked`.
    unsafe { uintr().unmask() };
}

/// Executes SENDUIPI, which faults a thread that has no table.
pub fn send(index: uintr_caps::TableIndex) {
    // SAFETY: a fault is no undefined behaviour, and fails the test unless it is expected.
    unsafe { uintr_caps::Uipi::assume(index) }.send();
}
