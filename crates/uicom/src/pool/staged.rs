//! The buffers of a message that is being written.

use super::ledger::{Name, Row};
use super::{MessageId, Pool, Route};

/// The link of a message's first buffer. No pool has its number.
const NO_LINK: u32 = u32::MAX;

/// The buffers that have been written into a message, and that no other member can take yet.
///
/// Dropping it makes them their owner's again, so an error or a panic loses none. They are chained
/// through their rows in the ledger, the latest first.
#[derive(Default)]
pub(crate) struct Staged(Option<Latest>);

#[derive(Clone, Copy)]
struct Latest {
    pool: Pool,
    row: Row<'static>,
    name: Name,
    /// The name of the buffer before it. It goes to the row only if another follows.
    link: u32,
}

impl Staged {
    /// Adds a buffer that has been staged.
    #[inline(always)]
    pub(super) fn push(&mut self, pool: Pool, row: Row<'static>, name: Name) {
        let link = self.0.map_or(NO_LINK, |before| {
            before.row.set_link(before.link);
            before.name.0
        });
        self.0 = Some(Latest {
            pool,
            row,
            name,
            link,
        });
    }

    /// Passes them to the peer. Nothing may stop the message after this.
    #[inline(always)]
    pub(crate) fn commit(self, route: Route<'_>) {
        if let Some(latest) = core::mem::ManuallyDrop::new(self).0 {
            let message = route.message_id();
            if latest.row.unstage(latest.name, Some(message)) && latest.link != NO_LINK {
                core::hint::cold_path();
                pass_from(latest.pool, Name(latest.link), message);
            }
        }
    }
}

impl Drop for Staged {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(latest) = self.0 {
            core::hint::cold_path();
            latest.row.set_link(latest.link);
            unstage_from(latest.pool, latest.name, None);
        }
    }
}

/// A function of its own, so that its caller can keep the message id in registers.
#[inline(never)]
fn pass_from(known: Pool, name: Name, message: MessageId) {
    unstage_from(known, name, Some(message));
}

/// Unstages the buffer `name` and those before it. `known` is any pool of the sender's.
#[inline(never)]
fn unstage_from(known: Pool, mut name: Name, message: Option<MessageId>) {
    let pool_of = |name: Name| match name.pool() == known.0.number {
        true => Some(known),
        false => known.0.platform.pool(name.pool()),
    };
    // Each turn leaves one buffer fewer staged, so this ends whatever the links are.
    while name.0 != NO_LINK
        && let Some(row) = pool_of(name).and_then(|pool| pool.ledgers().own_row(name))
        && let link = row.link()
        && row.unstage(name, message)
    {
        name = Name(link);
    }
}
