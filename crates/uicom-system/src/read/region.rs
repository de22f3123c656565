//! `<memory_region>`, and the `<map>` and `<setvar>` elements that name one.

use std::fs;

use uicom_plan::system::{
    FileKind, Map, PageSize, PdId, Placement, Region, RegionId, USER_TOP, Value,
};

use super::reader::{ON_MICROKIT, Reader, RegionNotes, next_index};
use crate::claims::Disjoint;
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::{Attribute, Element};

/// x86-64 has at most 52 bits of physical address.
const PHYSICAL_TOP: u64 = 1 << 52;
/// The parts of the kernel's boot information that Microkit can fill a region with.
const BOOT_INFO: [&str; 6] = [
    "fdt",
    "x86_acpi_rsdp",
    "x86_framebuffer",
    "x86_mbmmap",
    "x86_tsc_freq",
    "x86_vbe",
];
/// Microkit's, on which the end of a protection domain's addresses depends.
const MICROKIT_STACK_SIZE: u64 = 0x2000;

impl<'a> Reader<'a> {
    pub(super) fn region(&mut self, element: Element<'a>) -> Checked<()> {
        if let Some(attribute) = element
            .get("prefill_bootinfo")
            .filter(|_| self.microkit.is_none())
        {
            let refusal =
                "prefill_bootinfo is not supported: only the root task sees the boot information";
            return Err(Diagnostic::error(attribute.extent(), refusal).help(ON_MICROKIT));
        }
        element.allow_and_tolerate(
            &[
                "name",
                "size",
                "page_size",
                "phys_addr",
                "prefill_path",
                "contiguous",
            ],
            &["prefill_bootinfo"],
            &[],
        )?;
        let id = RegionId(next_index(&self.system.regions));
        let name = self.region_names.declare(element.require("name")?, id)?;
        let page_size = element
            .optional("page_size", page_size)?
            .unwrap_or(PageSize::Small);
        let page = page_size.bytes();

        let prefill = element.get("prefill_path");
        let prefill_size = prefill
            .map(|path| self.measure(path))
            .transpose()?
            .unwrap_or(0);
        let boot_info = element.get("prefill_bootinfo");
        element.choice("prefill_bootinfo", &BOOT_INFO.map(|word| (word, ())), ())?;
        if let (Some(path), Some(boot_info)) = (prefill, boot_info) {
            let error = Diagnostic::error(boot_info.extent(), "a region has only one prefill");
            return Err(error.related(path.extent(), "the other"));
        }
        let size = match (prefill.or(boot_info), element.get("size")) {
            (Some(_), None) => prefill_size.max(1).next_multiple_of(page),
            _ => size(element.require("size")?, page, prefill_size)?,
        };
        let contiguous = element.flag("contiguous", false)?;
        let placement = match element.get("phys_addr") {
            Some(attribute) => {
                let start = attribute.aligned(page)?;
                if start.saturating_add(size) > PHYSICAL_TOP {
                    let message =
                        format!("the region ends beyond physical address {PHYSICAL_TOP:#x}");
                    return Err(attribute.error(message));
                }
                self.physical
                    .claim(start..start + size, attribute.span(), "physical addresses")?;
                Placement::At(start)
            }
            None if contiguous => Placement::Contiguous,
            None => Placement::Anywhere,
        };
        let prefill = prefill.map(|path| self.file(path.text(), FileKind::Data));
        self.system.regions.push(Region {
            name,
            size,
            page_size,
            placement,
            prefill,
        });
        self.regions.push(RegionNotes {
            element,
            prefill_size,
            large_maps: true,
            mapped: false,
        });
        Ok(())
    }

    /// The size of a prefill file, or 0 if it is not there yet: it may be built later, as images are.
    fn measure(&mut self, attribute: Attribute<'a>) -> Checked<u64> {
        let path = quoted(attribute.label()?);
        match fs::metadata(self.source.beside(attribute.text())) {
            Ok(file) if !file.is_file() => Err(attribute.error(format!("{path} is not a file"))),
            Ok(file) if file.len() == 0 => Err(attribute.error(format!("{path} is empty"))),
            Ok(file) => Ok(file.len()),
            Err(error) => {
                let error = attribute
                    .error(format!("cannot read {path}: {error}"))
                    .help("a prefill path starts from the folder of the system file");
                self.warnings.push(error.clone().into_warning());
                self.missing_data.push(error);
                Ok(0)
            }
        }
    }

