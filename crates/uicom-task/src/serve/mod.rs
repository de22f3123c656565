//! Running a service's requests as tasks.
//!
//! The caller accepts connections. Each gets a task, in [`connection`]; those of a client with a
//! budget get it from that client's [`warden`].

mod connection;
mod door;
mod room;
mod shared;
mod warden;

use core::fmt;
use core::time::Duration;

use uicom::internal::{Intake, Method};
use uicom::{Caller, Instant, Listener, Service};
use uicom_pd::Pd;

pub use shared::SharedService;

use crate::record::DEFAULT_PRIORITY;
use crate::{Builder, Config, Error, Overrun, Policy, Scope, current, scheduler, stacks};
use door::Door;
use warden::{Handover, Wardens};

/// How long to leave the listener alone after a failure to accept.
const RETRY_AFTER: Duration = Duration::from_millis(10);

/// Like [`Listener::serve`], but runs each request as a task and holds each client to its budget,
/// with the defaults of [`Serving`].
pub fn serve(pd: Pd, listener: Listener, service: impl SharedService) -> Result<(), Error> {
    Serving::new().serve(pd, listener, service)
}

/// How to run requests as tasks.
///
/// By default each has 16 KiB of stack and priority 128, a connection can have 16 running, and one
/// that overruns [waits](Overrun::Wait).
///
/// A new request of a client without a budget goes first, for one quantum; at most 16 pass any task
/// in each of its turns. Under [`Policy::RoundRobin`](crate::Policy::RoundRobin) the tasks that
/// take calls and send replies wait their turn too, so a call takes three rounds in place of one.
///
/// Each connection has a task, each running call a stack and twice `max_message`, and each client
/// with a budget one more task. All of that counts towards the domain's 16 MiB of stacks. A running
/// call counts among the `depth` that a server can hold for a connection. Past that, or with no
/// memory for a stack, a call fails with `OutOfResources` and does not run. `client_joined` runs
/// before a connection's first request, and `client_left` after its last has ended.
///
/// A client is not charged for time in which its request waits, for tasks that it spawns, for
/// mapping a stack, or for looking at a connection whose doorbell is `frame`.
#[derive(Clone, Copy)]
#[must_use]
pub struct Serving<P = fn(&Caller) -> Overrun> {
    limits: Limits,
    policy: P,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    stack_size: usize,
    priority: u8,
    max_requests: usize,
}

impl Serving {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            limits: Limits {
                stack_size: stacks::DEFAULT_SIZE,
                priority: DEFAULT_PRIORITY,
                max_requests: 16,
            },
            policy: |_| Overrun::Wait,
        }
    }
}

impl<P: Fn(&Caller) -> Overrun + Sync> Serving<P> {
    /// Gives each request at least this many bytes of stack.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.limits.stack_size = stack_size;
        self
    }

    /// Runs requests at this priority, or at 254 if that is lower. The server's own tasks run just above.
    pub fn priority(mut self, priority: u8) -> Self {
        self.limits.priority = priority.min(u8::MAX - 1);
        self
    }

    /// Lets a connection have this many requests running, and at least one. Any more stay in its ring.
    pub fn max_requests(mut self, max_requests: usize) -> Self {
        self.limits.max_requests = max_requests.max(1);
        self
    }

    /// Has `policy` decide each overrun, on the client's time.
    pub fn on_overrun<Q: Fn(&Caller) -> Overrun + Sync>(self, policy: Q) -> Serving<Q> {
        let limits = self.limits;
        Serving { limits, policy }
    }

    /// Serves every client that connects, for ever. It returns only if it cannot start.
    ///
    /// Outside [`run`](crate::run()) it calls that, with fixed priorities and the root's timer.
    pub fn serve<S: SharedService>(
        self,
        pd: Pd,
        listener: Listener,
        service: S,
    ) -> Result<(), Error> {
        let host = Host {
            limits: self.limits,
            policy: &self.policy,
            service: &service,
            handover: Handover::new(),
        };
        if scheduler::is_running() {
            return host.listen(listener);
        }
        let config = Config::new().policy(Policy::FixedPriority);
        crate::run(pd, config, || host.listen(listener))?
    }
}

impl Default for Serving {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> fmt::Debug for Serving<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Serving").field(&self.limits).finish()
    }
}

impl Limits {
    /// For a task that runs the service's code.
    fn for_request(self) -> Builder {
        Builder::new()
            .stack_size(self.stack_size)
            .priority(self.priority)
    }

    /// For a task that must not wait behind requests.
    fn for_server(self) -> Builder {
        let builder = self.for_request().priority(self.priority + 1);
        builder.deadline(Instant::from_nanos(0))
    }

    fn rank_as_request(self) {
        current().set_priority(self.priority);
        current().set_deadline(None);
    }

    fn rank_as_server(self) {
        current().set_priority(self.priority + 1);
        current().set_deadline(Instant::from_nanos(0));
    }
}

/// What all of a server's tasks share.
struct Host<'a, S> {
    limits: Limits,
    policy: &'a (dyn Fn(&Caller) -> Overrun + Sync),
    service: &'a S,
    handover: Handover,
}

impl<S: SharedService> Host<'_, S> {
    fn listen(&self, listener: Listener) -> Result<(), Error> {
        Method::check_all(S::Service::METHODS, listener.geometry()).map_err(uicom::Error::from)?;
        let (mut door, mut wardens) = (Door::new(listener), Wardens::new());
        crate::scope(|scope| {
            self.limits.rank_as_server();
            loop {
                if let Err(error) = self.admit(scope, &mut door, &mut wardens) {
                    log::warn!("cannot accept a connection: {error}");
                    crate::sleep(RETRY_AFTER)?;
                }
            }
        })?
    }

    fn admit<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        door: &mut Door,
        wardens: &mut Wardens,
    ) -> Result<(), Error> {
        let (connection, cost) = door.accept()?;
        let intake = Intake::new(connection, S::Service::METHODS)?;
        if let Some(budget) = intake.connection().peer().budget() {
            return self.hand_to_warden(scope, wardens, budget, intake, cost);
        }
        let builder = self.limits.for_server();
        builder.spawn_scoped(scope, || self.serve_freely(intake))?;
        Ok(())
    }
}
