//! Logging the one-way calls that a server refuses, since no caller waits to hear of them.
//!
//! A call names its method by a hash, which tells a server nothing if it lacks the method. So a
//! connection's first call of each one-way method also spells the name out, in the last words of its
//! slot, going backwards. The arguments overwrite it if they need the room.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::Method;
use super::method::{Refusal, id_named, id_of};
use crate::end::End;
use crate::ring::Body;

/// The words that a name can take, with the zero byte that ends it.
const NAME_WORDS: usize = 8;
/// How many of a client's refusals are logged, whatever they are.
const ALWAYS_LOGGED: u32 = 8;

/// By the client's id. It is static so that neither a new connection nor another service gives a
/// client more of the log.
static TALLIES: [Counts; 64] = [const { Counts::new() }; _];

/// One client's refused calls. A race between threads can only add a line.
struct Counts {
    /// A Bloom filter of the methods that have been logged. Each new one sets a bit, so there can be
    /// no more than 64.
    methods: AtomicU64,
    refused: AtomicU32,
    /// The second of the clock in which the last line was logged.
    logged_at: AtomicU32,
}

impl Counts {
    const fn new() -> Self {
        Self {
            methods: AtomicU64::new(0),
            refused: AtomicU32::new(0),
            logged_at: AtomicU32::new(0),
        }
    }

    /// Counts a refusal, and gives the count if this one is to be logged.
    fn count(&self, method: u32, second: u32) -> Option<u32> {
        let add = |count: u32| count.checked_add(1);
        let count = self.refused.fetch_update(Relaxed, Relaxed, add);
        let count = count.map_or(u32::MAX, |before| before + 1);
        let bits = 1 << (method % 64) | 1 << (method / 64 % 64);
        let is_new = self.methods.fetch_or(bits, Relaxed) & bits != bits;
        let is_due = self.logged_at.swap(second, Relaxed) != second;
        (is_new || is_due || count <= ALWAYS_LOGGED || count.is_power_of_two()).then_some(count)
    }
}

/// Spells out `name` in a free slot, before the arguments are written there.
pub(super) fn write_name(body: Body<'_>, name: &str) {
    let mut chunks = name.as_bytes().chunks(8);
    let words = body.words().iter().rev();
    for word in words.take(NAME_WORDS.min(name.len() / 8 + 1)) {
        let (mut bytes, chunk) = ([0; 8], chunks.next().unwrap_or_default());
        bytes[..chunk.len()].copy_from_slice(chunk);
        word.store(u64::from_le_bytes(bytes), Relaxed);
    }
}

/// The name that a slot spells out, if it is that of the method with this id.
fn read_name<'a>(body: Body<'_>, id: u32, room: &'a mut [[u8; 8]]) -> Option<&'a str> {
    for (word, chunk) in body.words().iter().rev().zip(&mut *room) {
        *chunk = word.load(Relaxed).to_le_bytes();
    }
    let name = room.as_flattened().split(|&byte| byte == 0).next()?;
    (str::from_utf8(name).ok()).filter(|name| id_named(name) == id)
}

/// Logs the call at the head of the ring, unless its client has had its share of the log.
#[inline(never)]
pub(super) fn log_refusal(end: &End, key: u64, refusal: Refusal, methods: &[Method]) {
    let (client, id) = (&end.common.peer, id_of(key));
    let now = end.common.platform.now().map_or(0, |now| now.as_nanos());
    let counts = &TALLIES[client.id() as usize % TALLIES.len()];
    let Some(count) = counts.count(id, (now / 1_000_000_000) as u32) else {
        return;
    };
    let log = |method: &dyn fmt::Display| {
        let cause = refusal.cause().0;
        log::warn!("refused {client}'s one-way call of {method}: {cause} ({count} so far)");
    };
    let mut room = [[0; 8]; NAME_WORDS];
    match methods.iter().find(|method| method.id() == id) {
        Some(method) => log(&method.path()),
        None => match end
            .peek()
            .and_then(|call| read_name(call.body, id, &mut room))
        {
            // The client chose these characters.
            Some(name) => log(&name.escape_debug()),
            None => log(&format_args!("the method with id {id:#010x}")),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_gets_few_lines_whatever_it_calls() {
        let (counts, mut random) = (Counts::new(), fastrand::Rng::with_seed(1));
        let lines = (0..100_000).filter_map(|_| counts.count(random.u32(..), 0));
        assert!(lines.count() <= 8 + 64 + 17);
        assert_eq!(counts.count(7, 1), Some(100_001));
        assert_eq!(counts.count(7, 1), None);
    }

    #[test]
    fn a_flood_of_one_method_does_not_hide_another() {
        let counts = Counts::new();
        (0..1000).for_each(|_| _ = counts.count(id_named("audit"), 0));
        assert_eq!(counts.count(id_named("audit"), 0), None);
        assert_eq!(counts.count(id_named("note"), 0), Some(1002));
    }
}
