//! A checked system description, as the tool hands it to the root task.
//!
//! Every default is filled in and every name is resolved to an index, so the root task has nothing
//! to look up or validate. `docs/system-file.md` describes the file that this comes from.

use alloc::{string::String, vec::Vec};
use core::ops::{Index, IndexMut};
use core::time::Duration;

use serde::{Deserialize, Serialize};
use uicom::platform::PoolParts;

pub use crate::boot::{MAX_CONNECTIONS, MAX_NAME_LEN};
pub use crate::device::Device;
pub use crate::protocol::{Budget, Doorbell};

/// The most protection domains in a system, children included.
pub const MAX_PDS: usize = 63;
/// The highest id of a channel end, interrupt, I/O port range or child.
pub const MAX_ID: u8 = 62;
/// The highest priority of a protection domain. The one above is the root task's.
pub const MAX_PRIORITY: u8 = 254;
/// The highest interrupt vector that a file can name. The kernel adds its own offset.
pub const MAX_IRQ_VECTOR: u8 = 107;
/// The end of the addresses that can be mapped.
pub const USER_TOP: u64 = 0x7fff_ffff_f000;
/// The size and alignment of the window at [`ProtectionDomain::runtime_vaddr`]: 512 GiB.
pub const RUNTIME_WINDOW: u64 = 1 << 39;

/// Changes whenever a type in this module does: the encoding does not describe itself.
const FORMAT_VERSION: u32 = 2;

/// A whole system.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct System {
    /// In the order of the file, so a parent comes before its children.
    pub pds: Vec<ProtectionDomain>,
    /// Memory that protection domains can map.
    pub regions: Vec<Region>,
    /// Microkit channels.
    pub channels: Vec<Channel>,
    /// Services, each with the clients that may connect to it.
    pub services: Vec<Service>,
    /// Pools of buffers, each with its members.
    pub pools: Vec<Pool>,
    /// What the boot image must carry, each file once however often it is used.
    pub files: Vec<File>,
    /// Where the root task writes. The tool chooses it, not the file.
    pub console: SerialPort,
    /// Whether each line of the log starts with its time. The tool chooses that too.
    pub timestamps: bool,
    /// A hash of all the programs, which ties a log to their symbols. The tool sets it in an image.
    pub build: Option<u64>,
}

/// A 16550 UART in I/O space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SerialPort {
    /// The first of its eight ports.
    pub base: u16,
    /// Its pin on I/O APIC 0, if that is known. A protection domain may have claimed it.
    pub pin: Option<u8>,
}

impl SerialPort {
    /// The port whose registers start at `base`, with the pin that a PC gives it.
    pub const fn at(base: u16) -> Self {
        let pin = match base {
            0x3f8 | 0x3e8 => Some(4),
            0x2f8 | 0x2e8 => Some(3),
            _ => None,
        };
        Self { base, pin }
    }
}

/// COM1.
impl Default for SerialPort {
    fn default() -> Self {
        Self::at(0x3f8)
    }
}

macro_rules! index_type {
    ($id:ident, $field:ident, $item:ident) => {
        #[doc = concat!("An index into [`System::", stringify!($field), "`].")]
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $id(pub u16);

        impl $id {
            /// The position in the list.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for System {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for System {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }

        impl System {
            #[doc = concat!("Each of [`System::", stringify!($field), "`] with its id.")]
            pub fn $field(&self) -> impl Iterator<Item = ($id, &$item)> {
                (0..).map($id).zip(&self.$field)
            }
        }
    };
}

index_type!(PdId, pds, ProtectionDomain);
index_type!(RegionId, regions, Region);
index_type!(ServiceId, services, Service);
index_type!(FileId, files, File);

/// A file that the description names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// The path as written, such as `kv-server.elf`.
    pub path: String,
    /// What it is for.
    pub kind: FileKind,
    /// The key and the `Service::method` of each method whose result the program may wait for.
    pub calls: Vec<(u64, String)>,
}

/// What a [`File`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    /// The ELF image of a protection domain.
    Program,
    /// The first contents of a region.
    Data,
}

