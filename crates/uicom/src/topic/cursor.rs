//! Which value a subscriber takes next, and how many it has lost.

use super::ring::{Found, Ring};
use crate::Error;
use crate::message::OwnedMessage;
use crate::message::in_place::Received;

/// How often in a row a read may be overtaken before its caller gets to look at the clock. By then
/// it has gone from the oldest value of the deepest ring to the newest.
const ATTEMPTS: u32 = 16;

/// A position among a topic's values. Every number that it learns is the publisher's claim, so its
/// arithmetic saturates.
pub(super) struct Cursor {
    /// The number of the value to take next; 0 until the publisher has accepted the connection.
    next: u64,
    /// How many have been passed over since the last that was taken.
    lost: u64,
    latest_only: bool,
    /// An earlier publisher has gone, so all that the present one has published is new.
    has_reconnected: bool,
}

impl Cursor {
    pub(super) fn new(latest_only: bool) -> Self {
        Self {
            next: 0,
            lost: 0,
            latest_only,
            has_reconnected: false,
        }
    }

    #[inline]
    pub(super) fn next(&self) -> u64 {
        self.next
    }

    /// Goes on with another publisher.
    pub(super) fn restart(&mut self) {
        (self.next, self.has_reconnected) = (0, true);
    }

    /// Decodes a value, and says how many were lost before it. It gives `None` if there is no value,
    /// or if the publisher kept overwriting it.
    #[inline(always)]
    pub(super) fn take<T: OwnedMessage>(
        &mut self,
        ring: Ring<'_>,
        value: &mut Received<T>,
    ) -> Result<Option<u64>, Error> {
        if self.next == 0 && !self.begin::<T>(ring)? {
            return Ok(None);
        }
        for attempt in 0..ATTEMPTS {
            // The slot is tested first so that waiting touches one cache line of the publisher's.
            if self.latest_only && ring.has_reached(self.next) {
                self.skip_to(ring.newest());
            }
            match ring.read(self.next, value) {
                Found::Value(Ok(())) => {
                    self.next = self.next.saturating_add(1);
                    return Ok(Some(core::mem::take(&mut self.lost)));
                }
                Found::Value(Err(error)) => {
                    self.skip_to(self.next.saturating_add(1));
                    return Err(error);
                }
                Found::Nothing => break,
                Found::Overwritten(reached) => self.catch_up(ring, reached, attempt),
            }
        }
        Ok(None)
    }

    #[cold]
    fn begin<T: OwnedMessage>(&mut self, ring: Ring<'_>) -> Result<bool, Error> {
        let Some(start) = ring.start::<T>().map_err(|error| ring.0.fail(error))? else {
            return Ok(false);
        };
        let wants_previous = self.latest_only || self.has_reconnected;
        self.next = start.next - u64::from(start.has_previous && wants_previous);
        if self.has_reconnected {
            self.lost = self.lost.saturating_add(self.next - 1);
        }
        Ok(true)
    }

    /// Goes to the oldest value that is left. That is the next to be overwritten, so each further
    /// attempt starts twice as far from it: otherwise a quick publisher could starve a slow reader.
    #[cold]
    fn catch_up(&mut self, ring: Ring<'_>, reached: u64, attempt: u32) {
        let newest = ring.newest();
        let older = ring.depth().saturating_sub(1 << attempt);
        let oldest = reached.saturating_sub(ring.depth() - 1);
        let target = oldest.max(newest.saturating_sub(older));
        self.skip_to(target.max(self.next.saturating_add(1)));
    }

    #[inline]
    fn skip_to(&mut self, number: u64) {
        self.lost = self.lost.saturating_add(number.saturating_sub(self.next));
        self.next = self.next.max(number);
    }
}
