//! A system, with the places in its file that later errors point to.

use std::path::PathBuf;

use uicom_plan::system::{FileId, System};

use super::diagnostic::{Diagnostic, Diagnostics, Span};
use super::source::Source;

/// A system file that has been read and found valid.
pub(crate) struct Description {
    pub(super) source: Source,
    pub(super) system: System,
    /// For each of `system.pds`.
    pub(super) places: Vec<PdPlaces>,
    pub(super) warnings: Vec<Diagnostic>,
    /// Prefill files that could not be measured. Only a build needs them.
    pub(super) missing_data: Vec<Diagnostic>,
}

/// Where the file says what it does about a protection domain, for errors that need its image.
#[derive(Default)]
pub(super) struct PdPlaces {
    pub(super) image: Span,
    /// The `path_for_symbols` of the image.
    pub(super) symbols: Option<(PathBuf, Span)>,
    /// For each of its maps.
    pub(super) maps: Vec<Span>,
    /// For each of its setvars.
    pub(super) setvars: Vec<Span>,
}

impl Description {
    /// The system, without the addresses of its setvars: [`Description::link`] finds those.
    pub(crate) fn system(&self) -> &System {
        &self.system
    }

    /// What the file asks for that will have no effect. It displays as nothing if there is none.
    pub(crate) fn warnings(&self) -> Diagnostics {
        Diagnostics::new(&self.source, &self.warnings)
    }

    pub(crate) fn has_warnings(&self) -> bool {
        !self.warnings.is_empty()
    }

    /// Where to read a [`uicom_plan::system::FileKind::Data`] file from.
    pub(crate) fn data_path(&self, file: FileId) -> PathBuf {
        self.source.beside(&self.system[file].path)
    }
}
