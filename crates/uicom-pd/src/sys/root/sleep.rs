//! What a thread or a task is about to wait for.

use core::sync::atomic::AtomicU64;

use uicom::{Instant, Wait};
use uicom_plan::boot::Doing;

/// One stretch of waiting. It ends once the count of rings differs from `seen`, or earlier.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sleep<'a> {
    /// How to wait.
    pub wait: Wait,
    /// The count of rings when the caller last looked for work.
    pub seen: u32,
    /// When to return at the latest.
    pub deadline: Option<Instant>,
    /// For [`Wait::Umwait`], a word and what it held.
    pub monitor: Option<(&'a AtomicU64, u64)>,
    /// Whether work may come with no ring.
    pub polled: bool,
    /// Whether pausing before blocking may spare a system call.
    pub pause_first: bool,
    /// What to say if the run times out.
    pub doing: Doing,
}

impl Sleep<'_> {
    /// Blocking in the kernel.
    pub fn block(seen: u32, deadline: Option<Instant>, doing: Doing) -> Self {
        Self {
            wait: Wait::Block,
            seen,
            deadline,
            monitor: None,
            polled: false,
            pause_first: false,
            doing,
        }
    }
}
