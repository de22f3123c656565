//! What a protection domain finds when it starts.
//!
//! It has two threads on one core: the main thread, number 0, and the second thread just above it
//! in priority. Both begin at the image's entry point, with RSP 16-byte aligned at the top of their
//! own stack, RDI pointing to the [`BootRecord`], RSI holding their number, and RBP zero. Everything
//! else that the system file grants is asked for by name or id, through [`crate::protocol`].
//!
//! # Lines
//!
//! A protection domain has 64 *lines*. User vector `n` and badge bit `n` of [`slot::WAKE`] both
//! mean line `n`. Line 0 is the root's and line 1 the timer's. Channels and interrupts get one
//! each, from 63 downwards. Connections share those that are left, since their doorbells are
//! only hints.

mod activity;
mod log;

use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Doing, Preemption, Wait};
pub use self::log::LogRing;

/// The size of a page.
pub const PAGE_SIZE: u64 = 0x1000;
/// The threads of a protection domain.
pub const THREADS: usize = 2;
/// The longest name of a protection domain or service, in bytes.
pub const MAX_NAME_LEN: usize = 64;
/// The most connections that one protection domain can hold, as client and server together.
pub const MAX_CONNECTIONS: u16 = 1024;
/// The line that the root rings after it advances [`BootRecord::changes`].
pub const ROOT_LINE: u8 = 0;

/// The capabilities that every protection domain has. The root names any other when it grants it.
pub mod slot {
    /// The root's Endpoint, which either thread may call.
    pub const ROOT: u64 = 1;
    /// Where the kernel sends a thread's faults.
    pub const fn fault(thread: usize) -> u64 {
        2 + thread as u64
    }
    /// The Notification that peers, devices and the root ring. Like the next two, it is unbadged
    /// and can be signalled and waited on. It is bound to the second thread if the system file
    /// gives the domain an incoming Endpoint doorbell, and otherwise to none.
    pub const WAKE: u64 = 4;
    /// A Notification that is bound to the main thread.
    pub const PARK: u64 = 5;
    /// A Notification for the second thread to wait on.
    pub const STANDBY: u64 = 6;
    /// The Endpoint that receives Endpoint doorbells. A badge is a line's number.
    pub const DOORBELL: u64 = 7;
    /// The Endpoint that receives protected calls. A badge is [`CALL_BADGE`](super::CALL_BADGE)
    /// plus the channel's id.
    pub const CALLS: u64 = 8;
    /// Once a handler is installed, the IRQHandler of the domain's user interrupts. It starts by
    /// signalling [`WAKE`] with no badge.
    pub const UINTR_IRQ: u64 = 9;
    /// The energy and performance counters, in a kernel that was built for benchmarks.
    pub const BENCH: u64 = 10;
    /// The Endpoint of the root's timer thread, which either thread may call.
    pub const TIMER: u64 = 11;
    /// A Notification that every alarm and tick signals after [`WAKE`], for a thread that is
    /// ignoring that one.
    pub const REST: u64 = 12;
    /// The Notification that is the doorbell of the [`LogRing`](super::LogRing).
    pub const LOG: u64 = 13;
    /// The first slot that the root hands out.
    pub const FIRST_GRANTED: u64 = 14;
}

/// Set in the badge of every protected call.
pub const CALL_BADGE: u64 = 1 << 8;
/// The label of the empty reply to a protected call whose callee has ended, before or during the
/// call. It is what the kernel answers for an empty slot, so a callee's own replies must avoid it.
pub const CALLEE_GONE: u64 = 2;

/// What the root tells a protection domain about itself and the machine.
///
/// Only the root can write it.
#[derive(Debug)]
#[repr(C)]
pub struct BootRecord {
    /// Advances, with release ordering, when a connection waits, a status word changes or a child
    /// ends. A domain that spins can watch this instead of [`ROOT_LINE`].
    pub changes: AtomicU64,
    /// Bit `n` is set while a connection waits on listener `n`.
    pub waiting: AtomicU64,
    /// Bit `n` is set while child `n` has ended and the parent has not asked why.
    pub ended_children: AtomicU64,
    /// Bit `n` is set if it has a child with id `n`.
    pub children: u64,
    /// Bit `n` is set if it is a member of pool `n`.
    pub pools: u64,
    /// The frequency of the time-stamp counter, which is the clock.
    pub tsc_hz: u64,
    /// The time-stamp counter when the system started.
    pub tsc_epoch: u64,
    /// The address of each thread's IPC buffer.
    pub ipc_buffers: [u64; THREADS],
    /// The address of the [`Activity`].
    pub activity: u64,
    /// The address of the status words: an `AtomicU32` holding a [`Status`] for each connection id.
    /// Only the root can write them.
    pub status_words: u64,
    /// Each thread's stack. The pages on either side of a stack are never mapped.
    pub stacks: [Span; THREADS],
    /// The stack on which user interrupts are delivered; empty if there are none.
    pub handler_stack: Span,
    /// Zeroed memory for a heap; empty unless the system file asks for one.
    pub heap: Span,
    /// Advances when the root wants to know, through the [`Activity`], whether it still waits.
    pub probe: AtomicU32,
    /// How many times the domain has been restarted.
    pub restarts: u32,
    /// Connection ids are below this.
    pub connection_ids: u16,
    /// Its position in the system file.
    pub id: u16,
    /// The core that its threads run on.
    pub cpu: u8,
    /// How many cores the machine has.
    pub cpus: u8,
    /// Whether another domain, of its priority or a lower one, runs on that core.
    pub shares_cpu: bool,
    /// How user interrupts reach it.
    pub uintr: Uintr,
    /// Whether TPAUSE, UMONITOR and UMWAIT may be executed.
    pub waitpkg: bool,
    /// Whether [`slot::WAKE`] is bound to the second thread, for Endpoint doorbells.
    pub receives_endpoint_doorbells: bool,
    /// Whether any channel lets its other end make protected calls to this domain.
    pub receives_calls: bool,
    /// Whether the kernel limits its time.
    pub has_budget: bool,
    /// What its lines are for.
    pub lines: Lines,
    /// Its name.
    pub name: Name,
    /// The nanoseconds from 1970 to [`tsc_epoch`](Self::tsc_epoch), or 0 if no clock has told.
    pub unix_epoch: u64,
}

