//! How much memory a system needs.
//!
//! The tool prints this and sizes an emulator by it. The root task sizes its heap and its CSpace by
//! it, so that they last as long as memory does, and sets aside each client's first connection.

use alloc::collections::BTreeSet;
use alloc::vec;
use core::ops::Range;

use uicom::Geometry;
use uicom::platform::PoolParts;

use crate::boot::{PAGE_SIZE, THREADS};
use crate::cost::Cost;
use crate::image::Contents;
use crate::system::{PageSize, PdId, Placement, Pool, RegionId, Service, System};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LARGE: u64 = PageSize::Large.bytes();

/// The kernel can use no RAM above this address.
pub const MAX_RAM: u64 = 510 * GIB;
/// The most bytes of programs and prefill files. The first CNode has a capability for each page.
pub const MAX_IMAGE: u64 = 224 * MIB;
/// The slots of each CNode in the root's CSpace. The kernel makes the first.
pub const CNODE_SLOTS: u64 = 1 << 16;
/// The least stack of a handler and of the second thread, which run the runtime's code too.
pub const MIN_HANDLER_STACK: u64 = 32 << 10;

const SLOT_SIZE: u64 = 32;
/// The first megabyte, the kernel, the root task's program and first CNode, and a BIOS's tables.
const BEFORE_THE_ROOT: u64 = 8 * MIB;
/// The timer thread and the root's other objects. The slots and heap also serve what no system file
/// describes: task stacks, and connections that were closed before they were accepted.
const ROOT: Cost = Cost::new(MIB / 4, 16 << 10, MIB);
/// A domain's threads, Endpoints, Notifications, boot record, log and table of user interrupts.
const DOMAIN: Cost = Cost::new(52 << 10, 128, 16 << 10);
/// Cutting out and mapping a device's registers, whose size only the machine knows. Any that are
/// larger than usual draw on [`ROOT`].
const DEVICE: Cost = Cost::new(64 << 10, 1024, 64 << 10);
/// Where a PC has devices instead of RAM. The rest of its RAM comes after.
const HOLE: Range<u64> = 3 * GIB..4 * GIB;

/// What one connection can cost, however scattered free memory is.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionCost {
    /// What lasts until both ends are closed.
    pub shared: Cost,
    /// Each of the two ends.
    pub end: Cost,
    /// The addresses that each end takes.
    span: u64,
}

impl ConnectionCost {
    /// That of a connection to `service`.
    pub fn of(service: &Service) -> Self {
        let geometry = Geometry::new(service.max_message as usize, service.depth as usize);
        let (shared, private) = (geometry.shared_size(), geometry.private_size());
        let (shared, private) = (shared as u64, private as u64);
        let doorbell = Cost::new(0, 2, 0);
        Self {
            shared: Cost::scattered_frames(shared) + Cost::heap(128),
            end: Cost::scattered_frames(private)
                + Cost::mapping(0)
                + Cost::mapping(shared.div_ceil(PAGE_SIZE))
                + doorbell
                + Cost::heap(448),
            span: span(shared) + span(private),
        }
    }

    fn whole(self) -> Cost {
        self.shared + self.end * 2
    }
}

/// What a system costs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// What first connections need between them, besides each one's [`ConnectionCost`]: above all
    /// paging structures, which one connection makes and the next few use.
    pub margin: Cost,
    /// All that is made or set aside at boot, the margin included.
    boot: Cost,
    /// Every other connection that the system file allows.
    further: Cost,
    /// The bytes of the boot image.
    pub image: u64,
    /// The end of the last region that must be RAM at a fixed address.
    fixed_end: u64,
    /// The bytes that must be consecutive, with the room to align them.
    contiguous: u64,
}

/// The sizes of the root task's own tables.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    /// How many CNodes to add to the first.
    pub cnodes: u64,
    /// In bytes.
    pub heap: u64,
    /// The part of the heap that is never promised, so that any list can double.
    pub headroom: u64,
}

impl Tables {
    fn for_cost(cost: Cost) -> Self {
        let slots = cost.slots.div_ceil(CNODE_SLOTS).saturating_mul(CNODE_SLOTS);
        let headroom = slots.saturating_mul(16).saturating_add(MIB);
        let free_list = slots.saturating_mul(4);
        let heap = cost.heap.saturating_add(headroom).saturating_add(free_list);
        Self {
            cnodes: slots / CNODE_SLOTS - 1,
            heap: heap.div_ceil(LARGE).saturating_mul(LARGE),
            headroom,
        }
    }

