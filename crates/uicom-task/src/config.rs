//! The choices that [`run`](crate::run()) takes.

use core::time::Duration;

use uicom::Connection;

/// Which ready task runs. Tasks that rank the same take turns, a quantum each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// All rank the same.
    #[default]
    RoundRobin,
    /// The one with the highest [priority](crate::Task::set_priority).
    FixedPriority,
    /// The one with the earliest [deadline](crate::Task::set_deadline). Those with none come last.
    EarliestDeadline,
}

/// Where a task can lose the thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preemption {
    /// At any instruction.
    #[default]
    Anywhere,
    /// Only at a [`safepoint`](crate::safepoint), or in a function of uicom's that may wait or that
    /// acts on another task.
    Safepoints,
}

/// How tasks are scheduled. By default: round robin, anywhere, each millisecond, by the root's timer.
///
/// ```
/// use core::time::Duration;
/// use uicom_task::{Config, Policy};
///
/// let config = Config::new().policy(Policy::FixedPriority).quantum(Duration::from_millis(2));
/// ```
#[derive(Debug)]
#[must_use]
pub struct Config {
    pub(crate) policy: Policy,
    pub(crate) preemption: Preemption,
    pub(crate) quantum: Duration,
    pub(crate) timer_core: Option<Connection>,
}

impl Config {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            policy: Policy::RoundRobin,
            preemption: Preemption::Anywhere,
            quantum: Duration::from_millis(1),
            timer_core: None,
        }
    }

    /// Chooses which ready task runs.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Chooses where a task can lose the thread.
    pub fn preemption(self, preemption: Preemption) -> Self {
        Self { preemption, ..self }
    }

    /// Chooses the time between ticks.
    ///
    /// It is lengthened to at least 10 µs with a timer core or `core_timer="true"`, 500 µs with the
    /// root's timer, and 2 ms on a machine without user interrupts. It is shortened to at most an hour.
    pub fn quantum(self, quantum: Duration) -> Self {
        Self { quantum, ..self }
    }

    /// Takes ticks and alarms from a domain that calls [`serve_ticks`](crate::serve_ticks).
    ///
    /// The root's timer stands in on a machine without user interrupts, or if that domain ends. It
    /// must be trusted: it decides when tasks are interrupted. The connection must come from
    /// [`Pd::connect`](uicom_pd::Pd::connect), and have a doorbell.
    pub fn timer_core(self, connection: Connection) -> Self {
        let timer_core = Some(connection);
        Self { timer_core, ..self }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