    pub(super) fn map(&mut self, pd: PdId, element: Element<'a>) -> Checked<()> {
        element.allow(
            &[
                "mr",
                "vaddr",
                "perms",
                "cached",
                "setvar_vaddr",
                "setvar_size",
                "setvar_prefill_size",
            ],
            &[],
        )?;
        let end = self.microkit.map_or(USER_TOP, |config| {
            let is_given = self.pd_elements[pd.index()].get("stack_size").is_some();
            config.map_end(if is_given {
                self.system[pd].stack_size
            } else {
                MICROKIT_STACK_SIZE
            })
        });
        let mut space = self.address_spaces.remove(&pd).unwrap_or_default();
        let map = self.mapping(element, end, &mut space);
        self.address_spaces.insert(pd, space);
        let map @ Map { region, vaddr, .. } = map?;
        self.system[pd].maps.push(map);
        self.places[pd.index()]
            .maps
            .push(element.require("vaddr")?.span());

        let Region { size, prefill, .. } = self.system[region];
        let notes = &self.regions[region.index()];
        let prefill_size = Value::Constant(notes.prefill_size);
        if let (Some(symbol), None) = (element.get("setvar_prefill_size"), prefill) {
            let message = "setvar_prefill_size needs a region that has a prefill_path";
            let error = Diagnostic::error(symbol.extent(), message);
            return Err(error.related(notes.element.span(), "the region"));
        }
        self.setvar(pd, element.get("setvar_vaddr"), Value::Constant(vaddr))?;
        self.setvar(pd, element.get("setvar_size"), Value::Constant(size))?;
        self.setvar(pd, element.get("setvar_prefill_size"), prefill_size)
    }

    /// Reads a `<map>` into `space`, whose addresses stop at `end`.
    pub(super) fn mapping(
        &mut self,
        element: Element<'a>,
        end: u64,
        space: &mut Disjoint,
    ) -> Checked<Map> {
        let region = self.region_names.resolve(element.require("mr")?, "a map")?;
        let Region {
            size, page_size, ..
        } = self.system[region];
        let address = element.require("vaddr")?;
        let vaddr = address.aligned(page_size.bytes())?;
        if vaddr.saturating_add(size) > end {
            let message = format!("the map ends beyond the last user address, {end:#x}");
            return Err(address.error(message));
        }
        space.claim(vaddr..vaddr + size, address.span(), "virtual addresses")?;
        let perms = element.optional("perms", perms)?.unwrap_or("rw");
        let notes = &mut self.regions[region.index()];
        notes.mapped = true;
        notes.large_maps &= vaddr.is_multiple_of(PageSize::Large.bytes());
        Ok(Map {
            region,
            vaddr,
            write: perms.contains('w'),
            execute: perms.contains('x'),
            cached: element.flag("cached", true)?,
        })
    }

    pub(super) fn setvar_paddr(&mut self, pd: PdId, element: Element<'a>) -> Checked<()> {
        element.allow(&["symbol", "region_paddr"], &[])?;
        let name = element.require("region_paddr")?;
        let region = self.region_names.resolve(name, "a setvar")?;
        if self.system[region].placement == Placement::Anywhere && !self.is_for_pc() {
            // Microkit's tool knows such a board's memory, and chooses an address.
            self.system[region].placement = Placement::Contiguous;
        }
        if self.system[region].placement == Placement::Anywhere {
            return Err(name
                .error(format!(
                    "memory region {} has no physical address",
                    quoted(name.text())
                ))
                .related(self.regions[region.index()].element.span(), "the region")
                .help(match self.microkit {
                    Some(_) => "give it a phys_addr: on x86-64, Microkit cannot choose one",
                    None => {
                        "give it a phys_addr, or contiguous=\"true\" to have one chosen at boot"
                    }
                }));
        }
        self.setvar(
            pd,
            Some(element.require("symbol")?),
            Value::PhysAddr(region),
        )
    }

    /// Gives large pages to the regions that can take them and name no page size.
    pub(super) fn settle_regions(&mut self) {
        let large = PageSize::Large.bytes();
        for (region, notes) in self.system.regions.iter_mut().zip(&self.regions) {
            let aligned = region.size.is_multiple_of(large)
                && notes.large_maps
                && !matches!(region.placement, Placement::At(start) if !start.is_multiple_of(large));
            if aligned && notes.element.get("page_size").is_none() {
                region.page_size = PageSize::Large;
            }
            if !notes.mapped {
                let message = format!("nothing maps memory region {}", quoted(&region.name));
                self.warnings
                    .push(Diagnostic::warning(notes.element.span(), message));
            }
        }
    }
}

fn page_size(attribute: Attribute<'_>) -> Checked<PageSize> {
    let bytes = attribute.number()?;
    let known = [PageSize::Small, PageSize::Large]
        .into_iter()
        .find(|size| size.bytes() == bytes);
    known.ok_or_else(|| {
        attribute.error(format!(
            "page_size must be 0x1000 or 0x200_000, not {bytes:#x}"
        ))
    })
}

fn size(attribute: Attribute<'_>, page: u64, prefill_size: u64) -> Checked<u64> {
    match attribute.aligned(page)? {
        0 => Err(attribute.error("size cannot be 0")),
        size if size > USER_TOP => Err(attribute.error("size is larger than an address space")),
        size if size < prefill_size => Err(attribute.error(format!(
            "size {size:#x} is smaller than the prefill file, {prefill_size:#x}"
        ))),
        size => Ok(size),
    }
}

fn perms(attribute: Attribute<'_>) -> Checked<&str> {
    let perms = attribute.text();
    if perms.is_empty() || !perms.chars().all(|c| "rwx".contains(c)) {
        let message = format!(
            "perms must combine r, w and x, and cannot be {}",
            quoted(perms)
        );
        Err(attribute.error(message))
    } else if perms.chars().all(|c| c == 'w') {
        Err(attribute
            .error("a map cannot be write-only")
            .help("did you mean \"rw\"?"))
    } else {
        Ok(perms)
    }
}
