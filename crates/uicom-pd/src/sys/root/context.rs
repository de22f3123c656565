//! Which of a domain's three stacks the running code is on.
//!
//! The stack pointer tells, so a handler need not set and clear a flag.

use uicom_plan::boot::Span;

use super::boot;
use crate::arch::stack_pointer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Context {
    /// The main thread, outside any handler.
    Main,
    /// The main thread, in a user interrupt.
    Interrupt,
    /// The second thread.
    Second,
}

impl Context {
    #[inline]
    pub(crate) fn current() -> Self {
        let record = boot::record();
        let sp = stack_pointer();
        let on = |stack: Span| sp.wrapping_sub(stack.start) < stack.len;
        if on(record.handler_stack) {
            Self::Interrupt
        } else if on(record.stacks[1]) {
            Self::Second
        } else {
            Self::Main
        }
    }
}
