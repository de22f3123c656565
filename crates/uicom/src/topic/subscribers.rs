//! A publisher's connections, chained through their own memory so that it needs none for them.

use core::iter::successors;
use core::ptr::NonNull;

use crate::Connection;
use crate::end::End;

/// Every pointer in the chain is from [`Connection::into_raw`].
#[derive(Default)]
pub(super) struct Subscribers {
    first: Option<NonNull<End>>,
}

// SAFETY: it owns connections, which are `Send`.
unsafe impl Send for Subscribers {}

impl Subscribers {
    pub(super) fn push(&mut self, connection: Connection) {
        connection.end().member.next_on_line.set(self.first);
        self.first = Some(connection.into_raw());
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &End> {
        // SAFETY: we own each, and give one up only through `&mut self`.
        let borrow = |end: Option<NonNull<End>>| end.map(|end| unsafe { end.as_ref() });
        successors(borrow(self.first), move |end| {
            borrow(end.member.next_on_line.get())
        })
    }

    /// Drops the connections for which `keep` says false.
    pub(super) fn retain(&mut self, mut keep: impl FnMut(&End) -> bool) {
        let mut rest = self.first.take();
        while let Some(end) = rest {
            // SAFETY: it came from `into_raw`, and is on no chain now.
            let connection = unsafe { Connection::from_raw(end) };
            rest = connection.end().member.next_on_line.take();
            if keep(connection.end()) {
                self.push(connection);
            }
        }
    }
}

impl Drop for Subscribers {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
