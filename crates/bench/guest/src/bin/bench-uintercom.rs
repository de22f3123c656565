//! Signals as the thesis's library makes them, for comparing the cost model with its results.
//!
//! uicom does more for a signal than that library, so this is a bare root task that follows
//! sections 5.3.4 and 6.2.2. A direction is two flags in one cache line. The sender sets the first
//! and rings. The receiver's handler sets the second, and the receiver clears both before it reads
//! the clock.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

use core::arch::naked_asm;
use core::arch::x86_64::_rdtsc;
use core::fmt::{self, Display, Formatter};
use core::mem::offset_of;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use base_kernel::{Root, Thread, at, init_thread, named};
use bench_harness::{Bench, Case, now};
use sel4_abi::{CapRights, MsiSource, ObjectBlueprint, Word, cap, cap_type};
use uintr_caps::{Delivery, Depth, Error, TableIndex, Uintr, UintrNotif, Uipi, UipiCap};
use uintr_caps::{Vector, Waitpkg};

base_kernel::root_task!(run);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pathway {
    Frame,
    Uintr(Delivery),
    Notification,
    Endpoint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiver {
    /// Spins in its wait, or blocks if the pathway is the kernel's.
    Waits,
    Pauses,
    /// Calls a function that does not wait, in a loop.
    Tries,
    /// Waits, and signals back.
    Answers,
}

#[derive(Clone, Copy)]
struct Plan(&'static str, Pathway, Receiver);

const UINTR: Pathway = Pathway::Uintr(Delivery::Hardware);
const OSSE_UINTR: Pathway = Pathway::Uintr(Delivery::Kernel);

/// The round trip comes last, since it leaves the root task with a handler.
const PLANS: [Plan; 10] = [
    Plan("signal/frame/poll", Pathway::Frame, Receiver::Waits),
    Plan("signal/frame/try", Pathway::Frame, Receiver::Tries),
    Plan("signal/uintr/poll", UINTR, Receiver::Waits),
    Plan("signal/uintr/tpause", UINTR, Receiver::Pauses),
    Plan("signal/uintr/try", UINTR, Receiver::Tries),
    Plan("signal/osse-uintr/poll", OSSE_UINTR, Receiver::Waits),
    Plan(
        "signal/notification/try",
        Pathway::Notification,
        Receiver::Tries,
    ),
    Plan(
        "signal/notification/block",
        Pathway::Notification,
        Receiver::Waits,
    ),
    Plan("signal/endpoint/block", Pathway::Endpoint, Receiver::Waits),
    Plan("roundtrip/uintr/poll", UINTR, Receiver::Answers),
];

impl Plan {
    /// The thesis gives the kernel's own pathways as they are without user interrupts.
    fn is_for_stock_kernel(self) -> bool {
        matches!(self.1, Pathway::Notification | Pathway::Endpoint)
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.is_for_stock_kernel() {
            true => write!(f, "uintercom-stock/{}", self.0),
            false => write!(f, "uintercom/{}", self.0),
        }
    }
}

#[repr(C, align(64))]
struct Direction {
    sent: AtomicBool,
    received: AtomicBool,
}

#[repr(align(64))]
struct Line<T>(T);

const THERE: usize = 0;
const BACK: usize = 1;

static DIRECTIONS: [Direction; 2] = [const {
    Direction {
        sent: AtomicBool::new(false),
        received: AtomicBool::new(false),
    }
}; 2];
/// For each direction: a capability, or an index of the sender's table.
static DOORBELLS: Line<[AtomicU64; 2]> = Line([const { AtomicU64::new(0) }; 2]);
/// When the receiver had the signal, and whether the sender has yet to read that.
static STAMP: Line<(AtomicU32, AtomicBool)> = Line((AtomicU32::new(0), AtomicBool::new(false)));
/// The CPU pushes four words, and the handler none.
static mut HANDLER_STACKS: [Line<[u64; 8]>; 2] = [const { Line([0; 8]) }; 2];

fn run(root: &mut Root) {
    // SAFETY: this runs once.
    let mut bench = unsafe { Bench::in_root_task() };
    let options = bench.options;
    let is_ours = |plan: &Plan| plan.is_for_stock_kernel() == options.stock_kernel;
    bench.plan(PLANS.into_iter().filter(is_ours));
    let moved = init_thread::TCB.tcb_set_affinity(options.cores[0]);
    moved.expect("the machine has the sender's core");
    let space = root.space().expect("there is memory for an address space");
    let mut table = None;
    for (index, plan) in (0..).zip(PLANS) {
        if !is_ours(&plan) || !options.wants(plan) {
            continue;
        }
        let receiver = root.make(ObjectBlueprint::TCB);
        if prepare(root, plan, index, receiver, &mut table).is_err() {
            let reason = "the kernel or the CPU has no user interrupts or no TPAUSE";
            bench.log.skipped(plan, reason);
            continue;
        }
        let thread = Thread {
            space,
            core: options.cores[1],
            priority: u8::MAX,
            ..Thread::new(receive_for_ever, index)
        };
        let started = root.start(receiver, thread);
        started.expect("the machine has the receiver's core");
        measure(&mut bench, plan);
        receiver.tcb_suspend().expect("it is a thread");
    }
    bench.log.end();
}

/// Makes the doorbells of the plan with this index. `table` is the root task's, once it has one.
fn prepare(
    root: &mut Root,
    Plan(_, pathway, kind): Plan,
    index: Word,
    receiver: cap::Tcb,
    table: &mut Option<UipiCap>,
) -> Result<(), Error> {
    let doorbell = match pathway {
        Pathway::Frame => 0,
        // Only a badge tells a poll that there was a signal.
        Pathway::Notification => {
            let plain: cap::Notification = root.make(ObjectBlueprint::NOTIFICATION);
            let badged: cap::Notification = root.slot();
            at(badged).mint(at(plain), CapRights::ALL, 1)?;
            badged.bits()
        }
        Pathway::Endpoint => root.make::<()>(ObjectBlueprint::ENDPOINT).bits(),
        Pathway::Uintr(delivery) => {
            if kind == Receiver::Pauses {
                Waitpkg::detect()?;
            }
            let ours = match *table {
                Some(ours) => ours,
                None => *table.insert(new_table(root, init_thread::TCB)?),
            };
            if kind == Receiver::Answers {
                let theirs = new_table(root, receiver)?;
                let back = listen::<BACK>(root, init_thread::TCB, index + 1, delivery, theirs)?;
                DOORBELLS.0[BACK].store(back, Relaxed);
                // SAFETY: the handler is installed, and touches only an atomic flag.
                unsafe { Uintr::assume().unmask() };
            }
            listen::<THERE>(root, receiver, index, delivery, ours)?
        }
    };
    DOORBELLS.0[THERE].store(doorbell, Relaxed);
    Ok(())
}

fn new_table(root: &mut Root, sender: cap::Tcb) -> Result<UipiCap, Error> {
    let table = UipiCap::retype(root.memory(), init_thread::CNODE, root.slot::<()>().bits())?;
    table.install_uitt(sender)?.keep();
    Ok(table)
}

/// Has `thread` take the interrupts of a direction, and gives their index in `table`.
fn listen<const DIRECTION: usize>(
    root: &mut Root,
    thread: cap::Tcb,
    vector: Word,
    delivery: Delivery,
    table: UipiCap,
) -> Result<Word, Error> {
    let notif = UintrNotif::retype(root.memory(), init_thread::CNODE, root.slot::<()>().bits())?;
    let irq: cap::IrqHandler = root.slot();
    init_thread::IRQ_CONTROL.irq_control_get_msi(MsiSource::default(), vector, at(irq))?;
    notif.set_vector(irq, delivery)?.keep();
    let entry = handler::<DIRECTION> as unsafe extern "C" fn() as usize;
    let stack_top = (&raw mut HANDLER_STACKS).addr() + (DIRECTION + 1) * 64;
    // SAFETY: the handler changes no register, and one thread at a time receives in a direction.
    unsafe { notif.install_handler(entry as u64, stack_top as u64)? }.keep();
    notif.install_upid(thread)?.keep();
    let entry = table.request_uitte(notif, Vector::new(0)?)?;
    Ok(entry.keep().get().into())
}

/// Like the thesis's, it saves no vector registers.
#[unsafe(naked)]
unsafe extern "C" fn handler<const DIRECTION: usize>() {
    naked_asm!(
        "mov byte ptr [rip + {directions} + {flag}], 1",
        "add rsp, 8",
        "uiret",
        directions = sym DIRECTIONS,
        flag = const DIRECTION * size_of::<Direction>() + offset_of!(Direction, received),
    )
}

fn measure(bench: &mut Bench, plan @ Plan(_, pathway, kind): Plan) {
    // The watch takes the cost of a reading off each sample, and the thesis does not.
    let overhead = bench.overhead();
    bench.measure(Case::new(plan), |_, watch| {
        watch.time_until(|| {
            signal(pathway, THERE);
            if kind == Receiver::Answers {
                wait(pathway, BACK, || ());
                return now().wrapping_add(overhead);
            }
            while !STAMP.0.1.load(Acquire) {
                core::hint::spin_loop();
            }
            STAMP.0.1.store(false, Relaxed);
            STAMP.0.0.load(Relaxed).wrapping_add(overhead)
        });
    });
}

extern "C" fn receive_for_ever(index: Word) -> ! {
    let Plan(_, pathway, kind) = PLANS[index as usize];
    if let Pathway::Uintr(_) = pathway {
        // SAFETY: the handler is installed, and touches only an atomic flag.
        unsafe { Uintr::assume().unmask() };
    }
    let waitpkg = Waitpkg::detect().ok().filter(|_| kind == Receiver::Pauses);
    loop {
        match (kind, waitpkg) {
            (Receiver::Tries, _) => while !poll(pathway) {},
            (_, Some(waitpkg)) => wait(pathway, THERE, || pause(waitpkg)),
            (_, None) => wait(pathway, THERE, || ()),
        }
        if kind == Receiver::Answers {
            signal(pathway, BACK);
        } else {
            STAMP.0.0.store(now(), Relaxed);
            STAMP.0.1.store(true, Release);
        }
    }
}

/// Until an interrupt, since the deadline is much further off than the next signal.
///
/// Bochs runs one instruction between waking and delivering. That must not be the look at the flag.
#[inline(never)]
fn pause(waitpkg: Waitpkg) {
    // SAFETY: the kernel leaves RDTSC open to user mode.
    waitpkg.tpause(unsafe { _rdtsc() } + (1 << 24), Depth::Deep);
}

#[inline(never)]
fn signal(pathway: Pathway, direction: usize) {
    let doorbell = DOORBELLS.0[direction].load(Relaxed);
    DIRECTIONS[direction].sent.store(true, Release);
    match pathway {
        Pathway::Frame => {}
        Pathway::Uintr(_) => {
            let index = TableIndex::new(doorbell).expect("it came from the table");
            // SAFETY: `prepare` has given this thread the table that has the entry.
            unsafe { Uipi::assume(index) }.send();
        }
        Pathway::Notification => named::<cap_type::Notification>(doorbell).signal(),
        Pathway::Endpoint => named::<cap_type::Endpoint>(doorbell).send(0, &[0]),
    }
}

#[inline(never)]
fn wait(pathway: Pathway, direction: usize, pass: impl Fn()) {
    let doorbell = DOORBELLS.0[direction].load(Relaxed);
    let direction = &DIRECTIONS[direction];
    match pathway {
        Pathway::Notification => _ = named::<cap_type::Notification>(doorbell).wait(),
        Pathway::Endpoint => _ = named::<cap_type::Endpoint>(doorbell).recv(),
        _ => {
            let flag = direction.flag(pathway);
            while !flag.load(Acquire) {
                pass();
            }
        }
    }
    direction.confirm();
}

#[inline(never)]
fn poll(pathway: Pathway) -> bool {
    let (doorbell, direction) = (DOORBELLS.0[THERE].load(Relaxed), &DIRECTIONS[THERE]);
    let has_come = match pathway {
        Pathway::Notification => named::<cap_type::Notification>(doorbell).poll() != 0,
        _ => direction.flag(pathway).load(Acquire),
    };
    if has_come {
        direction.confirm();
    }
    has_come
}

impl Direction {
    /// The one that a receiver looks at.
    fn flag(&self, pathway: Pathway) -> &AtomicBool {
        match pathway {
            Pathway::Frame => &self.sent,
            _ => &self.received,
        }
    }

    fn confirm(&self) {
        self.received.store(false, Relaxed);
        self.sent.store(false, Release);
    }
}
