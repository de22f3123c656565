//! What has been read so far, and the steps that several kinds of element share.

use std::collections::BTreeMap;

use uicom_plan::system::{
    Doorbell, File, FileId, FileKind, MAX_ID, MAX_NAME_LEN, PdId, RegionId, ServiceId, SetVar,
    System, Value,
};

use crate::board::{Arch, Config, MAX_ID as MICROKIT_MAX_ID};
use crate::claims::{Disjoint, Names, Unique};
use crate::description::{Devices, PdPlaces, ServicePlaces};
use crate::diagnostic::{Checked, Diagnostic, MAX_SHOWN, Span, quoted};
use crate::element::{Attribute, Element};
use crate::platform::Platform;
use crate::source::Source;

pub(super) const ON_MICROKIT: &str = "--platform microkit has this";
/// Parts of Microkit's format that need something our kernel lacks, each with its refusal.
const UNSUPPORTED: [(&str, &str); 5] = [
    (
        "virtual_machine",
        "virtual machines are not supported: the kernel is built without VT-x",
    ),
    (
        "domains",
        "scheduling domains are not supported: the kernel is built with one",
    ),
    (
        "domain_schedule",
        "scheduling domains are not supported: the kernel is built with one",
    ),
    (
        "io_address_space",
        "I/O address spaces are not supported: the kernel is built without the IOMMU",
    ),
    (
        "cspace",
        "extra capabilities (<cspace>) are not supported: only the root task holds those",
    ),
];

pub(super) struct Reader<'a> {
    pub(super) source: &'a Source,
    pub(super) platform: &'a Platform,
    /// On Microkit, the kernel that the system is for.
    pub(super) microkit: Option<&'a Config>,
    pub(super) system: System,
    pub(super) places: Vec<PdPlaces>,
    pub(super) devices: Devices,
    pub(super) services: Vec<ServicePlaces>,
    pub(super) errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) missing_data: Vec<Diagnostic>,

    pub(super) pd_names: Names<'a, PdId>,
    pub(super) region_names: Names<'a, RegionId>,
    pub(super) service_names: Names<'a, ServiceId>,
    pub(super) pool_names: Names<'a, ()>,
    pub(super) domain_names: Names<'a, ()>,
    pub(super) machine_names: Names<'a, ()>,
    /// For each of `system.pds`.
    pub(super) pd_elements: Vec<Element<'a>>,
    /// For each of `system.regions`.
    pub(super) regions: Vec<RegionNotes<'a>>,

    pub(super) ids: Unique<(PdId, IdKind, u8)>,
    pub(super) symbols: Unique<(PdId, &'a str)>,
    pub(super) interrupts: Unique<Claim>,
    pub(super) ports: Disjoint,
    pub(super) physical: Disjoint,
    pub(super) address_spaces: BTreeMap<PdId, Disjoint>,
    /// The kind of user interrupt that each protection domain is first said to receive.
    pub(super) delivery: BTreeMap<PdId, (Doorbell, Span)>,
}

/// Each protection domain has a separate set of ids of each kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IdKind {
    /// Channel ends and interrupts.
    Channel,
    IoPort,
    Child,
}

/// What the reader remembers of a region.
pub(super) struct RegionNotes<'a> {
    pub(super) element: Element<'a>,
    pub(super) prefill_size: u64,
    /// Whether every map so far is aligned for large pages.
    pub(super) large_maps: bool,
    pub(super) mapped: bool,
}