/// A program, with its own address space and capabilities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtectionDomain {
    /// Unique in the system; no control characters.
    pub name: String,
    /// The program.
    pub image: FileId,
    /// At most [`MAX_PRIORITY`].
    pub priority: u8,
    /// The core that it runs on, which the machine may turn out not to have.
    pub cpu: u8,
    /// Whether it may have that core's timer. If so it is alone there, and has no budget.
    pub core_timer: bool,
    /// Whether it may use the FPU and SSE.
    pub fpu: bool,
    /// In bytes, a multiple of 4 KiB.
    pub stack_size: u64,
    /// In bytes, a multiple of 4 KiB; 0 for no heap.
    pub heap_size: u64,
    /// The most connections that it may hold at once, as client and server together.
    pub max_connections: u16,
    /// Present in a child.
    pub parent: Option<Parent>,
    /// The limit on its processor time, if it has one.
    pub budget: Option<DomainBudget>,
    /// What happens when it ends.
    pub supervision: Supervision,
    /// Whether it may reboot the machine, and power it off.
    pub power: bool,
    /// Whether it reads the serial port. At most one does.
    pub serial_input: bool,
    /// No two overlap.
    pub maps: Vec<Map>,
    /// The start of [`RUNTIME_WINDOW`] bytes that neither the image nor a map touches, for the
    /// root task to put stacks, the heap and connections in.
    pub runtime_vaddr: u64,
    /// Words of the image to overwrite before each start.
    pub setvars: Vec<SetVar>,
    /// Their ids are distinct from each other and from those of its channel ends.
    pub irqs: Vec<Irq>,
    /// No two overlap, in the whole system.
    pub io_ports: Vec<IoPorts>,
    /// The channel ids of their interrupts are distinct from all its others.
    pub devices: Vec<Device>,
}

impl ProtectionDomain {
    /// Whether its policy or its parent may start it a second time.
    pub fn can_restart(&self) -> bool {
        let policies = [self.supervision.on_exit, self.supervision.on_fault];
        self.parent.is_some() || policies.contains(&Policy::Restart)
    }

    /// Whether it has something that only a program on `uicom-pd` can take part in.
    pub fn needs_runtime(&self) -> bool {
        self.supervision.watchdog.is_some() || self.power || self.serial_input
    }
}

/// The time that a protection domain's threads may run for, together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DomainBudget {
    /// The most in any window of one period. Not zero, and shorter than the period.
    pub time: Duration,
    /// At least 100 µs.
    pub period: Duration,
    /// Whether running out is a fault. Otherwise the domain waits for a refill.
    pub faults: bool,
}

/// A child's link to the protection domain that handles its faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    /// The parent.
    pub pd: PdId,
    /// What the parent calls this child.
    pub id: u8,
}

/// What the root task does when a protection domain ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supervision {
    /// After `main` returns `Ok`. By default, [`Policy::StayDown`].
    pub on_exit: Policy,
    /// After a fault, a panic or an error from `main`. By default [`Policy::FailRun`], and for a
    /// child [`Policy::StayDown`], which leaves the decision to its parent.
    pub on_fault: Policy,
    /// In place of a restart beyond the limit. Never [`Policy::Restart`].
    pub on_restart_limit: Policy,
    /// The most restarts; `None` for no limit.
    pub restart_limit: Option<u32>,
    /// For how long a restart counts towards the limit; `None` for ever.
    pub restart_window: Option<Duration>,
    /// The pause before a first restart.
    pub restart_backoff: Duration,
    /// The pause doubles with each restart, up to this.
    pub restart_backoff_max: Duration,
    /// How long it may show no sign of life before that is a fault.
    pub watchdog: Option<Duration>,
}

/// A response to the end of a protection domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// End the whole system: with success after an exit, with failure after a fault.
    StopSystem,
    /// Reclaim what it held, and go on without it.
    StayDown,
    /// The system goes on without it, and the run fails when it ends.
    FailRun,
    /// Reclaim what it held, and start it afresh.
    Restart,
    /// End the whole system, and boot the machine again.
    Reboot,
}

impl Policy {
    /// Whether it ends the whole system.
    pub fn ends_run(self) -> bool {
        matches!(self, Self::StopSystem | Self::Reboot)
    }
}

/// Memory, or a device's registers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Unique in the system.
    pub name: String,
    /// In bytes: a multiple of the page size, and not 0.
    pub size: u64,
    /// The size of its frames. Its physical address and every mapping are aligned to this.
    pub page_size: PageSize,
    /// Where it lies in physical memory.
    pub placement: Placement,
    /// A file, no larger than the region, that it starts with. The rest is zero.
    pub prefill: Option<FileId>,
}

/// The size of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PageSize {
    /// 4 KiB.
    Small,
    /// 2 MiB.
    Large,
}

impl PageSize {
    /// The largest that is no more than `len` bytes, or else the smallest.
    pub const fn at_most(len: u64) -> Self {
        match len < Self::Large.bytes() {
            true => Self::Small,
            false => Self::Large,
        }
    }

    /// The size in bytes.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::Small => 0x1000,
            Self::Large => 0x20_0000,
        }
    }
}

