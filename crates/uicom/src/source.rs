//! Things to wait for, and things that do their own work when it comes.

use crate::platform::Waiting;
use crate::{Arm, Deadline, Error, wait};

/// Something that becomes ready: a channel, a listener, a server, an interrupt.
///
/// [`Select`](crate::Select) waits for any of several, and [`ready`](crate::ready) makes a future of one.
pub trait Source {
    /// Whether there is work, or an error to report. It may say yes in vain, but not for ever.
    fn is_ready(&mut self) -> bool;

    /// Asks for a doorbell when it becomes ready. What came before may get none, so look again.
    fn arm(&mut self, arm: Arm);

    /// How to wait for it.
    fn waiting(&self) -> Waiting<'_>;
}

/// A [`Source`] that does its own work: a [`Server`](crate::Server), or a channel with a closure.
///
/// Run it in a loop with [`Handler::run`], or have the runtime run it preemptively. For an event
/// loop of your own, arm it with [`Arm::Always`] and poll it once; then, on each doorbell, poll it
/// for as long as it says [`Progress::More`].
pub trait Handler: Source {
    /// Handles at most `budget` messages, and never waits.
    fn poll(&mut self, budget: u32) -> Progress;

    /// A shortcut for a runtime that knows which line of [`Bells`](crate::platform::Bells) has just
    /// rung, while the handler is armed with [`Arm::Always`]. If it says true, that doorbell needs
    /// no [`Handler::poll`].
    #[inline]
    fn poll_line(&mut self, line: u8) -> bool {
        let _ = line;
        false
    }

    /// Handles work until it is [`Progress::Done`].
    fn run(&mut self) -> Result<(), Error> {
        run(self, Deadline::Never)
    }

    /// Like [`Handler::run`], but gives up with [`Error::TimedOut`], however busy it is.
    fn run_until(&mut self, deadline: impl Into<Deadline>) -> Result<(), Error>
    where
        Self: Sized,
    {
        run(self, deadline.into())
    }
}

/// What [`Handler::poll`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// There was nothing to do.
    Idle,
    /// It did all that there was.
    Worked,
    /// Work may remain, and no doorbell will say so.
    More,
    /// There will never be more, since its peer is gone.
    Done,
}

/// How many messages a loop handles between looks at the clock.
pub(crate) const BUDGET: u32 = 64;

fn run<H: Handler + ?Sized>(handler: &mut H, mut deadline: Deadline) -> Result<(), Error> {
    let platform = handler.waiting().platform;
    wait::unexpired(&mut deadline, platform)?;
    let mut waiter = wait::begin(&handler.waiting(), deadline)?;
    loop {
        match handler.poll(BUDGET) {
            Progress::Idle if waiter.spin() => {}
            Progress::Idle => waiter.rest(handler)?,
            Progress::Worked | Progress::More => {
                wait::unexpired(&mut deadline, platform)?;
                let waiting = handler.waiting();
                waiter.restart(waiting.wait.first_burst(waiting.spins));
            }
            Progress::Done => return Ok(()),
        }
    }
}

impl<S: Source + ?Sized> Source for &mut S {
    #[inline]
    fn is_ready(&mut self) -> bool {
        S::is_ready(self)
    }

    #[inline]
    fn arm(&mut self, arm: Arm) {
        S::arm(self, arm);
    }

    #[inline]
    fn waiting(&self) -> Waiting<'_> {
        S::waiting(self)
    }
}

impl<H: Handler + ?Sized> Handler for &mut H {
    #[inline]
    fn poll(&mut self, budget: u32) -> Progress {
        H::poll(self, budget)
    }

    #[inline]
    fn poll_line(&mut self, line: u8) -> bool {
        H::poll_line(self, line)
    }
}
