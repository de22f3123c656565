//! The error of everything that a domain asks of the system.

use core::fmt;

use uicom_plan::boot::MAX_NAME_LEN;

use crate::sys::{Backend, Cause, Domain};

/// The domain could not have something from the system. The message names both.
///
/// Its [cause](Denied::error) is [`NotPermitted`](uicom::Error::NotPermitted) if the system file
/// does not grant it. It can also be a quota, or a peer that has gone.
#[derive(Clone, PartialEq, Eq)]
pub struct Denied {
    pd: &'static str,
    action: &'static str,
    object: Object,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    None,
    Id(usize),
    Name(heapless::String<MAX_NAME_LEN>),
}

impl From<usize> for Object {
    fn from(id: usize) -> Self {
        Self::Id(id)
    }
}

impl From<&str> for Object {
    fn from(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(MAX_NAME_LEN)];
        Self::Name(name.try_into().unwrap_or_default())
    }
}

impl Denied {
    /// For `map_err`. `action` follows "cannot", and comes before the object.
    pub(crate) fn of<C: Into<Cause>>(
        domain: Domain,
        action: &'static str,
        object: impl Into<Object>,
    ) -> impl FnOnce(C) -> Self {
        move |cause| Self::new(domain, action, object.into(), cause.into())
    }

    #[cold]
    fn new(domain: Domain, action: &'static str, object: Object, cause: Cause) -> Self {
        Self {
            pd: domain.name(),
            action,
            object,
            cause,
        }
    }

    /// The cause.
    pub fn error(&self) -> uicom::Error {
        self.cause.error()
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} cannot {}", self.pd, self.action)?;
        match &self.object {
            Object::None => {}
            Object::Id(id) => write!(f, " {id}")?,
            Object::Name(name) => write!(f, " {name:?}")?,
        }
        let error = self.error();
        match self.cause {
            Cause::Error(uicom::Error::NotPermitted) => {
                write!(f, ": the system file does not permit it")
            }
            Cause::Quota => write!(
                f,
                ": {error}: drop a connection, or raise `connections` or `max_connections`"
            ),
            Cause::Absent => write!(f, ": this machine has none"),
            Cause::Listening => write!(f, ": it has a listener already"),
            Cause::NotOnLinux(uicom::Feature::Supervisor) => {
                write!(
                    f,
                    ": on Linux that takes `cargo uicom run`, not a test's threads"
                )
            }
            Cause::NotOnLinux(feature) => write!(f, ": {feature} is not available on Linux"),
            Cause::Error(_) => write!(f, ": {error}"),
        }
    }
}

impl fmt::Debug for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Denied({self})")
    }
}

impl core::error::Error for Denied {}

impl From<Denied> for uicom::Error {
    fn from(denied: Denied) -> Self {
        denied.error()
    }
}
