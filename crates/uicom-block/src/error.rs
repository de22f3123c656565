//! Why a client or a server failed.

use crate::partition::PartitionError;
use crate::protocol::Failure;

/// Why a client or a server failed. The errors of a `Pd` convert to it, so `main` can return it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request was refused, or the disk failed.
    #[error(transparent)]
    Request(#[from] Failure),
    /// The server cannot give a client the partition that it is meant to have.
    #[error("cannot give {client:?} its partition: {cause}")]
    #[non_exhaustive]
    Partition {
        /// The client's name.
        client: &'static str,
        /// What is wrong.
        cause: PartitionError,
    },
    /// Something that the system was asked for failed, such as a grant or a call.
    #[error(transparent)]
    System(#[from] uicom_pd::Error),
}

macro_rules! from_system {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Error {
            fn from(error: $ty) -> Self {
                Self::System(error.into())
            }
        }
    )*};
}
from_system!(
    &'static str,
    uicom::CallError,
    uicom::Error,
    uicom_pd::AccessError,
    uicom_pd::Denied
);