/// Where a [`Region`] lies in physical memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// In any frames.
    Anywhere,
    /// In consecutive frames, since a [`Value::PhysAddr`] names it.
    Contiguous,
    /// At this physical address, in RAM or a device. No two such regions overlap.
    At(u64),
}

/// A region in an address space. Every mapping is readable: x86 has no other kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    /// The region, which is mapped whole.
    pub region: RegionId,
    /// Where it starts. It ends at or below [`USER_TOP`].
    pub vaddr: u64,
    /// Whether it can be written.
    pub write: bool,
    /// Whether it can be executed.
    pub execute: bool,
    /// Whether accesses go through the cache.
    pub cached: bool,
}

/// A 64-bit word of a program that the system file sets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetVar {
    /// The symbol's name.
    pub symbol: String,
    /// The symbol's address, in a loaded segment. It is 0 until the tool has seen the image.
    pub vaddr: u64,
    /// What to write there.
    pub value: Value,
}

/// The value of a [`SetVar`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// An address, size or id that the file settles.
    Constant(u64),
    /// The physical address of a region, which is never [`Placement::Anywhere`].
    PhysAddr(RegionId),
}

/// A device interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Irq {
    /// The channel on which it arrives.
    pub id: u8,
    /// Unique in the system, and at most [`MAX_IRQ_VECTOR`].
    pub vector: u8,
    /// Where it comes from.
    pub source: IrqSource,
}

/// Where an [`Irq`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IrqSource {
    /// A pin of an I/O APIC.
    IoApic {
        /// Which I/O APIC.
        ioapic: u8,
        /// Which of its pins.
        pin: u8,
        /// Level-triggered, not edge-triggered.
        level: bool,
        /// Active when low, not when high.
        active_low: bool,
    },
    /// A message from a PCI function.
    Msi {
        /// The PCI bus.
        bus: u8,
        /// The device on that bus, below 32.
        device: u8,
        /// The function of that device, below 8.
        function: u8,
        /// The handle that the driver programs into the device.
        handle: u32,
    },
    /// A line of the interrupt controller of Arm or RISC-V, where the vector means nothing.
    Line {
        /// Its number.
        number: u64,
    },
}

/// A range of I/O ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IoPorts {
    /// What the protection domain calls the range. These ids are not channel ids.
    pub id: u8,
    /// The lowest port.
    pub first: u16,
    /// The highest port.
    pub last: u16,
}

/// A Microkit channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    /// Its two ends.
    pub ends: [ChannelEnd; 2],
}

/// One end of a [`Channel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelEnd {
    /// Who holds it.
    pub pd: PdId,
    /// What the holder calls the channel.
    pub id: u8,
    /// Whether the holder may notify the other end.
    pub notify: bool,
    /// Whether the holder may make protected calls to the other end, whose priority is then higher.
    pub pp: bool,
}

/// Something that clients connect to by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// Unique in the system; no control characters.
    pub name: String,
    /// Who accepts its connections.
    pub server: PdId,
    /// The largest message, in bytes.
    pub max_message: u32,
    /// How many messages each ring holds: a power of two.
    pub depth: u32,
    /// Who may connect. No protection domain is listed twice, and the server is not listed.
    pub clients: Vec<Client>,
}

/// The right to connect to a [`Service`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// Who may connect.
    pub pd: PdId,
    /// How the client tells the server of a message.
    pub doorbell: Doorbell,
    /// How the server tells the client of a message.
    pub reply_doorbell: Doorbell,
    /// The most connections that it may hold to this service at once; at least 1.
    pub connections: u16,
    /// A bound on the server's time that its requests may use.
    pub budget: Option<Budget>,
}

/// Buffers that its members hand to each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    /// Unique in the system; no control characters.
    pub name: String,
    /// In bytes; not 0.
    pub buffer_size: u32,
    /// Whether its frames are consecutive, so that a device can be given its buffers.
    pub contiguous: bool,
    /// No protection domain is listed twice, and some have credits.
    pub members: Vec<PoolMember>,
}

impl Pool {
    /// It has one for each credit.
    pub fn buffers(&self) -> usize {
        let credits = self.members.iter().map(|member| member.credits as usize);
        credits.sum()
    }

    /// The bytes of the frames that hold the buffers. Consecutive frames are all of one size.
    pub fn data_len(&self) -> u64 {
        let len = PoolParts::data_size(self.buffers(), self.buffer_size as usize) as u64;
        let size = match self.contiguous {
            true => PageSize::at_most(len),
            false => PageSize::Small,
        };
        len.next_multiple_of(size.bytes())
    }
}

/// The right to map a [`Pool`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolMember {
    /// Who has it.
    pub pd: PdId,
    /// How many buffers it can have allocated at a time.
    pub credits: u32,
    /// How many of other members' buffers it can be given at a time.
    pub max_borrowed: Option<u32>,
}

