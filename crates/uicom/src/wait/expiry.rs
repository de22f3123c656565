//! Finding out that a deadline has passed.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::platform::Platform;
use crate::{Deadline, Error, Feature, Instant};

/// The time that `deadline` stands for now, if it is one and there is a clock to tell.
#[inline(always)]
pub(crate) fn due(deadline: Deadline, platform: &dyn Platform) -> Option<Instant> {
    match deadline {
        Deadline::Never => None,
        Deadline::At(end) => Some(end),
        Deadline::After(duration) => platform.now().map(|now| now + duration),
    }
}

/// Turns a deadline into a time, the same on every later call, and fails once that has passed.
#[inline]
pub(crate) fn unexpired(
    deadline: &mut Deadline,
    platform: &dyn Platform,
) -> Result<Option<Instant>, Error> {
    let now = || platform.now().ok_or(Error::Unsupported(Feature::Clock));
    let (now, end) = match *deadline {
        Deadline::Never => return Ok(None),
        Deadline::At(end) => (now()?, end),
        Deadline::After(duration) => now().map(|now| (now, now + duration))?,
    };
    *deadline = Deadline::At(end);
    if now < end {
        Ok(Some(end))
    } else {
        Err(Error::TimedOut)
    }
}

/// Ends a loop of operations that share a deadline and never have to wait.
///
/// An operation takes what is there without reading the clock, so a peer that is always ready would
/// keep such a loop going. A deadline that is used only once is never refused here.
#[derive(Debug, Default)]
pub struct Expiry {
    operations: AtomicU32,
    /// A digest of the deadline that the clock last showed to have passed, or zero.
    passed: AtomicU32,
}

impl Expiry {
    /// How many operations pass between readings of the clock. It is prime, so that a loop with
    /// several deadlines has each of them read in turn.
    const STRIDE: u32 = 61;

    /// One that has seen no operation.
    pub const fn new() -> Self {
        Self {
            operations: AtomicU32::new(0),
            passed: AtomicU32::new(0),
        }
    }

    /// Call it as an operation begins. It fails at least once in 64 uses of a time that has passed.
    #[inline(always)]
    pub fn check(&self, deadline: Deadline, platform: &dyn Platform) -> Result<(), Error> {
        match deadline {
            Deadline::At(end) => self.check_time(end, platform),
            Deadline::Never | Deadline::After(_) => Ok(()),
        }
    }

    /// Threads that share one may lose each other's counts, which only puts the failure off.
    #[inline]
    fn check_time(&self, end: Instant, platform: &dyn Platform) -> Result<(), Error> {
        let digest = (end.as_nanos() as u32).max(1);
        let operations = self.operations.load(Relaxed) + 1;
        let reused = self.passed.load(Relaxed) == digest;
        if operations < Self::STRIDE && !reused {
            self.operations.store(operations, Relaxed);
            return Ok(());
        }
        let passed = platform.now().is_some_and(|now| now >= end);
        self.operations.store(0, Relaxed);
        self.passed
            .store(if passed && !reused { digest } else { 0 }, Relaxed);
        match passed && reused {
            true => Err(Error::TimedOut),
            false => Ok(()),
        }
    }
}