/// A range of addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Span {
    /// The lowest address.
    pub start: u64,
    /// The size in bytes.
    pub len: u64,
}

impl Span {
    /// The address just past the last byte.
    pub const fn end(self) -> u64 {
        self.start + self.len
    }
}

/// The name of a protection domain.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Name {
    len: u8,
    bytes: [u8; MAX_NAME_LEN],
}

impl Name {
    /// Keeps as much of `name` as fits.
    pub fn new(name: &str) -> Self {
        let len = name.floor_char_boundary(MAX_NAME_LEN);
        let mut bytes = [0; MAX_NAME_LEN];
        bytes[..len].copy_from_slice(&name.as_bytes()[..len]);
        let len = len as u8;
        Self { len, bytes }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        core::str::from_utf8(&self.bytes[..self.len.into()]).unwrap_or_default()
    }
}

/// How user interrupts reach a protection domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Uintr {
    /// The CPU or the kernel has none. No UINTR instruction may be executed.
    Absent,
    /// The CPU delivers them.
    Hardware,
    /// Each goes through the kernel, because the system file names the OSSeUINTR doorbell.
    Kernel,
}

/// How a protection domain's 64 lines are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Lines {
    /// Bit `n` is set if `n` is the id of a channel or an interrupt.
    ids: u64,
    /// Their lines, as a mask. Every wake-up asks, and baseline x86-64 has no quick count of bits.
    of_ids: u64,
}

impl Lines {
    /// The lines of a domain whose channel and interrupt ids are the bits of `ids`, 0 to 62.
    pub const fn new(ids: u64) -> Self {
        let ids = ids & (u64::MAX >> 1);
        let of_ids = !(u64::MAX >> ids.count_ones());
        Self { ids, of_ids }
    }

    /// The timer's line: 1, unless 63 ids leave only the root's.
    pub const fn timer(self) -> u8 {
        if self.first_of_ids() > 1 { 1 } else { 0 }
    }

    /// The lines that connections may use; never empty.
    pub const fn connections(self) -> Range<u8> {
        match self.first_of_ids() {
            end @ 3.. => 2..end,
            end => 0..end,
        }
    }

    /// The line on which the root places no connection, so that a suspect can be moved there.
    pub const fn spare(self) -> Option<u8> {
        let Range { start, end } = self.connections();
        if end - start > 1 { Some(end - 1) } else { None }
    }

    /// The line of a channel or interrupt.
    pub const fn of_id(self, id: u8) -> Option<u8> {
        if id > 62 || self.ids >> id & 1 == 0 {
            return None;
        }
        Some(63 - (self.ids & ((1 << id) - 1)).count_ones() as u8)
    }

    /// The channel or interrupt that `line` belongs to.
    pub fn id_on(self, line: u8) -> Option<u8> {
        (0..63).find(|&id| self.of_id(id) == Some(line))
    }

    /// The lines of all channels and interrupts, as a mask.
    pub const fn of_ids(self) -> u64 {
        self.of_ids
    }

    const fn first_of_ids(self) -> u8 {
        self.of_ids.trailing_zeros() as u8
    }
}

/// What has become of a connection's other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It is there, or waits to be accepted.
    Open = 0,
    /// It was dropped, or its domain returned `Ok`.
    Closed = 1,
    /// Its domain faulted, panicked, returned an error or was stopped by its parent.
    Crashed = 2,
    /// One end cut the other off for misbehaving.
    Misbehaved = 3,
    /// The root ended the connection, since this end's wait was part of a deadlock.
    Deadlocked = 4,
}

impl Status {
    /// Reads a status word.
    pub fn load(word: &AtomicU32) -> Self {
        match word.load(Ordering::Acquire) {
            0 => Self::Open,
            1 => Self::Closed,
            2 => Self::Crashed,
            4 => Self::Deadlocked,
            _ => Self::Misbehaved,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_has_a_line_of_its_own() {
        for ids in [0, 1, 0b1010_0000, 1 << 62, u64::MAX >> 2, u64::MAX >> 1] {
            let lines = Lines::new(ids);
            let mut taken = 0u64;
            for id in (0..63).filter(|id| ids >> id & 1 == 1) {
                let line = lines.of_id(id).unwrap();
                assert_eq!(lines.id_on(line), Some(id));
                taken |= 1 << line;
            }
            assert_eq!(taken, lines.of_ids());
            assert_eq!(taken.count_ones(), ids.count_ones());
            assert!(!lines.connections().is_empty());
            for hint in lines.connections().chain([ROOT_LINE, lines.timer()]) {
                assert_eq!(taken >> hint & 1, 0, "ids {ids:#x}, line {hint}");
            }
        }
    }
}
