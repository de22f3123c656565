//! The tasks that wait for a doorbell, a time or another task.
//!
//! A server has a task for each connection, and nearly all of them are idle. So a task that waits
//! for one line, with no time limit, is kept on that line's list, and others' doorbells pass it by.

use uicom::platform::Bells;

use crate::list::List;
use crate::record::{NEVER, Record, Until};

const CONTROL: u64 = 1 << Bells::CONTROL;

pub(crate) struct Waiting {
    by_line: [List; 64],
    /// All the rest.
    pub(crate) others: List,
}

impl Waiting {
    pub(crate) const fn new() -> Self {
        Self {
            by_line: [const { List::new() }; _],
            others: List::new(),
        }
    }

    /// Where a task that waits for `until` is kept.
    #[inline]
    pub(crate) fn list_for(&self, until: Until) -> &List {
        let own = until.lines & !CONTROL;
        let is_for_one_line = own.is_power_of_two() && until.lines & CONTROL != 0;
        match is_for_one_line && until.time == NEVER && !until.idle {
            true => &self.by_line[own.trailing_zeros() as usize],
            false => &self.others,
        }
    }

    /// Passes `wake` the tasks that wait for one of `lines` alone. All of those hear the control
    /// line too.
    #[inline]
    pub(crate) fn extract_on(&self, lines: u64, wake: impl Fn(&'static Record)) {
        let mut lines = if lines & CONTROL == 0 {
            lines
        } else {
            u64::MAX
        };
        while lines != 0 {
            let list = &self.by_line[lines.trailing_zeros() as usize];
            list.extract(|task| !task.stays_idle(), &wake);
            lines &= lines - 1;
        }
    }
}
