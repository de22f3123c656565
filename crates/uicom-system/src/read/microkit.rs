//! The elements that only Microkit has: virtual machines, `<cspace>` and I/O address spaces.
//!
//! They are checked here, and reach Microkit's tool as they were written.

use std::time::Duration;

use uicom_plan::system::{MAX_PRIORITY, PageSize, PdId};

use super::device::pci_address;
use super::reader::{IdKind, Reader};
use crate::board::{Arch, Config};
use crate::claims::{Disjoint, Unique};
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::{Attribute, Element};

/// Slot 0 of a protection domain's CSpace is Microkit's own.
const LAST_SLOT: u8 = 127;
/// What three levels of an IOMMU's tables span.
const IO_ADDRESS_END: u64 = 1 << 39;

/// The cores that a file names, and whether it is written for a PC: what chooses a kernel. A
/// mistake counts for nothing here, and is reported when its element is read.
pub(super) fn demands(root: Element<'_>) -> (u64, bool) {
    let cpus = root
        .descendants()
        .filter_map(|element| element.get("cpu")?.number().ok());
    let is_for_pc = |element: Element<'_>| match element.tag() {
        "irq" => element.get("irq").is_none(),
        tag => matches!(tag, "ioport" | "io_address_space"),
    };
    (
        cpus.max().unwrap_or(0).saturating_add(1),
        root.descendants().any(is_for_pc),
    )
}

/// The core that the attribute `cpu` names.
pub(super) fn cpu(attribute: Attribute<'_>, config: &Config) -> Checked<u8> {
    attribute.within(0..=config.cores - 1).map_err(|error| {
        match (attribute.number(), config.cores) {
            (Err(_), _) => error,
            (_, 1) => error.help(format!(
                "the configuration {} has one core; those for several start with smp-",
                config.name
            )),
            (_, cores) => error.help(format!(
                "the configuration {} has {cores} cores",
                config.name
            )),
        }
    })
}

impl<'a> Reader<'a> {
    pub(super) fn virtual_machine(
        &mut self,
        pd: PdId,
        element: Element<'a>,
        config: &Config,
    ) -> Checked<()> {
        let owner = self.pd_elements[pd.index()];
        owner.at_most_one("virtual_machine")?;
        if !config.hypervisor {
            return Err(element.error("this board's kernel is not built as a hypervisor"));
        }
        let attributes: &[_] = match config.arch {
            Arch::Aarch64 => &["name", "priority", "budget", "period"],
            _ => &["name"],
        };
        element.allow(attributes, &["vcpu", "map"])?;
        self.machine_names.declare(element.require("name")?, ())?;
        element.optional("priority", |a| a.within(0..=MAX_PRIORITY))?;
        let micros = |key| element.optional(key, |a| a.number().map(Duration::from_micros));
        let budget = micros("budget")?.unwrap_or(Duration::from_millis(1));
        if let Some(period) = micros("period")?.filter(|&period| period < budget) {
            let message = format!("period {period:?} is shorter than the budget, {budget:?}");
            return Err(element.require("period")?.error(message));
        }
        if element.all("vcpu").next().is_none() {
            return Err(element.error("a virtual machine needs a <vcpu>"));
        }
        for vcpu in element.all("vcpu") {
            vcpu.allow(&["id", "setvar_id", "cpu"], &[])?;
            vcpu.optional("cpu", |attribute| cpu(attribute, config))?;
            self.id(pd, IdKind::Child, vcpu)?;
        }
        if config.arch == Arch::X86_64 {
            element.at_most_one("vcpu")?;
            if let Some(child) = owner.all("protection_domain").next() {
                let message = "on x86-64, the owner of a virtual machine cannot have children";
                return Err(child.error(message).related(element.span(), "the machine"));
            }
        }
        let mut space = Disjoint::default();
        for map in element.all("map") {
            map.allow(&["mr", "vaddr", "perms", "cached"], &[])?;
            self.mapping(map, config.user_end, &mut space)?;
        }
        Ok(())
    }

