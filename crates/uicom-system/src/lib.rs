//! System files: Microkit's XML with uicom's additions, as `docs/system-file.md` specifies.
//!
//! This is internal to uicom. The tool reads every system through it, and so does a host test that
//! takes its grants from a system file.

pub mod board;
mod claims;
mod description;
mod diagnostic;
mod element;
pub mod elf;
pub mod export;
pub mod graph;
mod interfaces;
mod link;
mod loadable;
pub mod microkit;
mod platform;
mod read;
mod source;
#[cfg(test)]
mod tests;
mod trace;
mod xml;

pub use description::Description;
pub use diagnostic::Diagnostics;
pub use platform::Platform;
