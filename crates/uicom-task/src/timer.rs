//! Getting ticks and alarms, from a timer core or the root. Ticks may also come from the core's own
//! timer.
//!
//! Ticks are needed only while tasks of one rank take turns. All else has an alarm. Asking takes
//! time, so an alarm that is too early stays set, and ticks go on for a while after the need.

use core::cell::{Cell, RefCell};
use core::time::Duration;

use uicom::{Arm, Channel, Connection, Error, Feature, Instant, Source};
use uicom_pd::internal;
use uicom_pd::internal::scheduler::{self as runtime, CoreTimer};

use crate::record::NEVER;
use crate::timer_core::{self, Order};

const SHORTEST_BY_ROOT: Duration = Duration::from_micros(500);
/// Each preemption then takes a call to the root.
const SHORTEST_WITHOUT_UINTR: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_secs(3600);
/// For how many quanta ticks go on when they are not needed.
const LINGER: u64 = 4;

pub(crate) type Core = Channel<Order, ()>;

/// Makes the rings of a connection to a timer core ticks.
pub(crate) fn connect(connection: Connection) -> Result<Core, Error> {
    let mut core = Core::new(connection);
    if core.waiting().polled {
        return Err(Error::Unsupported(Feature::Doorbell));
    }
    runtime::take_ticks_from(&core)?;
    core.arm(Arm::Always);
    Ok(core)
}

pub(crate) struct Timer {
    core: RefCell<Option<Core>>,
    /// Without a timer core, this gives the ticks in place of the root.
    own: Cell<Option<CoreTimer>>,
    quantum: Cell<u64>,
    turn: Cell<u64>,
    /// The alarm that is set. Zero has it set again.
    alarm: Cell<u64>,
    ticking: Cell<bool>,
    /// When ticks were last needed.
    contended_at: Cell<u64>,
    /// The timer core has yet to be told the latest.
    behind: Cell<bool>,
}

impl Timer {
    pub(crate) const fn new() -> Self {
        Self {
            core: RefCell::new(None),
            own: Cell::new(None),
            quantum: Cell::new(0),
            turn: Cell::new(0),
            alarm: Cell::new(NEVER),
            ticking: Cell::new(false),
            contended_at: Cell::new(0),
            behind: Cell::new(false),
        }
    }

    pub(crate) fn start(&self, quantum: Duration, core: Option<Core>) {
        let [shortest_own, longest_own] = CoreTimer::PERIODS;
        let suits_own = core.is_none() && quantum <= longest_own;
        self.own.set(suits_own.then(CoreTimer::take).flatten());
        let shortest = match (&core, internal::pd().has_uintr()) {
            _ if self.own.get().is_some() => shortest_own,
            (Some(_), _) => timer_core::SHORTEST,
            (None, true) => SHORTEST_BY_ROOT,
            (None, false) => SHORTEST_WITHOUT_UINTR,
        };
        let quantum = quantum.clamp(shortest, LONGEST).as_nanos() as u64;
        self.quantum.set(quantum);
        // Ticks keep their own time, so a whole quantum would often end just after one.
        self.turn.set(quantum / 2);
        self.core.replace(core);
        self.alarm.set(0);
        self.ticking.set(false);
        self.behind.set(false);
    }

    pub(crate) fn stop(&self) {
        if self.core.take().is_none() && self.ticking.take() {
            self.set_tick(None);
        }
    }

    fn set_tick(&self, period: Option<Duration>) {
        match self.own.get() {
            Some(own) => own.set(period),
            None => runtime::set_tick(period),
        }
    }

    pub(crate) fn quantum(&self) -> u64 {
        self.quantum.get()
    }

    /// How long a task must have run for a tick to end its turn.
    #[inline(always)]
    pub(crate) fn turn(&self) -> u64 {
        self.turn.get()
    }

    /// Makes sure of an interrupt by `alarm`, and of ticks if the thread is `contended`.
    #[inline(always)]
    pub(crate) fn want(&self, now: u64, alarm: u64, contended: bool) {
        let ticking = if contended {
            self.contended_at.set(now);
            true
        } else {
            self.ticking.get() && now - self.contended_at.get() < LINGER * self.quantum()
        };
        if alarm < self.alarm.get() || now >= self.alarm.get() {
            self.set(alarm, ticking);
        } else if ticking != self.ticking.get() {
            self.set(self.alarm.get(), ticking);
        }
    }

    #[inline(never)]
    fn set(&self, alarm: u64, ticking: bool) {
        self.alarm.set(alarm);
        let changed = self.ticking.replace(ticking) != ticking;
        let period = ticking.then(|| self.quantum());
        let mut core = self.core.borrow_mut();
        let Some(core) = &mut *core else {
            if changed {
                self.set_tick(period.map(Duration::from_nanos));
            }
            return runtime::ring_by(Instant::from_nanos(alarm));
        };
        if changed || alarm != NEVER || self.behind.get() {
            let period = period.unwrap_or(NEVER);
            self.behind
                .set(core.try_send(Order { alarm, period }).is_err());
        }
        if self.behind.get() {
            runtime::ring_by(internal::pd().now() + SHORTEST_BY_ROOT);
        }
    }

    /// The root keeps one alarm for the whole domain, and that may have been an earlier one.
    pub(crate) fn root_has_rung(&self) {
        if self.behind.get() || self.core.borrow().is_none() {
            self.alarm.set(0);
        }
    }

    /// Turns to the root if the timer core has gone.
    pub(crate) fn check_core(&self) {
        let ended = self.core.borrow().as_ref().map(|core| core.check());
        if let Some(Err(error)) = ended {
            log::warn!("tasks now use the root's timer, since the timer core has gone: {error}");
            self.start(Duration::from_nanos(self.quantum()), None);
        }
    }
}
