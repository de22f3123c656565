//! System files: Microkit's XML with uicom's additions, as `docs/system-file.md` specifies.

mod claims;
mod description;
mod diagnostic;
mod element;
pub(crate) mod export;
pub(crate) mod graph;
mod link;
mod read;
mod source;
#[cfg(test)]
mod tests;
mod xml;

pub(crate) use description::Description;
pub(crate) use diagnostic::Diagnostics;
