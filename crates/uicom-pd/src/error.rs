//! Why something that a protection domain asked for was not done.

use uicom::{CallError, SendError};

use crate::access::AccessError;
use crate::denied::Denied;

/// Why something that a protection domain asked for was not done.
///
/// The errors of channels and calls convert to it, so `main` can return it and use `?` on them all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The domain could not have something from the system.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// An operation on a channel, or a wait, failed.
    #[error(transparent)]
    Channel(#[from] uicom::Error),
    /// A call of a service's method failed.
    #[error(transparent)]
    Call(#[from] CallError),
    /// An access to a region or a port was not made.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// A PCI device could not be found or set up.
    #[error(transparent)]
    Pci(#[from] crate::pci::Error),
    /// The program's own reason.
    #[error("{0}")]
    Other(&'static str),
}

impl Error {
    /// The cause, without what it happened to. Only a denial, a channel or a call has one.
    pub fn error(&self) -> Option<uicom::Error> {
        match self {
            Self::Denied(denied) => Some(denied.error()),
            Self::Channel(error) => Some(*error),
            Self::Call(call) => Some(call.error()),
            Self::Access(_) | Self::Pci(_) | Self::Other(_) => None,
        }
    }
}

impl<T> From<SendError<T>> for Error {
    fn from(failed: SendError<T>) -> Self {
        Self::Channel(failed.error())
    }
}

impl From<&'static str> for Error {
    fn from(reason: &'static str) -> Self {
        Self::Other(reason)
    }
}
