//! The error of regions and I/O ports.

/// Why an access to a region or a port was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// It reaches outside what the system file grants.
    #[error("{len} bytes at {at:#x} are out of range")]
    #[non_exhaustive]
    OutOfRange {
        /// The offset or the port.
        at: usize,
        /// The size of the access.
        len: usize,
    },
    /// Its offset is no multiple of its size.
    #[error("{len} bytes at {at:#x} are misaligned")]
    #[non_exhaustive]
    Misaligned {
        /// The offset.
        at: usize,
        /// The size of the access.
        len: usize,
    },
    /// It is a write, and the mapping lacks `w`.
    #[error("the region is mapped read-only")]
    ReadOnly,
}
