//! Handing a domain one end of a connection.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use uicom::platform::Role;
use uicom_plan::protocol::Budget;

use crate::memory::{Rings, Segment, other};
use crate::options::Options;
use crate::protocol::{End, Peer};

/// An end, and its rings.
pub(crate) type Grant = (End, Vec<Segment>);

/// It differs across the process, since a domain can hold connections of several brokers. Those of
/// a system file count from zero, and stay below.
pub(super) fn new_generation() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
    NEXT.fetch_add(1, Relaxed)
}

/// Line 0 is the broker's. Connections share the others, since their doorbells are only hints.
pub(super) fn line_of(id: u32) -> u8 {
    (id % 63) as u8 + 1
}

/// Describes an end that its domain holds from now on.
pub(super) fn grant(
    id: u32,
    generation: u64,
    role: Role,
    options: &Options,
    rings: &Rings,
    peer: Peer,
) -> Grant {
    if role == Role::Server {
        // A client that finds it clear does not ring. It has written its message by then, and the
        // server's first look comes after this.
        rings.header().accepted.store(1, SeqCst);
    }
    let doorbells = [options.reply_doorbell, options.doorbell];
    let end = End {
        id,
        generation,
        max_message: options.geometry.max_message(),
        depth: options.geometry.depth(),
        line: line_of(id),
        incoming: doorbells[role as usize],
        outgoing: doorbells[other(role) as usize],
        shares_core: options.same_core,
        budget: options.budget.map(|budget| Budget {
            time: budget.time,
            period: budget.period,
        }),
        peer,
    };
    (end, vec![rings.0.clone()])
}