/// Why bytes are not a [`System`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The tool and the root task come from different versions of uicom.
    #[error("the system description has format {0}, and this root task reads {FORMAT_VERSION}")]
    Version(u32),
    /// The bytes are damaged.
    #[error("the system description is damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

impl System {
    /// The form that goes into a boot image.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(&(FORMAT_VERSION, self)).expect("every field has a known length")
    }

    /// Reads what [`System::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        match postcard::take_from_bytes(bytes)? {
            (FORMAT_VERSION, rest) => Ok(postcard::from_bytes(rest)?),
            (other, _) => Err(DecodeError::Version(other)),
        }
    }

    /// The number of cores that the system needs.
    pub fn cores(&self) -> usize {
        let needed = self.pds.iter().map(|pd| usize::from(pd.cpu) + 1);
        needed.max().unwrap_or(1)
    }

    /// The ids of the connections of `pd` are below this. For each service of which it is a client,
    /// it may hold one that is over besides its `max_connections`.
    pub fn connection_ids(&self, pd: PdId) -> u16 {
        let clients = self.services.iter().flat_map(|service| &service.clients);
        let spare = clients.filter(|client| client.pd == pd).count();
        (usize::from(self[pd].max_connections) + spare).min(MAX_CONNECTIONS.into()) as u16
    }

    /// Whether any protection domain has a `<device>`.
    pub fn has_devices(&self) -> bool {
        self.pds.iter().any(|pd| !pd.devices.is_empty())
    }

    /// Whether an `<irq>` has this pin of the first I/O APIC.
    pub fn names_pin(&self, wanted: u8) -> bool {
        let mut irqs = self.pds.iter().flat_map(|pd| &pd.irqs);
        irqs.any(
            |irq| matches!(irq.source, IrqSource::IoApic { ioapic: 0, pin, .. } if pin == wanted),
        )
    }

    /// Whether `region` is written as only memory can be: prefilled, or through the cache.
    pub fn must_be_ram(&self, region: RegionId) -> bool {
        let mut maps = self.pds.iter().flat_map(|pd| &pd.maps);
        self[region].prefill.is_some()
            || maps.any(|map| map.region == region && map.write && map.cached)
    }

    /// Whether a policy or a protection domain may reboot the machine, or power it off.
    pub fn controls_power(&self) -> bool {
        self.pds.iter().any(|pd| {
            let it = &pd.supervision;
            pd.power || [it.on_exit, it.on_fault, it.on_restart_limit].contains(&Policy::Reboot)
        })
    }

    /// The protection domain that has `serial_input`.
    pub fn serial_reader(&self) -> Option<PdId> {
        self.pds()
            .find_map(|(id, pd)| pd.serial_input.then_some(id))
    }

    /// Whether any channel lets its other end make protected calls to `pd`.
    pub fn receives_calls(&self, pd: PdId) -> bool {
        self.channels_of(pd).any(|(_, other)| other.pp)
    }

    /// Whether another domain, of the priority of `pd` or a lower one, runs on its core.
    pub fn shares_cpu(&self, pd: PdId) -> bool {
        let own = &self[pd];
        (self.pds()).any(|(id, it)| id != pd && it.cpu == own.cpu && it.priority <= own.priority)
    }

    /// The ids of the channels and interrupts of `pd`, as a mask.
    pub fn ids_of(&self, pd: PdId) -> u64 {
        let channels = self.channels_of(pd).map(|(own, _)| own.id);
        let ids = channels.chain(self[pd].irqs.iter().map(|irq| irq.id));
        let ids = ids.chain(self[pd].devices.iter().map(|device| device.channel));
        ids.fold(0, |ids, id| ids | 1 << id)
    }

    /// Whether a region's `phys_addr` makes it cover this physical address.
    pub fn has_region_at(&self, address: u64) -> bool {
        self.regions.iter().any(|region| match region.placement {
            Placement::At(start) => (start..start + region.size).contains(&address),
            _ => false,
        })
    }

    /// The channels of `pd`, each as its own end and the other.
    pub fn channels_of(&self, pd: PdId) -> impl Iterator<Item = (ChannelEnd, ChannelEnd)> {
        self.channels
            .iter()
            .flat_map(|&Channel { ends: [a, b] }| [(a, b), (b, a)])
            .filter(move |(own, _)| own.pd == pd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_refused_by_number() {
        let mut bytes = System::default().to_bytes();
        assert_eq!(System::from_bytes(&bytes), Ok(System::default()));
        bytes[0] = 99;
        assert_eq!(System::from_bytes(&bytes), Err(DecodeError::Version(99)));
    }
}
