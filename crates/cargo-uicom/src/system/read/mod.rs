//! From an XML tree to a checked [`System`].
//!
//! The first pass reads what has a name, and the second what refers to names. Each pass reports all
//! the elements that are wrong, and the second runs only if the first found none, so that one
//! mistake gives one error.

mod channel;
mod device;
mod limits;
mod pd;
mod pool;
mod reader;
mod region;
mod service;

use std::path::Path;

use uicom_plan::system::PdId;

use super::description::Description;
use super::diagnostic::{Checked, Diagnostics, quoted};
use super::element::Element;
use super::source::Source;
use crate::platform::Platform;
use reader::{Reader, refuse_unsupported};

pub(super) use pd::{ADDED_ATTRIBUTES as ADDED_PD_ATTRIBUTES, free_window};
pub(super) use service::{doorbell_name, shared_size};

impl Description {
    /// Reads and checks the file at `path`. Its program images need not exist.
    pub(crate) fn load(path: &Path, platform: &Platform) -> Result<Self, Diagnostics> {
        read(Source::load(path)?, platform)
    }
}

pub(super) fn read(source: Source, platform: &Platform) -> Result<Description, Diagnostics> {
    let document = source
        .parse()
        .map_err(|error| Diagnostics::new(&source, &[error]))?;
    let mut reader = Reader::new(&source, platform);
    reader.system(Element::new(document.root_element()));
    if !reader.errors.is_empty() {
        return Err(Diagnostics::new(&source, &reader.errors));
    }
    let Reader {
        system,
        places,
        warnings,
        missing_data,
        ..
    } = reader;
    Ok(Description {
        source,
        system,
        places,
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
        refuse_unsupported(root)?;
        root.allow(
            &[],
            &[
                "protection_domain",
                "memory_region",
                "channel",
                "service",
                "pool",
            ],
        )?;
        if root.all("protection_domain").next().is_none() {
            return Err(root.error("a system needs at least one protection domain"));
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
                _ => Ok(()),
            });
        }
        self.each(root.all("channel"), Self::channel);
        self.each(root.all("service"), Self::service);
        self.each(root.all("pool"), Self::pool);
    }
}
