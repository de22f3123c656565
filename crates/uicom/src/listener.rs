//! The accepting side of a service.

use core::fmt;

use crate::platform::{Link, Platform, Subject, Waiting};
use crate::{Arm, Connection, Deadline, Error, Geometry, Source, wait};

/// The right to accept a service's connections.
///
/// Most servers call [`serve`](Listener::serve). To talk to each client over a channel instead:
///
/// ```
/// fn greet(mut listener: uicom::Listener) -> Result<(), uicom::Error> {
///     loop {
///         let mut client = uicom::Channel::<u32>::new(listener.accept()?);
///         let _gone = client.try_send(42);
///     }
/// }
/// ```
pub struct Listener {
    platform: &'static dyn Platform,
    link: Link,
    geometry: Geometry,
    /// What [`Source::is_ready`] took from the platform to find out.
    next: Option<Result<Connection, Error>>,
    expiry: wait::Expiry,
}

impl Listener {
    /// For platforms: a listener whose connections come from [`Platform::accept`].
    pub fn new(platform: &'static dyn Platform, link: Link, geometry: Geometry) -> Self {
        Self {
            platform,
            link,
            geometry,
            next: None,
            expiry: wait::Expiry::new(),
        }
    }

    /// The geometry of its connections.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Takes a connection that waits, or fails with [`Error::Empty`].
    pub fn try_accept(&mut self) -> Result<Connection, Error> {
        self.is_ready();
        self.next.take().unwrap_or(Err(Error::Empty))
    }

    /// Waits for a client to connect.
    pub fn accept(&mut self) -> Result<Connection, Error> {
        self.accept_until(Deadline::Never)
    }

    /// Like [`Listener::accept`], with a deadline.
    pub fn accept_until(&mut self, deadline: impl Into<Deadline>) -> Result<Connection, Error> {
        let deadline = deadline.into();
        self.expiry.check(deadline, self.platform)?;
        wait::until_ready(self, deadline)?;
        self.try_accept()
    }

    /// Like [`Listener::accept`], as a future.
    pub async fn accept_async(&mut self) -> Result<Connection, Error> {
        crate::ready(self).await;
        self.try_accept()
    }
}

impl Source for Listener {
    fn is_ready(&mut self) -> bool {
        if self.next.is_none() {
            self.next = self.platform.accept(self.link).transpose();
        }
        self.next.is_some()
    }

    /// A new connection always comes with a doorbell.
    fn arm(&mut self, _: Arm) {}

    fn waiting(&self) -> Waiting<'_> {
        Waiting::new(self.platform, Subject::Listener(self.link))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.platform.close_listener(self.link);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}
