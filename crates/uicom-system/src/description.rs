//! A system, with the places in its file that later errors point to.

use std::path::PathBuf;

use uicom_plan::microkit::{Console, Timer};
use uicom_plan::system::{FileId, System};

use crate::board::Config;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, Span};
use crate::element::Element;
use crate::source::Source;

/// A system file that has been read and found valid.
pub struct Description {
    pub(crate) source: Source,
    pub(crate) system: System,
    /// On Microkit, the kernel that the system is for.
    pub(crate) microkit: Option<Config>,
    pub(crate) devices: Devices,
    /// For each of `system.pds`.
    pub(crate) places: Vec<PdPlaces>,
    /// For each of `system.services`.
    pub(crate) services: Vec<ServicePlaces>,
    pub(crate) warnings: Vec<Diagnostic>,
    /// Prefill files that could not be measured. Only a build needs them.
    pub(crate) missing_data: Vec<Diagnostic>,
}

/// What the file gives Microkit's supervisor instead of the board's own.
#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) timer: Option<Timer>,
    pub(crate) console: Option<Console>,
}

/// Where the file says what it does about a protection domain, for errors that need its image.
#[derive(Default)]
pub(crate) struct PdPlaces {
    pub(crate) image: Span,
    /// The `path_for_symbols` of the image.
    pub(crate) symbols: Option<(PathBuf, Span)>,
    /// For each of its maps.
    pub(crate) maps: Vec<Span>,
    /// For each of its setvars.
    pub(crate) setvars: Vec<Span>,
}

/// The same for a service, with what the file leaves to the build.
pub(crate) struct ServicePlaces {
    pub(crate) element: Span,
    pub(crate) max_message: Option<Span>,
    pub(crate) has_depth: bool,
    /// For each of its clients.
    pub(crate) clients: Vec<ClientPlaces>,
}

pub(crate) struct ClientPlaces {
    pub(crate) name: Span,
    /// Its `check_interface`.
    pub(crate) is_checked: bool,
}

impl Description {
    /// The system, without the addresses of its setvars: [`Description::link`] finds those.
    pub fn system(&self) -> &System {
        &self.system
    }

    /// What the file asks for that will have no effect. It displays as nothing if there is none.
    pub fn warnings(&self) -> Diagnostics {
        Diagnostics::new(&self.source, &self.warnings)
    }

    /// On Microkit, the kernel that the system is for.
    pub fn microkit(&self) -> Option<&Config> {
        self.microkit.as_ref()
    }

    /// Whether [`Description::warnings`] has any.
    pub fn has_warnings(&self) -> bool {
        !self.warnings.is_empty()
    }

    /// Gives `work` the file's outermost element, and lays its error out.
    pub(crate) fn with_root<T>(
        &self,
        work: impl FnOnce(Element<'_>) -> Checked<T>,
    ) -> Result<T, Diagnostics> {
        let document = self.source.parse();
        let result = document.and_then(|document| work(Element::new(document.root_element())));
        result.map_err(|error| Diagnostics::new(&self.source, &[error]))
    }

    /// Where to read a [`uicom_plan::system::FileKind::Data`] file from.
    pub fn data_path(&self, file: FileId) -> PathBuf {
        self.source.beside(&self.system[file].path)
    }
}
