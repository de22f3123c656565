//! What uicom's own crates and tests use of this back end. Nothing here is stable.

use uicom::{Error, Instant};
use uicom_plan::boot::BootRecord;
use uicom_plan::protocol::{Refusal, Request, Resources};

pub use super::client::{map_stack, unmap_stack};
pub use super::park::{park_thread, trace_wake_up};
use super::platform::Sel4;
pub use super::sleep::Sleep;
use super::{boot, client, park};

/// For a library of tasks.
pub mod scheduler {
    pub use crate::sys::root::scheduler::{
        CoreTimer, Registers, Scheduler, bells, install, lines_for, locked, may_wait, preempt_soon,
        remove, ring_by, set_tick, switch, take_ticks_from, timer_line,
    };
}

/// What the root told this domain at its start.
pub fn boot_record() -> &'static BootRecord {
    boot::record()
}

/// What the root has left to give.
pub fn resources() -> Result<Resources, Refusal> {
    client::ask(&Request::Resources)
}

/// Begins a wait that has no connection, so that a loop of them ends however busy it is.
#[inline]
pub fn check_deadline(deadline: Option<Instant>) -> Result<(), Error> {
    park::check_deadline(&Sel4, deadline)
}
pub use crate::sys::sel4::log::log_and_flush;
