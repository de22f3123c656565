//! What no machine could boot, though each element by itself is valid.

use std::collections::BTreeMap;
use std::ops::Range;

use uicom_plan::needs::{MAX_IMAGE, MAX_RAM, Needs};
use uicom_plan::system::{MAX_IRQ_VECTOR, Placement};

use super::reader::Reader;
use crate::diagnostic::{Checked, quoted};
use crate::element::Element;

/// The root task takes a vector for its timer, and one for its console.
const MAX_IRQS: usize = MAX_IRQ_VECTOR as usize + 1 - 2;
/// The root task sets these aside before it can enlarge its CSpace.
const MAX_FIXED_REGIONS: usize = 256;
/// The kernel is loaded at 1 MiB, and is larger than this.
const KERNEL: Range<u64> = 0x10_0000..0x12_0000;

impl<'a> Reader<'a> {
    pub(super) fn limits(&mut self, root: Element<'a>) -> Checked<()> {
        let mut irqs = self.pd_elements.iter().flat_map(|pd| pd.all("irq"));
        if let Some(extra) = irqs.nth(MAX_IRQS) {
            return Err(extra.error(format!(
                "a system may have at most {MAX_IRQS} interrupts: the root task needs the other vectors"
            )));
        }
        self.core_timers()?;
        self.region_limits(root)?;
        let needed = Needs::of(&self.system, None).least_ram();
        if needed > MAX_RAM {
            let (needed, most) = (needed.div_ceil(1 << 30), MAX_RAM >> 30);
            let message = format!(
                "the system needs {needed} GiB of memory, and the kernel can use at most {most} GiB"
            );
            return Err(root.error(message).help(
                "regions, pools and heaps count, and one connection for each client of each service",
            ));
        }
        Ok(())
    }

    /// The kernel needs a core's timer for time slices, budgets and the root task's alarm.
    fn core_timers(&self) -> Checked<()> {
        let pds = || self.system.pds.iter().zip(&self.pd_elements);
        for (pd, element) in pds().filter(|(pd, _)| pd.core_timer) {
            let grant = element.require("core_timer")?;
            let alone = "give this protection domain a core to itself, other than cpu=\"0\"";
            if pd.cpu == 0 {
                let message = "the root task keeps the system's time by the timer of core 0";
                return Err(grant.error(message).help(alone));
            }
            if let Some((_, other)) = pds().find(|(it, _)| it.cpu == pd.cpu && it.name != pd.name) {
                let message = format!("core {} is shared, so the kernel needs its timer", pd.cpu);
                let error = grant.error(message).help(alone);
                return Err(error.related(other.span(), "this runs there too"));
            }
            if pd.budget.is_some() {
                let message = "the kernel needs the core's timer to enforce a budget";
                return Err(grant
                    .error(message)
                    .help("remove either the budget or this"));
            }
        }
        Ok(())
    }

    fn region_limits(&self, root: Element<'a>) -> Checked<()> {
        let (mut fixed, mut prefills, mut prefilled) = (0, BTreeMap::new(), 0);
        for ((id, region), element) in self.system.regions().zip(root.all("memory_region")) {
            let name = quoted(&region.name);
            let size = self.regions[id.index()].prefill_size;
            if prefills.insert(region.prefill, size).is_none() {
                prefilled += size;
            }
            if prefilled > MAX_IMAGE {
                let most = MAX_IMAGE >> 20;
                return Err(element.error(format!(
                    "with that of {name}, the prefill files pass the {most} MiB that the kernel can load"
                )));
            }
            let Placement::At(start) = region.placement else {
                continue;
            };
            let (address, end) = (element.require("phys_addr")?, start + region.size);
            fixed += 1;
            if fixed > MAX_FIXED_REGIONS {
                let message = format!("at most {MAX_FIXED_REGIONS} regions may have a phys_addr");
                return Err(address.error(message));
            }
            if start < KERNEL.end && KERNEL.start < end {
                let message = format!(
                    "{name} overlaps the kernel, which is at {:#x}",
                    KERNEL.start
                );
                return Err(address.error(message));
            }
            if end > MAX_RAM && self.system.must_be_ram(id) {
                let message =
                    format!("{name} must be RAM, and the kernel uses none above {MAX_RAM:#x}");
                return Err(address
                    .error(message)
                    .help("a device's region needs cached=\"false\", and no prefill"));
            }
        }
        Ok(())
    }
}
