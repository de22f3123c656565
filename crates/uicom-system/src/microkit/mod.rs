//! What Microkit's tool is given for a system: its file, with a supervisor and the memory of every
//! connection added, and the files that that names.

mod devices;
mod document;
pub(crate) mod spelling;
mod writer;

use uicom_plan::System;
use uicom_plan::microkit::{Holder, Layout, Program, SUPERVISOR, TICKER, Timer};
use uicom_plan::system::{FileId, MAX_PDS, PdId, Placement, Policy, ProtectionDomain};

use crate::board::{Arch, Config};
use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, quoted};
use crate::element::Element;
use document::Document;
pub use document::SUPERVISOR_FILE;

/// The input of Microkit's tool.
#[derive(Debug)]
pub struct Generated {
    /// A plain Microkit system file.
    pub text: String,
    /// The files that it names, besides [`SUPERVISOR_FILE`].
    pub files: Vec<(String, Vec<u8>)>,
    /// Whether it has a supervisor. A system of prebuilt programs alone needs none.
    pub is_supervised: bool,
    /// The bytes of its regions that the machine's memory must hold.
    pub memory: u64,
    /// What will not work as the user may expect.
    pub warnings: Diagnostics,
}

impl Description {
    /// Generates the input of Microkit's tool. `system` is what [`Description::link`] gave, and
    /// `file` gives the contents of each of its files.
    ///
    /// # Panics
    ///
    /// If the file was not read for Microkit.
    pub fn generate<'a>(
        &self,
        system: &System,
        file: impl Fn(FileId) -> &'a [u8],
    ) -> Result<Generated, Diagnostics> {
        self.with_root(|root| {
            let read = |(element, (pd, spec)): (Element<'_>, (PdId, &ProtectionDomain))| {
                Program::read(file(spec.image), element.flag("passive", false)?).map_err(|error| {
                    Diagnostic::error(self.places[pd.index()].image.clone(), error.to_string())
                })
            };
            let programs = root.pds().zip(system.pds()).map(read);
            let programs = programs.collect::<Checked<Vec<_>>>()?;
            let mut warnings = Vec::new();
            let layout = self.lay_out(root, system, &programs, &mut warnings)?;
            let own = system.regions.iter();
            let own = own.filter(|region| !matches!(region.placement, Placement::At(_)));
            let added = layout.iter().flat_map(|layout| &layout.regions);
            let document = Document::new(self, system, root, layout.as_ref(), &file);
            let (text, files) = document.write()?;
            Ok(Generated {
                text,
                files,
                is_supervised: layout.is_some(),
                memory: (own.map(|it| it.size).chain(added.map(|it| it.size))).sum(),
                warnings: Diagnostics::new(&self.source, &warnings),
            })
        })
    }

    /// Refuses as much of what [`Description::generate`] would as can be known without programs,
    /// and gives its warnings.
    ///
    /// # Panics
    ///
    /// If the file was not read for Microkit.
    pub fn check_layout(&self) -> Result<Diagnostics, Diagnostics> {
        self.with_root(|root| {
            let mut programs = Vec::new();
            for (element, is_uicom) in root.pds().zip(must_use_uicom(&self.system)) {
                let program = programs.push_mut(Program::default());
                (program.is_uicom, program.passive) = (is_uicom, element.flag("passive", false)?);
            }
            let mut warnings = Vec::new();
            self.lay_out(root, &self.system, &programs, &mut warnings)?;
            Ok(Diagnostics::new(&self.source, &warnings))
        })
    }

    fn lay_out(
        &self,
        root: Element<'_>,
        system: &System,
        programs: &[Program],
        warnings: &mut Vec<Diagnostic>,
    ) -> Checked<Option<Layout>> {
        let config = self.microkit.as_ref().expect("it was read for Microkit");
        refuse_what_microkit_lacks(root, config)?;
        for (element, _) in root.pds().zip(programs).filter(|(_, it)| it.is_uicom) {
            if !element.flag("fpu", true)? {
                let message = "fpu=\"false\" makes a use of the FPU a fault, and a Rust program \
                               that this tool builds may use it anywhere";
                warnings.push(element.require("fpu")?.warning(message));
            }
        }
        let target = devices::target(root, system, config, &self.devices)?;
        let layout = Layout::new(system, programs, target).map_err(|error| {
            let pd = error.pd.and_then(|pd| root.pds().nth(pd.index()));
            pd.unwrap_or(root).error(error.message)
        });
        let is_needed = programs.iter().any(|program| program.is_uicom)
            || must_use_uicom(system).contains(&true);
        if !is_needed {
            return Ok(None);
        }
        let layout = layout?;
        warnings.extend(devices::warning(root, config, target));
        check_room(root, &layout)?;
        Ok(Some(layout))
    }
}

/// For each protection domain, whether the file asks something of it that only `uicom-pd` can do.
fn must_use_uicom(system: &System) -> Vec<bool> {
    let mut must = Vec::from_iter(system.pds.iter().map(|pd| {
        let policies = [pd.supervision.on_exit, pd.supervision.on_fault];
        pd.heap_size > 0
            || pd.needs_runtime()
            || !pd.devices.is_empty()
            || policies.contains(&Policy::Restart)
    }));
    let servers = system.services.iter().map(|service| service.server);
    let clients = system.services.iter().flat_map(|it| &it.clients);
    let members = system.pools.iter().flat_map(|pool| &pool.members);
    let users = clients.map(|it| it.pd).chain(members.map(|it| it.pd));
    for pd in servers.chain(users) {
        must[pd.index()] = true;
    }
    // A parent comes before its children.
    for (index, pd) in system.pds.iter().enumerate().rev() {
        if let Some(parent) = pd.parent {
            must[parent.pd.index()] |= must[index];
        }
    }
    must
}

fn refuse_what_microkit_lacks(root: Element<'_>, config: &Config) -> Checked<()> {
    for element in root.descendants() {
        if let Some(overrun) = element.get("on_overrun").filter(|it| it.text() == "fault") {
            return Err(overrun
                .error("on Microkit, running out of budget cannot be a fault")
                .help("without this attribute, the protection domain waits for its next period"));
        }
        let contiguous = element.get("contiguous").filter(|it| it.text() == "true");
        if let Some(contiguous) = contiguous
            && config.arch == Arch::X86_64
            && element.get("phys_addr").is_none()
        {
            let message = "on x86-64, Microkit cannot choose consecutive frames";
            return Err(Diagnostic::error(contiguous.extent(), message)
                .help("use a <memory_region> that has a phys_addr"));
        }
    }
    Ok(())
}

/// Whether the file leaves the names and the places that the additions need.
fn check_room(root: Element<'_>, layout: &Layout) -> Checked<()> {
    let mut added = vec![Holder::Supervisor];
    added.extend((layout.plan.target.timer == Timer::Ticker).then_some(Holder::Ticker));
    let most = MAX_PDS - added.len();
    if let Some(extra) = root.pds().nth(most) {
        return Err(extra.error(format!(
            "on this board, a system may have at most {most} protection domains of its own"
        )));
    }
    for element in root.descendants() {
        let is_taken = |name: &str| match element.tag() {
            "protection_domain" => [SUPERVISOR, TICKER].contains(&name),
            "memory_region" => layout.regions.iter().any(|region| region.name == name),
            _ => false,
        };
        let name = element.get("name");
        if let Some(name) = name.filter(|it| it.text().starts_with("uicom-") && is_taken(it.text()))
        {
            let message = format!(
                "on Microkit, the tool needs the name {}",
                quoted(name.text())
            );
            return Err(name.error(message));
        }
    }
    Ok(())
}
