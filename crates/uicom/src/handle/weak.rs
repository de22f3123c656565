//! References to an end that do not keep it, for values that a program may hold for any time.

use core::ptr::{self, NonNull};

use super::anchor::{Anchor, Token};
use super::{Common, Handle};
use crate::end::End;
use crate::finally::Finally;
use crate::peer::EndRef;

/// Reaches an end until that is over.
///
/// If there was no anchor to be had, as in a process with more connections than a protection domain
/// can have, it owns a [`Handle`] instead.
pub(crate) struct Weak {
    common: NonNull<Common>,
    token: Token,
}

// SAFETY: as for a `Handle`.
unsafe impl Send for Weak {}
// SAFETY: as above.
unsafe impl Sync for Weak {}

impl Weak {
    #[inline]
    pub(crate) fn new(end: &End) -> Self {
        let token = end.common.anchored.token();
        Self {
            common: NonNull::from(&end.common),
            token: token.anchor().map_or_else(|| anchor(end), |_| token),
        }
    }

    /// A copy that a [`Peer`](crate::Peer) can hold. Only one that has an anchor owns nothing.
    pub(crate) fn downgrade(&self) -> Option<EndRef> {
        // SAFETY: that is what `upgrade` expects.
        (self.token.anchor()).map(|_| unsafe { EndRef::new(self.common.cast(), self.token.0) })
    }

    pub(crate) fn upgrade(end: EndRef) -> Self {
        let (common, token) = end.parts();
        Self {
            common: common.cast(),
            token: Token(token),
        }
    }

    /// Whether it was made of `end`, and not of an earlier one at the same address.
    #[inline(always)]
    pub(crate) fn is_of(&self, end: &End) -> bool {
        self.is_anchored_to(end) || {
            core::hint::cold_path();
            self.token == Token::NONE && ptr::eq(self.common.as_ptr(), &end.common)
        }
    }

    /// Whether it has the anchor of `end`. Dropping it then does nothing.
    #[inline(always)]
    pub(crate) fn is_anchored_to(&self, end: &End) -> bool {
        self.token == end.common.anchored.token()
    }

    /// Lends the end to `f`, unless it is over. This never waits, and nor does closing the end: the
    /// last to leave gives the memory back.
    #[inline]
    pub(crate) fn with<R>(&self, f: impl FnOnce(&Common) -> R) -> Option<R> {
        let anchor = self.token.anchor();
        if anchor.is_some_and(|anchor| !anchor.enter(self.token)) {
            return None;
        }
        let _left = Finally(|| {
            if anchor.is_some_and(Anchor::leave) {
                drop(Handle(self.common));
            }
        });
        // SAFETY: the anchor's handle lasts while it has a user. Without an anchor we own a handle.
        let common = unsafe { self.common.as_ref() };
        (!common.is_over()).then(|| f(common))
    }
}

impl Drop for Weak {
    #[inline]
    fn drop(&mut self) {
        if self.token == Token::NONE {
            core::hint::cold_path();
            drop(Handle(self.common));
        }
    }
}

/// Leaks a handle, and gives the token of the anchor that now owns it, if there is one.
#[cold]
fn anchor(end: &End) -> Token {
    core::mem::forget(end.handle());
    // Nothing would close the anchor of an end that is over already.
    let token = (!end.common.is_over()).then(|| end.common.anchored.open());
    token.flatten().unwrap_or(Token::NONE)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use core::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::handle::anchor::ANCHOR_COUNT;
    use crate::wrap_tests::about_to_wrap;

    #[test]
    fn an_end_that_closes_while_it_is_lent_lasts_until_the_loan_ends() {
        let [connection, _] = about_to_wrap(1);
        let (weak, witness) = (Weak::new(connection.end()), connection.end().handle());
        let others = || witness.handles.load(Relaxed) - 1;
        weak.with(|_| {
            drop(connection);
            assert_eq!((others(), weak.with(|_| ())), (1, None));
        })
        .unwrap();
        assert_eq!(others(), 0);
    }

    #[test]
    fn anchors_are_reused_and_lead_no_old_reference_to_a_new_end() {
        let old = Weak::new(about_to_wrap(1)[0].end());
        for _ in 0..2 * ANCHOR_COUNT {
            let [connection, _] = about_to_wrap(1);
            let new = Weak::new(connection.end());
            assert!(new.token != Token::NONE && new.is_of(connection.end()));
            assert!(!old.is_of(connection.end()));
            assert_eq!((old.with(|_| ()), new.with(|_| ())), (None, Some(())));
        }
    }
}
