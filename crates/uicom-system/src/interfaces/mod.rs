//! The checks that need to know what the programs call and serve, on any platform.

mod compare;
mod records;
#[cfg(test)]
mod tests;
mod uses;

use std::ptr;

use uicom::Geometry;
use uicom::internal::record::format::Usage;
use uicom_plan::system::{FileId, FileKind};

use self::records::Interface;
use self::uses::{Use, Verdict};
use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, quoted};

impl Description {
    /// Refuses a client and a server that disagree, and a `max_message` that is too small for them.
    /// Where the file gives none, this chooses it. `program` gives each ELF file.
    pub fn check_interfaces<'a>(
        &mut self,
        program: impl Fn(FileId) -> &'a [u8],
    ) -> Result<(), Diagnostics> {
        let read = self.system.files().map(|(id, file)| match file.kind {
            FileKind::Program => records::read(program(id)).ok_or_else(|| {
                self.image_error(id, "this program's record of its interfaces is damaged", [])
            }),
            FileKind::Data => Ok(Vec::new()),
        });
        let programs = read.collect::<Result<Vec<_>, _>>()?;
        for (file, interfaces) in self.system.files.iter_mut().zip(&programs) {
            file.calls = interfaces
                .iter()
                .flat_map(Interface::awaited_calls)
                .collect();
        }
        self.check_programs(&programs)
    }

    /// Chooses each `max_message` that the file leaves out, for a test's `program`, which plays every
    /// protection domain.
    pub fn choose_sizes_for_test(&mut self, program: &[u8]) -> Result<(), Diagnostics> {
        let programs = vec![records::read(program).unwrap_or_default(); self.system.files.len()];
        let chosen = self.choose_sizes(&programs);
        chosen.map_err(|error| Diagnostics::new(&self.source, &[error]))
    }

    fn check_programs(&mut self, programs: &[Vec<Interface>]) -> Result<(), Diagnostics> {
        let errors = match self.choose_sizes(programs) {
            Ok(()) => self.refusals(programs),
            Err(error) => vec![error],
        };
        match errors[..] {
            [] => Ok(()),
            _ => Err(Diagnostics::new(&self.source, &errors)),
        }
    }

    /// In doubt it enlarges a service, which costs only memory.
    fn choose_sizes(&mut self, programs: &[Vec<Interface>]) -> Checked<()> {
        let uses = uses::possible(&self.system, programs);
        for failing in uses::failing(&self.system, &uses) {
            if let Verdict::TooLarge(what, size) = &failing.verdict {
                let enlarged = self.enlarge(failing.grant.0, what, *size);
                // A channel still carries the values that fit.
                enlarged.or_else(|error| failing.is_of_channel().then_some(()).ok_or(error))?;
            }
        }
        // A server checks its sizes as it starts, even if no client is known to use it.
        for index in 0..self.system.services.len() {
            if uses.iter().any(|one| one.grant.0 == index) {
                continue;
            }
            let image = self.system[self.system.services[index].server].image;
            for interface in &programs[image.index()] {
                let is_served = matches!(interface.usage, Usage::Serves | Usage::Publishes);
                if is_served && !uses.iter().any(|one| ptr::eq(one.server, interface)) {
                    let (what, size) = uses::largest(interface);
                    // That it is meant for this service is a guess, and no ground for a refusal.
                    let _ = self.enlarge(index, &what, size);
                }
            }
        }
        Ok(())
    }

    /// Gives a service room for `size` bytes, unless the file has set its `max_message`.
    fn enlarge(&mut self, index: usize, what: &str, size: u64) -> Checked<()> {
        let (service, places) = (&mut self.system.services[index], &self.services[index]);
        if places.max_message.is_some() || size <= service.max_message.into() {
            return Ok(());
        }
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        let geometry = match places.has_depth {
            true => Geometry::try_new(size, service.depth as usize),
            false => Geometry::for_message(size),
        };
        let geometry = geometry.map_err(|cause| {
            let message = format!("{what} needs messages of {size} bytes, but {cause}");
            Diagnostic::error(places.element.clone(), message).help("send large data in a pool")
        })?;
        service.max_message = geometry.max_message() as u32;
        service.depth = geometry.depth() as u32;
        Ok(())
    }

    fn refusals(&self, programs: &[Vec<Interface>]) -> Vec<Diagnostic> {
        let mut uses = uses::possible(&self.system, programs);
        for one in &mut uses {
            let is_checked = self.services[one.grant.0].clients[one.grant.1].is_checked;
            // A channel still carries the values that fit.
            if !is_checked || one.is_of_channel() && matches!(one.verdict, Verdict::TooLarge(..)) {
                one.verdict = Verdict::Works;
            }
        }
        let mut reported = Vec::<&Use<'_>>::new();
        for failing in uses::failing(&self.system, &uses) {
            // A second error for one interface would be a worse guess at its service.
            let is_repeat = |other: &&Use<'_>| match (&other.verdict, &failing.verdict) {
                (Verdict::TooLarge(..), Verdict::TooLarge(..)) => {
                    other.has_client_of(failing) || other.grant.0 == failing.grant.0
                }
                _ => other.has_client_of(failing),
            };
            if !reported.iter().any(is_repeat) && failing.is_certain(&self.system, &uses) {
                reported.push(failing);
            }
        }
        reported
            .iter()
            .filter_map(|one| self.refusal(one))
            .collect()
    }

    fn refusal(&self, failing: &Use<'_>) -> Option<Diagnostic> {
        let (index, client_index) = failing.grant;
        let (service, places) = (&self.system.services[index], &self.services[index]);
        match &failing.verdict {
            Verdict::Works => None,
            Verdict::Differs(difference) => {
                let [client, server] = [service.clients[client_index].pd, service.server]
                    .map(|pd| quoted(&self.system[pd].name));
                let message = format!(
                    "{client} and {server} disagree about {}: the first has {}, and the second has {}",
                    difference.place, difference.client, difference.server
                );
                let error = Diagnostic::error(places.clients[client_index].name.clone(), message);
                Some(error.help(
                    "build both from one interface; if they are meant to differ, add \
                     check_interface=\"false\" here",
                ))
            }
            Verdict::TooLarge(what, size) => {
                let (name, max_message) = (quoted(&service.name), service.max_message);
                let message = format!(
                    "{what} needs max_message=\"{size}\", and service {name} has {max_message}"
                );
                let span = places.max_message.as_ref().unwrap_or(&places.element);
                let error = Diagnostic::error(span.clone(), message);
                Some(error.help("leave max_message out, and the build will choose it"))
            }
        }
    }
}
