//! Spans and marks of your own, for `cargo uicom run --trace`.
//!
//! ```
//! fn checksum(block: &[u8]) -> u8 {
//!     let _span = uicom::trace::span("checksum");
//!     uicom::trace::mark("bytes", block.len() as u64);
//!     block.iter().fold(0, |sum, byte| sum ^ byte)
//! }
//! # assert_eq!(checksum(&[1, 2]), 3);
//! ```
//!
//! They appear among the calls, on the track of the code that made them. Handlers, tasks and
//! futures may all use them. In a build without `--trace` they compile to nothing.
//!
//! A record holds only the address of a name, and the tool reads the text from the program's file.
//! So a name that was made at run time appears as `?`.

pub(crate) mod events;
pub(crate) mod ring;

use events::Open;

/// Begins a span, which ends when the result is dropped.
#[inline(always)]
pub fn span(name: &'static str) -> Span {
    Span {
        _open: events::span(name),
    }
}

/// Records an instant, with a number that the trace shows beside it.
#[inline(always)]
pub fn mark(name: &'static str, value: u64) {
    events::mark(name, value);
}

/// A [`span`] that has begun. Dropping it ends the span.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span {
    _open: Open,
}
