//! How a system runs on Microkit: what the tool, the supervisor and the protection domains agree on.
//!
//! Microkit has no root task, and makes every object before anything runs. So the tool adds one
//! protection domain, the *supervisor*, as the parent of all the others, and [`Layout`] gives it the
//! memory of every connection that could be made. The supervisor then does the root task's job: it
//! answers [`crate::protocol`], fills in each [`BootRecord`], keeps time and owns the console.
//!
//! # Starting
//!
//! Microkit starts every program at once, with zeros in its registers. A uicom program that finds
//! its first argument zero calls [`slot::PARENT`] with [`READY_LABEL`], and is never answered. The
//! supervisor instead starts it again at its entry point, with a stack that the supervisor can read,
//! a pointer to its [`Record`] and a [`Start`]. Every restart is made in the same way.
//!
//! # Requests
//!
//! Microkit lets a child receive on its parent's Endpoint. Whoever took a request there could forge
//! the reply, so requests and replies go through each domain's own [`Mailbox`], with a notification
//! each way. Only faults and the first call use the Endpoint.
//!
//! # Channel ids
//!
//! Besides those of the system file, a domain has one for the supervisor and one for each peer,
//! however many connections they share. One that takes protected calls has a channel to itself,
//! which costs two more.

#[cfg(feature = "alloc")]
mod builder;
#[cfg(feature = "alloc")]
mod check;
#[cfg(feature = "alloc")]
mod layout;
#[cfg(feature = "alloc")]
mod plan;
#[cfg(feature = "alloc")]
mod program;
mod target;
mod virtio;

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

pub use self::target::{Clock, Console, Interrupt, Labels, PowerControl, Rtc, Target, Timer};
pub use self::virtio::VirtioBus;
#[cfg(feature = "alloc")]
pub use self::{
    check::LayoutError,
    layout::{Contents, End, Holder, Layout, Map, Region},
    plan::{DomainPlan, Plan, PoolPlan, RoutePlan, Runtime, SlotPlan, Window},
    program::{Program, ProgramError},
};
use crate::boot::{Activity, BootRecord, Doing, Preemption};
use crate::protocol::MAX_MESSAGE;

/// The name of the supervisor's protection domain.
pub const SUPERVISOR: &str = "uicom-supervisor";
/// The supervisor's first line. The tool shows what came before only if this never comes.
pub const STARTED: &str = "\x1estarted";
/// The supervisor's `stack_size`.
pub const SUPERVISOR_STACK: u64 = 64 << 10;
/// The name of the protection domain behind [`Timer::Ticker`]. It runs the supervisor's program.
pub const TICKER: &str = "uicom-ticker";
/// The ticker's `budget`, in microseconds.
pub const TICKER_BUDGET: u64 = 200;
/// The ticker's `period`, in microseconds.
pub const TICKER_PERIOD: u64 = 1000;

/// Microkit's ids of channels, interrupts and children are below this.
pub const IDS: u8 = 62;
/// How many regions' physical addresses the supervisor can be told. The symbol for each is
/// `uicom_paddr_` and a number below this.
pub const MAX_PHYS_VARS: usize = 64;
/// What is left unmapped below a stack. RISC-V code does not probe the pages of a large frame.
pub const STACK_GUARD: u64 = 1 << 20;
/// Where the supervisor finds the sizes of its heap and its plan, a word each, and then the plan.
pub const PLAN_ADDRESS: u64 = 0x8_0000_0000;
/// Where the supervisor's heap starts.
pub const HEAP_ADDRESS: u64 = 0x9_0000_0000;
/// The label with which a program says that it waits to be started.
pub const READY_LABEL: u64 = 0x101;
/// The label of the empty reply to a protected call whose callee has ended. A C program's reply can
/// have any label, so this is one that none is likely to choose.
pub const CALLEE_GONE: u64 = 0xd_ead0_ca11_ee00;

/// Where Microkit 2 puts a protection domain's capabilities.
pub mod slot {
    /// The Endpoint of a domain that has children or takes calls, and otherwise its Notification.
    pub const INPUT: u64 = 1;
    /// The parent's Endpoint. It takes faults, and calls whatever the sender's priority.
    pub const PARENT: u64 = 2;
    /// The Reply object.
    pub const REPLY: u64 = 4;
    /// In a passive domain, the Endpoint of Microkit's monitor.
    pub const MONITOR: u64 = 5;
    /// In a domain that has `smc`, the capability for secure monitor calls.
    pub const SMC: u64 = 7;

