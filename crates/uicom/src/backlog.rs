//! What a supervisor can tell of one direction of a connection, from its shared memory alone.

use crate::Geometry;
use crate::geometry::Role;
use crate::ring::{Kind, published};
use crate::wake;

/// The slots that one end has filled and the other has not handed back.
///
/// Either end can write anything there, so this is what they claim, and is fit only for reports
/// and for decisions about that connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// How many hold messages whose sender expects no answer, and so takes them for delivered.
    pub posted: usize,
    /// How many hold calls.
    pub calls: usize,
    /// The last one that was handed back, if it was posted. The receiver may still be working on it.
    pub last_taken: Option<Posted>,
    /// The sequence number of that one.
    pub taken: u32,
    /// The sequence number of the last one that was filled.
    pub sent: u32,
    /// Whether the receiver asks to be notified of every message, as a preemptive handler does.
    pub has_handler: bool,
}

/// Something that is sent with no answer expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    /// One or more messages of a channel.
    Message,
    /// A call of a one-way method.
    OneWayCall,
}

impl Backlog {
    /// Reads what `sender` has sent. `word` gives the word of the shared memory at an index.
    pub fn read(geometry: Geometry, sender: Role, word: impl Fn(usize) -> u64) -> Self {
        let header = |slot| word(geometry.ring(sender) + slot * geometry.slot_words());
        let kinds_from =
            |first| published(first, geometry.depth() as u32, header).map(|(_, kind)| kind);
        let posted = |kind| match kind {
            Kind::MESSAGE | Kind::BATCH => Some(Posted::Message),
            Kind::ONE_WAY => Some(Posted::OneWayCall),
            _ => None,
        };
        let taken = word(Geometry::count_line(sender.other())) as u32;
        let mut backlog = Self {
            last_taken: kinds_from(taken).next().and_then(posted),
            taken,
            sent: taken,
            has_handler: wake::wants_every_arrival(word(Geometry::wake_line(sender.other()))),
            ..Self::default()
        };
        for kind in kinds_from(taken.wrapping_add(1)) {
            backlog.sent = backlog.sent.wrapping_add(1);
            backlog.posted += usize::from(posted(kind).is_some());
            backlog.calls += usize::from(matches!(kind, Kind::CALL | Kind::QUESTION));
        }
        backlog
    }
}