    pub(super) fn cspace(&mut self, pd: PdId, element: Element<'a>) -> Checked<()> {
        self.pd_elements[pd.index()].at_most_one("cspace")?;
        element.allow(&[], &["cap_tcb", "cap_sc", "cap_vspace"])?;
        let mut slots = Unique::default();
        for cap in element.children() {
            cap.allow(&["slot", "pd"], &[])?;
            self.pd_names.resolve(cap.require("pd")?, "a capability")?;
            let attribute = cap.require("slot")?;
            let slot = attribute.within(1..=LAST_SLOT)?;
            slots.claim(slot, attribute.span(), format_args!("slot {slot}"))?;
        }
        Ok(())
    }

    pub(super) fn io_address_spaces(&mut self, root: Element<'a>, config: &Config) {
        let mut claimed = Unique::default();
        self.each(root.all("io_address_space"), |reader, element| {
            if !config.iommu {
                return Err(element.error("this board's kernel is built without an IOMMU"));
            }
            element.allow(&["name", "peripheral_id", "domain_id"], &["iomap"])?;
            let name = element.require("name")?;
            let (device, domain) = (
                element.require("peripheral_id")?,
                element.require("domain_id")?,
            );
            let [bus, slot, function] = pci_address(device)?;
            for (attribute, what) in [
                (name, format!("I/O address space {}", quoted(name.label()?))),
                (
                    device,
                    format!("PCI device {bus:02x}:{slot:02x}.{function}"),
                ),
                (domain, format!("domain_id {}", domain.number()?)),
            ] {
                claimed.claim(what.clone(), attribute.span(), what)?;
            }
            let mut space = Disjoint::default();
            (element.children()).try_for_each(|map| reader.io_map(map, &mut space))
        });
    }

    fn io_map(&mut self, element: Element<'a>, space: &mut Disjoint) -> Checked<()> {
        element.allow(&["mr", "iovaddr", "perms"], &[])?;
        let name = element.require("mr")?;
        let region = self.region_names.resolve(name, "an iomap")?;
        if self.system[region].page_size == PageSize::Large {
            return Err(name.error("an IOMMU cannot map a region of large pages"));
        }
        let is_valid = |text: &str| !text.is_empty() && text.chars().all(|c| "rw".contains(c));
        if let Some(perms) = element.get("perms").filter(|perms| !is_valid(perms.text())) {
            return Err(perms.error("the perms of an iomap must combine r and w"));
        }
        let address = element.require("iovaddr")?;
        let start = address.aligned(PageSize::Small.bytes())?;
        let end = start.saturating_add(self.system[region].size);
        if end > IO_ADDRESS_END {
            return Err(address.error(format!("the map ends beyond {IO_ADDRESS_END:#x}")));
        }
        let notes = &mut self.regions[region.index()];
        (notes.mapped, notes.large_maps) = (true, false);
        space.claim(start..end, address.span(), "I/O addresses")
    }

    /// While it runs its guest, an x86-64 protection domain hears only notifications.
    pub(super) fn calls_to_machines(&mut self, root: Element<'a>) -> Checked<()> {
        let channels = self.system.channels.iter().zip(root.all("channel"));
        for (channel, element) in channels.filter(|_| self.is_for_pc()) {
            for (end, callee) in element.children().zip([channel.ends[1], channel.ends[0]]) {
                let machine = self.pd_elements[callee.pd.index()]
                    .all("virtual_machine")
                    .next();
                if let Some(machine) = machine.filter(|_| end.flag("pp", false).unwrap_or(false)) {
                    let message = "on x86-64, the owner of a virtual machine cannot be called";
                    let error = Diagnostic::error(end.require("pp")?.extent(), message);
                    return Err(error.related(machine.span(), "the machine"));
                }
            }
        }
        Ok(())
    }
}
