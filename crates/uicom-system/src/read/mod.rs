//! From an XML tree to a checked [`System`].
//!
//! The first pass reads what has a name, and the second what refers to names. Each pass reports all
//! the elements that are wrong, and the second runs only if the first found none, so that one
//! mistake gives one error.

mod channel;
mod device;
mod domains;
mod limits;
mod linux;
mod microkit;
mod pd;
mod pool;
mod reader;
mod region;
mod service;
mod supervision;
mod supervisor;

use std::path::Path;

use uicom_plan::system::PdId;

use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostics, quoted};
use crate::element::Element;
use crate::platform::Platform;
use crate::source::Source;
use reader::Reader;

#[cfg(test)]
pub(crate) use pd::LAST_CPU;

pub(super) use pd::{ADDED_ATTRIBUTES as ADDED_PD_ATTRIBUTES, free_window};
pub(super) use service::{doorbell_name, shared_size};

impl Description {
    /// Reads and checks the file at `path`. Its program images need not exist.
    pub fn load(path: &Path, platform: &Platform) -> Result<Self, Diagnostics> {
        read(Source::load(path)?, platform)
    }
}

pub(super) fn read(source: Source, platform: &Platform) -> Result<Description, Diagnostics> {
    let document = source
        .parse()
        .map_err(|error| Diagnostics::new(&source, &[error]))?;
    let root = Element::new(document.root_element());
    let config = match platform {
        Platform::Microkit(board) => {
            let (cores, for_pc) = microkit::demands(root);
            Some(board.config(cores, for_pc))
        }
        _ => None,
    };
    let mut reader = Reader::new(&source, platform, config);
    reader.system(root);
    if !reader.errors.is_empty() {
        return Err(Diagnostics::new(&source, &reader.errors));
    }
    let Reader {
        system,
        places,
        services,
        warnings,
        missing_data,
        devices,
        ..
    } = reader;
    Ok(Description {
        source,
        system,
        devices,
        microkit: config.cloned(),
        places,
        services,
        warnings,
        missing_data,
    })
}

impl<'a> Reader<'a> {
    fn system(&mut self, root: Element<'a>) {
        self.each([root], Self::declarations);
        if self.errors.is_empty() {
            self.references(root);
        }
        if self.errors.is_empty() {
            self.settle_regions();
            for (pd, element) in (0..).map(PdId).zip(self.pd_elements.clone()) {
                self.each([element], |reader, element| reader.settle_pd(pd, element));
            }
        }
        if self.errors.is_empty() {
            match self.platform {
                Platform::Uicom => self.each([root], Self::limits),
                Platform::Linux => self.for_linux(root),
                Platform::Microkit(_) => self.each([root], Self::calls_to_machines),
            }
        }
    }

    fn declarations(&mut self, root: Element<'a>) -> Checked<()> {
        if root.tag() != "system" {
            let found = quoted(root.tag());
            return Err(root.error(format!(
                "the outermost element must be <system>, not {found}"
            )));
        }
        let only_microkit = self.only_on_microkit(root, &["domains", "io_address_space"])?;
        let everywhere = [
            "protection_domain",
            "memory_region",
            "channel",
            "service",
            "pool",
            "microkit",
        ];
        root.allow(&[], &[&everywhere, only_microkit].concat())?;
        if root.all("protection_domain").next().is_none() {
            return Err(root.error("a system needs at least one protection domain"));
        }
        if let Some(config) = self.microkit {
            self.domains(root, config)?;
        }
        self.each(root.all("memory_region"), Self::region);
        self.each(root.all("protection_domain"), |reader, pd| {
            reader.pd(pd, None)
        });
        Ok(())
    }

    fn references(&mut self, root: Element<'a>) {
        for (pd, element) in (0..).map(PdId).zip(self.pd_elements.clone()) {
            self.each(element.children(), |reader, child| match child.tag() {
                "map" => reader.map(pd, child),
                "setvar" => reader.setvar_paddr(pd, child),
                "irq" => reader.irq(pd, child),
                "ioport" => reader.io_ports(pd, child),
                "cspace" => reader.cspace(pd, child),
                "virtual_machine" if let Some(config) = reader.microkit => {
                    reader.virtual_machine(pd, child, config)
                }
                _ => Ok(()),
            });
        }
        if let Some(config) = self.microkit {
            self.io_address_spaces(root, config);
        }
        self.each(root.all("channel"), Self::channel);
        self.granted_devices();
        self.each(root.all("service"), Self::service);
        self.each(root.all("pool"), Self::pool);
        self.each([root], Self::devices);
    }
}
