//! The SYNs that wait for a socket.
//!
//! smoltcp refuses a SYN at once if no socket listens. So those for a listener's port are held
//! here, and each is passed on with a socket that was chosen for it.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use smoltcp::time::{Duration, Instant};

use super::packet::Flow;

/// How many SYNs can wait for one port. More are dropped, and their senders try again.
const CAPACITY: usize = 128;
/// A connection that has found no socket for this long is refused.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Syn {
    pub(super) flow: Flow,
    pub(super) deadline: Instant,
    pub(super) frame: Vec<u8>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Backlog(pub(super) VecDeque<Syn>);

impl Backlog {
    /// Keeps the SYN in `frame` unless it is a repeat, and says whether there was room.
    pub(super) fn hold(&mut self, flow: Flow, frame: &[u8], now: Instant) -> bool {
        let (queue, mut copy) = (&mut self.0, Vec::new());
        if queue.iter().any(|syn| syn.flow == flow) {
            return true;
        }
        let has_room = queue.len() < CAPACITY
            && queue.try_reserve(1).is_ok()
            && copy.try_reserve_exact(frame.len()).is_ok();
        if has_room {
            copy.extend_from_slice(frame);
            queue.push_back(Syn {
                flow,
                deadline: now + TIMEOUT,
                frame: copy,
            });
        }
        has_room
    }
}
