//! The plain values by which an end and its platform describe a connection to each other.

/// A platform's own name for a connection or a listener. Channels only hand it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link(pub u64, pub u64);

/// When one direction's doorbell rings. What the doorbell is, only the platform knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Only when the receiver has asked, because it sleeps or receives in a handler.
    #[default]
    Auto,
    /// For every message, and the receiver takes none before its line has rung.
    Always,
    /// Never: the receiver polls.
    Never,
}

/// The values of [`Parts::status`](super::Parts::status).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum Status {
    /// The peer is there, or has yet to accept.
    Open = 0,
    /// It closed its end.
    Closed = 1,
    /// It died.
    Crashed = 2,
    /// One end has cut the other off.
    Misbehaved = 3,
    /// The platform has ended the connection, since a wait on it was part of a deadlock.
    Deadlocked = 4,
}

/// Why a doorbell is rung.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ring {
    /// Nothing was sent: the peer waits for room, or for this end to close. It may not be
    /// receiving, so a doorbell that is a rendezvous must not be used.
    pub room: bool,
}