    /// The Notification at the other end of a channel.
    pub const fn notification(id: u8) -> u64 {
        10 + id as u64
    }
    /// The Endpoint at the other end of a channel.
    pub const fn endpoint(id: u8) -> u64 {
        74 + id as u64
    }
    /// The IRQHandler of an interrupt.
    pub const fn irq(id: u8) -> u64 {
        138 + id as u64
    }
    /// The thread of a child.
    pub const fn tcb(id: u8) -> u64 {
        202 + id as u64
    }
    /// A range of I/O ports.
    pub const fn io_ports(id: u8) -> u64 {
        394 + id as u64
    }
}

/// Set in the badge of a protected call, above the channel's id.
pub const CALL_BADGE: u64 = 1 << 63;
/// Set in the badge of a child's fault or first call, above the child's id.
pub const CHILD_BADGE: u64 = 1 << 62;

/// Why the supervisor has entered a program. It is the second argument of the entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Start {
    /// To run for the first time.
    First,
    /// To run again, once it has put its variables back as [`Record::resets`] says.
    Again,
    /// The domain is down. It must only answer each protected call with [`CALLEE_GONE`], since
    /// nobody else can.
    RefuseCalls,
}

/// What the supervisor tells a domain. Only the supervisor can write it.
#[derive(Debug)]
#[repr(C)]
pub struct Record {
    /// What the root task would have said. Its activity is the start of a [`Mailbox`].
    pub boot: BootRecord,
    /// The ids of its channels to prebuilt programs that are down, as a mask.
    pub dead_callees: AtomicU64,
    /// Set while it is over its share of the supervisor's time. It must not notify the supervisor
    /// then, which reads its mailbox after clearing this.
    pub is_held: AtomicBool,
    /// The line that each bit of a Notification's badge stands for.
    pub lines: [u8; 64],
    /// The bits of a badge that stand for the system file's channels and interrupts.
    pub channel_badges: u64,
    /// Those that stand for the peers of connections.
    pub peer_badges: u64,
    /// The bits of those peers that can run only once this domain waits: they share its core, and
    /// do not outrank it.
    pub waiting_peers: u64,
    /// The bit of a badge with which the supervisor says that it has replied. If
    /// [`BootRecord::changes`] has changed, there is news too, or the alarm is due.
    pub supervisor_badge: u64,
    /// The slot that notifies the supervisor.
    pub supervisor: u64,
    /// The slot of the domain's own Notification. Waiting there never takes a protected call.
    pub notification: u64,
    /// The address of a list of [`Reset`], which ends with an empty one. Zero if the domain cannot
    /// be restarted.
    pub resets: u64,
    /// The kernel's numbers.
    pub labels: Labels,
    /// Whether it gives up its scheduling context whenever it waits.
    pub passive: bool,
}

/// What a domain tells the supervisor. Any bits are a value.
#[derive(Debug)]
#[repr(C)]
pub struct Mailbox {
    /// What it waits for.
    pub activity: Activity,
    /// When to notify it, in ticks of the clock. Setting this is no request, so it never waits for
    /// the console.
    pub alarm: AtomicU64,
    /// Changes after each write to that, which may be of the same time again.
    pub alarms_set: AtomicU32,
    /// How many words of `message` are a request. The supervisor clears it once they are the reply.
    pub request_len: AtomicU32,
    /// Changes whenever it gives its handlers the chance to run.
    pub turns: AtomicU32,
    /// A request, and then its reply.
    pub message: [AtomicU64; MAX_MESSAGE / 8],
}

impl Mailbox {
    /// Forgets what an earlier run of the domain wrote.
    pub fn clear(&self) {
        self.activity.set(Doing::Running, false);
        self.activity.answer(0, Doing::Running, false, 0);
        self.activity.set_preemption(Preemption::None);
        self.activity.set_alarm(false);
        self.activity.set_heap(0, 0);
        self.activity.set_has_input(false);
        self.activity.log.clear();
        self.alarms_set.store(0, Relaxed);
        self.request_len.store(0, Relaxed);
    }
}

/// Part of a program's writable memory, and what that held before the program first ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Reset {
    /// Where it starts.
    pub address: u64,
    /// Its size in bytes.
    pub len: u64,
    /// Where its bytes are, from the start of the list. Zero if they are all zeros.
    pub offset: u64,
}