    fn bytes(self) -> u64 {
        (self.cnodes.saturating_mul(CNODE_SLOTS * SLOT_SIZE)).saturating_add(self.heap)
    }
}

impl Needs {
    /// Those of `system`, with the contents of its files, or else without its programs.
    pub fn of(system: &System, files: Option<&[Contents<'_>]>) -> Self {
        let image = files.unwrap_or_default().iter().map(|file| match file {
            Contents::Program { segments, .. } => segments.iter().map(|s| s.data.len()).sum(),
            Contents::Data(bytes) => bytes.len(),
        });
        let image = image.sum::<usize>() as u64 + crate::image::spare_len(system);
        let mut needs = Self {
            // The kernel gives the root a capability for each page of the image.
            boot: ROOT + Cost::new(image / 512, image / PAGE_SIZE, 0),
            margin: Cost::SPLIT * 64 + Cost::heap(64 << 10),
            image,
            ..Self::default()
        };
        for (id, _) in system.regions() {
            needs.add_region(system, id);
        }
        for pool in &system.pools {
            needs.add_pool(pool);
        }
        for (id, pd) in system.pds() {
            needs.add_domain(system, id, files.map(|files| &files[pd.image.index()]));
        }
        needs.add_connections(system);
        needs.boot += needs.margin;
        needs
    }

    fn add_region(&mut self, system: &System, id: RegionId) {
        let region = &system[id];
        let mut cost = Cost::frames(region.size, region.page_size);
        match region.placement {
            Placement::Anywhere => {}
            Placement::Contiguous => cost += self.place_contiguous(region.size),
            Placement::At(start) => {
                // Each of its two edges can split a block at every size.
                cost += Cost::SPLIT * 128;
                let end = start + region.size;
                if end > HOLE.start && start < HOLE.end {
                    cost.memory = 0;
                } else if system.must_be_ram(id) {
                    self.fixed_end = self.fixed_end.max(end);
                } else if start >= HOLE.end {
                    cost.memory = 0;
                }
            }
        }
        self.boot += cost;
    }

    /// Gives the cost of cutting out the range.
    fn place_contiguous(&mut self, len: u64) -> Cost {
        self.contiguous += len.next_multiple_of(contiguous_alignment(len));
        Cost::SPLIT * (2 * u64::from((len / PAGE_SIZE).ilog2()))
    }

    fn add_pool(&mut self, pool: &Pool) {
        let (len, members) = (pool.data_len(), pool.members.len() as u64);
        if pool.contiguous {
            let cost = self.place_contiguous(len);
            self.boot += cost;
        }
        let ledger = PoolParts::ledger_size(pool.buffers(), pool.members.len()) as u64;
        let shared = |len: u64, mappings| {
            let mapping = Cost::mapping(len / LARGE + (len % LARGE).div_ceil(PAGE_SIZE));
            Cost::fewest_frames(len) + mapping * mappings + paging(span(len) * mappings)
        };
        // The root maps the ledgers too.
        self.boot +=
            shared(len, members) + (shared(ledger, members + 1) + own(PAGE_SIZE)) * members;
    }

    fn add_domain(&mut self, system: &System, id: PdId, program: Option<&Contents<'_>>) {
        let pd = &system[id];
        let handler_stack = pd.stack_size.max(MIN_HANDLER_STACK);
        let ids = u64::from(system.connection_ids(id));
        let cspace = (2 * ids + 256).next_power_of_two() * SLOT_SIZE;
        self.boot += DOMAIN
            + Cost::object(cspace)
            + Cost::heap(8 * ids)
            + own(pd.stack_size)
            + own(handler_stack) * THREADS as u64
            + own(pd.heap_size)
            + Cost::paging_structure() * 4
            + Cost::new(0, 1, 16) * (pd.irqs.len() + pd.setvars.len()) as u64
            + DEVICE * pd.devices.len() as u64;

        // Neighbours share the paging structures at their edges.
        let mut edges = BTreeSet::new();
        let mut mapped = |start: u64, len: u64, size: PageSize| {
            let levels = [39, 30, 21].into_iter();
            let levels = levels.filter(|&bits| 1 << bits > size.bytes());
            let structures = levels.map(|bits| {
                let is_new = [start, start + len].map(|at| edges.insert((bits, at >> bits)));
                (len >> bits) + u64::from(is_new[0]) + u64::from(is_new[1])
            });
            Cost::paging_structure() * structures.sum() + Cost::mapping(len.div_ceil(size.bytes()))
        };
        for map in &pd.maps {
            let region = &system[map.region];
            self.boot += mapped(map.vaddr, region.size, region.page_size);
        }
        if let Some(Contents::Program { segments, .. }) = program {
            for segment in segments {
                let len = segment.size + PAGE_SIZE;
                self.boot += Cost::frames(len, PageSize::Small);
                self.boot += mapped(segment.vaddr, len, PageSize::Small);
            }
        }
    }

    fn add_connections(&mut self, system: &System) {
        // The addresses that each domain's first connections take.
        let mut spans = vec![0; system.pds.len()];
        let waiting = Cost::heap(384);
        for service in &system.services {
            let cost = ConnectionCost::of(service);
            for client in &service.clients {
                let ends = [client.pd, service.server];
                ends.iter().for_each(|pd| spans[pd.index()] += cost.span);
                self.boot += cost.whole() + Cost::heap(256);
                self.margin += waiting;
                // One that is over does not count, so there can be this many besides the first.
                let limits = ends.map(|pd| system[pd].max_connections);
                let further = limits.into_iter().fold(client.connections, u16::min);
                let further = u64::from(further);
                self.further +=
                    (cost.whole() + waiting) * further + paging(2 * cost.span * further);
            }
        }
        for span in spans.into_iter().filter(|&span| span > 0) {
            self.margin += paging(span) + Cost::paging_structure() * 4;
        }
    }

    /// The bytes of RAM with which a PC boots the system, and gives each client one connection to
    /// each of its services.
    pub fn least_ram(&self) -> u64 {
        self.ram_for(self.boot)
    }

    /// The same, with every connection that the system file allows.
    pub fn most_ram(&self) -> u64 {
        self.ram_for(self.boot + self.further)
    }

    fn ram_for(&self, cost: Cost) -> u64 {
        let taken_first =
            (Tables::for_cost(cost).bytes()).saturating_add(BEFORE_THE_ROOT + self.image);
        let total = cost.memory.saturating_add(taken_first);
        // What is taken first comes from the two ends of RAM, and can strand as much again.
        let run = self
            .contiguous
            .saturating_add(taken_first.saturating_mul(2));
        let end = match self.fixed_end.saturating_add(run) {
            _ if self.fixed_end == 0 && self.contiguous == 0 => return total,
            end if end <= HOLE.start => return total.max(end),
            _ => self.fixed_end.max(HOLE.end).saturating_add(run),
        };
        // QEMU puts RAM after the hole only if there is at least 3.5 GiB.
        total.max(end - (HOLE.end - HOLE.start)).max(7 * GIB / 2)
    }

    /// The tables for a machine on which the root finds `free` bytes. Further connections count
    /// only as far as there is memory for them, with some to spare.
    pub fn tables(&self, free: u64) -> Tables {
        let least = (self.boot.memory).saturating_add(Tables::for_cost(self.boot).bytes());
        let spare = free
            .saturating_sub(least + BEFORE_THE_ROOT)
            .saturating_mul(2);
        let wanted = self.further.memory.max(1);
        let part =
            |all, _| (u128::from(all) * u128::from(spare.min(wanted)) / u128::from(wanted)) as u64;
        Tables::for_cost(self.boot + self.further.zip(Cost::ZERO, part))
    }
}

/// What the physical address of `len` consecutive bytes is a multiple of.
pub fn contiguous_alignment(len: u64) -> u64 {
    len.next_power_of_two().min(LARGE)
}

/// The addresses that a mapping of `len` bytes takes, with its guard pages and alignment.
fn span(len: u64) -> u64 {
    let alignment = if len < LARGE { 0 } else { LARGE };
    len.next_multiple_of(PAGE_SIZE) + 2 * PAGE_SIZE + alignment
}

/// The paging structures for `span` more bytes of mappings that lie side by side.
fn paging(span: u64) -> Cost {
    Cost::paging_structure() * (span.div_ceil(LARGE) + span / GIB)
}

/// Memory that one domain maps, at boot.
fn own(len: u64) -> Cost {
    Cost::fewest_frames(len) + Cost::mapping(0) + paging(span(len))
}
