//! What the protection domains of the suite say to each other.

/// From the conductor to an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, uicom::Message)]
pub enum Order {
    /// Positions in [`cases::all`](crate::cases::all) and [`Setting::all`](crate::Setting::all).
    Play {
        case: usize,
        setting: usize,
        long: bool,
    },
    /// The other actor has come to the meeting too.
    GoOn,
}

/// From an actor to the conductor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, uicom::Message)]
pub enum Report {
    Meeting,
    Done,
}
