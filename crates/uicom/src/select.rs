//! Waiting for any of several sources.

use crate::platform::{Subject, Waiting};
use crate::{Arm, Deadline, Error, Source, Wait, wait};

/// Waits for any of several sources, and takes them in turn so that a busy one starves none.
///
/// It says which source is ready and takes nothing from it, so follow with a `try_` operation.
///
/// ```
/// use uicom::{Channel, Error, Select};
///
/// fn either(mut left: Channel<u32>, mut right: Channel<u32>) -> Result<u32, Error> {
///     match Select::new().ready(&mut [&mut left, &mut right])? {
///         0 => left.try_recv(),
///         _ => right.try_recv(),
///     }
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Select {
    first: usize,
    wait: Wait,
}

impl Select {
    /// One that waits adaptively.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that waits as `wait` says.
    pub fn with_wait(wait: Wait) -> Self {
        Self { first: 0, wait }
    }

    /// The index of a source that is ready now.
    pub fn try_ready(&mut self, sources: &mut [&mut dyn Source]) -> Option<usize> {
        let first = self.first.min(sources.len());
        let index = (first..sources.len())
            .chain(0..first)
            .find(|&index| sources[index].is_ready())?;
        self.first = index + 1;
        Some(index)
    }

    /// Waits until a source is ready, and gives its index.
    pub fn ready(&mut self, sources: &mut [&mut dyn Source]) -> Result<usize, Error> {
        self.ready_until(sources, Deadline::Never)
    }

    /// Like [`Select::ready`], but gives [`Error::TimedOut`] once the deadline has passed, even if
    /// a source is ready: a loop with a fixed deadline ends however busy its sources are.
    ///
    /// With no sources, it gives [`Error::Empty`].
    pub fn ready_until(
        &mut self,
        sources: &mut [&mut dyn Source],
        deadline: impl Into<Deadline>,
    ) -> Result<usize, Error> {
        let platform = sources.first().ok_or(Error::Empty)?.waiting().platform;
        platform.supports(self.wait)?;
        let mut deadline = deadline.into();
        wait::unexpired(&mut deadline, platform)?;
        // Otherwise a source that needs no doorbell could hide one whose doorbell is uncollected.
        platform.collect();
        let mut any = Any {
            select: self,
            sources,
            found: None,
        };
        wait::until_ready(&mut any, deadline)?;
        any.found.ok_or(Error::Empty)
    }
}

struct Any<'a, 'b> {
    select: &'a mut Select,
    sources: &'a mut [&'b mut dyn Source],
    found: Option<usize>,
}

impl Source for Any<'_, '_> {
    fn is_ready(&mut self) -> bool {
        self.found = self.found.or_else(|| self.select.try_ready(self.sources));
        self.found.is_some()
    }

    fn arm(&mut self, arm: Arm) {
        self.sources.iter_mut().for_each(|source| source.arm(arm));
    }

    fn waiting(&self) -> Waiting<'_> {
        let mut all = self.sources[0].waiting();
        for other in self.sources[1..].iter().map(|source| source.waiting()) {
            all.spins = all.spins.max(other.spins);
            all.polled |= other.polled;
            all.monitor = None;
            all.subject = Subject::Any;
        }
        all.wait = self.select.wait;
        all
    }
}