/// What only one interrupt or device may have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Vector(u8),
    /// A device, by what is asked for.
    Device(String),
    /// On Arm or RISC-V.
    Number(u64),
    Pin {
        ioapic: u8,
        pin: u8,
    },
    Message {
        function: [u8; 3],
        handle: u32,
    },
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        source: &'a Source,
        platform: &'a Platform,
        microkit: Option<&'a Config>,
    ) -> Self {
        Self {
            source,
            platform,
            microkit,
            system: System::default(),
            places: Vec::new(),
            devices: Devices::default(),
            services: Vec::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            missing_data: Vec::new(),
            pd_names: Names::new("protection domain"),
            region_names: Names::new("memory region"),
            service_names: Names::new("service"),
            pool_names: Names::new("pool"),
            domain_names: Names::new("scheduling domain"),
            machine_names: Names::new("virtual machine"),
            pd_elements: Vec::new(),
            regions: Vec::new(),
            ids: Unique::default(),
            symbols: Unique::default(),
            interrupts: Unique::default(),
            ports: Disjoint::default(),
            physical: Disjoint::default(),
            address_spaces: BTreeMap::new(),
            delivery: BTreeMap::new(),
        }
    }

    /// Reads each element, and goes on past those that are wrong.
    pub(super) fn each(
        &mut self,
        elements: impl IntoIterator<Item = Element<'a>>,
        mut read: impl FnMut(&mut Self, Element<'a>) -> Checked<()>,
    ) {
        for element in elements {
            if self.errors.len() > MAX_SHOWN {
                return;
            }
            if let Err(error) = read(self, element) {
                self.errors.push(error);
            }
        }
    }

    /// Whether the machine is an x86-64 one.
    pub(super) fn is_for_pc(&self) -> bool {
        self.microkit
            .is_none_or(|config| config.arch == Arch::X86_64)
    }

    /// On Microkit, gives `tags` as further children that `parent` may have. Elsewhere it refuses
    /// any that only Microkit has.
    pub(super) fn only_on_microkit<'t>(
        &self,
        parent: Element<'_>,
        tags: &'t [&'t str],
    ) -> Checked<&'t [&'t str]> {
        if self.microkit.is_some() {
            return Ok(tags);
        }
        for (tag, refusal) in UNSUPPORTED {
            if let Some(element) = parent.all(tag).next() {
                return Err(element.error(refusal).help(ON_MICROKIT));
            }
        }
        Ok(&[])
    }

    /// Reads the `id` of `element` as one of `pd`'s, and sets the symbol that `setvar_id` names.
    pub(super) fn id(&mut self, pd: PdId, kind: IdKind, element: Element<'a>) -> Checked<u8> {
        let attribute = element.require("id")?;
        let id = attribute.within(0..=self.microkit.map_or(MAX_ID, |_| MICROKIT_MAX_ID))?;
        let noun = match kind {
            IdKind::Channel => "channel",
            IdKind::IoPort => "I/O port",
            IdKind::Child => "child",
        };
        let what = format_args!("{noun} id {id} of {}", quoted(&self.system[pd].name));
        self.ids.claim((pd, kind, id), attribute.span(), what)?;
        self.setvar(pd, element.get("setvar_id"), Value::Constant(id.into()))?;
        Ok(id)
    }

    /// Sets the symbol that an attribute names, if the attribute is there.
    pub(super) fn setvar(
        &mut self,
        pd: PdId,
        symbol: Option<Attribute<'a>>,
        value: Value,
    ) -> Checked<()> {
        let Some(attribute) = symbol else {
            return Ok(());
        };
        let symbol = attribute.label()?;
        let what = format_args!(
            "symbol {} of {}",
            quoted(symbol),
            quoted(&self.system[pd].name)
        );
        self.symbols.claim((pd, symbol), attribute.span(), what)?;
        self.places[pd.index()].setvars.push(attribute.span());
        self.system[pd].setvars.push(SetVar {
            symbol: symbol.to_owned(),
            vaddr: 0,
            value,
        });
        Ok(())
    }

    pub(super) fn file(&mut self, path: &str, kind: FileKind) -> FileId {
        let known = self
            .system
            .files()
            .find(|(_, file)| file.kind == kind && file.path == path);
        known.map(|(id, _)| id).unwrap_or_else(|| {
            let id = FileId(next_index(&self.system.files));
            self.system.files.push(File {
                path: path.to_owned(),
                kind,
                calls: Vec::new(),
            });
            id
        })
    }
}

/// The `name` of something that programs know by its name at run time.
pub(super) fn runtime_name(element: Element<'_>) -> Checked<Attribute<'_>> {
    let name = element.require("name")?;
    if name.text().len() > MAX_NAME_LEN {
        return Err(name.error(format!("a name may have at most {MAX_NAME_LEN} bytes")));
    }
    Ok(name)
}

pub(super) fn next_index<T>(list: &[T]) -> u16 {
    u16::try_from(list.len()).expect("the number of elements is limited")
}
