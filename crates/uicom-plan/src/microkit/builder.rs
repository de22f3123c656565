//! Makes a [`Layout`]: finds an address for each region and an id for each channel.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ops::Range;

use uicom::Geometry;
use uicom::platform::PoolParts;

use super::check::{LayoutError, check, refuse};
use super::layout::{Contents, End, Holder, Layout, Map, Region};
use super::{
    Clock, Console, DomainPlan, HEAP_ADDRESS, IDS, MAX_PHYS_VARS, Mailbox, PLAN_ADDRESS, Plan,
    PoolPlan, PowerControl, Program, Record, RoutePlan, Rtc, Runtime, STACK_GUARD, SlotPlan,
    Target, Timer, VirtioBus, Window,
};
use crate::boot::{PAGE_SIZE, Span};
use crate::device::{VIRTIO_BLOCK, VIRTIO_NET};
use crate::system::{IrqSource, MAX_PRIORITY, PageSize, PdId, Placement, ServiceId};
use crate::{System, cmos};

/// Where the added regions go. RISC-V's address space, the smallest, ends just above it.
const WINDOW: Range<u64> = 0x10_0000_0000..0x3f_0000_0000;
/// The least room for a domain's installed handlers and its clients' accounts.
const MIN_SPARE: u64 = 128 << 10;
/// A client gets slots beyond its `connections`, for those that an end has yet to close. It gets
/// as many as fit in this much memory, from two to eight.
const EXTRA_SLOT_BYTES: u64 = 128 << 10;

impl Layout {
    /// Lays `system` out. It has one of `programs` for each protection domain, and its `setvars`
    /// have their addresses.
    pub fn new(system: &System, programs: &[Program], target: Target) -> Result<Self, LayoutError> {
        check(system, programs)?;
        let mut builder = Builder::new(system, programs, target);
        builder.add_own_devices()?;
        builder.add_domains()?;
        builder.add_windows()?;
        builder.add_routes()?;
        builder.add_pools();
        builder.add_phys_vars()?;
        builder.finish()
    }
}

struct Builder<'a> {
    system: &'a System,
    programs: &'a [Program],
    layout: Layout,
    /// The lowest address that is free.
    next: u64,
    /// For each protection domain, the ids in use.
    ids: Vec<u64>,
}

const fn reader(holder: Holder) -> Map {
    let write = false;
    Map { holder, write }
}

const fn writer(holder: Holder) -> Map {
    let write = true;
    Map { holder, write }
}

impl<'a> Builder<'a> {
    fn new(system: &'a System, programs: &'a [Program], target: Target) -> Self {
        let plan = Plan {
            system: system.clone(),
            target,
            domains: Vec::new(),
            routes: Vec::new(),
            pools: Vec::new(),
            contiguous: Vec::new(),
            windows: Vec::new(),
            timer_registers: 0,
            console_registers: 0,
            power_register: 0,
            rtc_registers: 0,
            tsc_frequency: 0,
        };
        Self {
            system,
            programs,
            layout: Layout {
                regions: Vec::new(),
                children: Vec::new(),
                channels: Vec::new(),
                priority: MAX_PRIORITY,
                io_ports: Vec::new(),
                phys_vars: Vec::new(),
                plan,
            },
            next: WINDOW.start,
            ids: system.pds().map(|(pd, _)| system.ids_of(pd)).collect(),
        }
    }

    fn is_uicom(&self, pd: PdId) -> bool {
        self.programs[pd.index()].is_uicom
    }

    /// Adds a region of at least `len` bytes, above an unmapped page. An empty one is left out.
    fn add(&mut self, name: String, len: u64, contents: Contents, maps: Vec<Map>) -> Span {
        if len == 0 {
            return Span::default();
        }
        let page_size = match contents {
            Contents::Zeros => PageSize::at_most(len),
            _ => PageSize::Small,
        };
        let size = len.next_multiple_of(page_size.bytes());
        let align = |address: u64| (address + PAGE_SIZE).next_multiple_of(page_size.bytes());
        let mut start = align(self.next);
        while let Some(end) = self.end_of_map_within(start - STACK_GUARD..start + size) {
            start = align(end + STACK_GUARD);
        }
        self.next = start + size;
        self.layout.regions.push(Region {
            name: format!("uicom-{name}"),
            size,
            page_size,
            contents,
            vaddr: start,
            maps,
        });
        Span { start, len: size }
    }

    /// The end of one of the user's maps that touches `range`.
    fn end_of_map_within(&self, range: Range<u64>) -> Option<u64> {
        let maps = self.system.pds.iter().flat_map(|pd| &pd.maps);
        let mut spans = maps.map(|map| (map.vaddr, map.vaddr + self.system[map.region].size));
        let found = spans.find(|&(start, end)| start < range.end && range.start < end);
        found.map(|(_, end)| end)
    }

    /// The highest id that `pd` has left, since people number their own from zero.
    fn take_id(&mut self, pd: PdId) -> Result<u8, LayoutError> {
        let used = &mut self.ids[pd.index()];
        let Some(id) = (0..IDS).rfind(|id| *used >> id & 1 == 0) else {
            let cause = format!(
                "needs more than Microkit's {IDS} ids: one for each channel, interrupt and peer, \
                 one for the supervisor, and two if it takes protected calls"
            );
            return refuse(self.system, pd, cause);
        };
        *used |= 1 << id;
        Ok(id)
    }

    fn join(&mut self, ends: [(Holder, u8); 2]) {
        let pp = false;
        (self.layout.channels).push(ends.map(|(holder, id)| End { holder, id, pp }));
    }

    fn add_own_devices(&mut self) -> Result<(), LayoutError> {
        let target = self.layout.plan.target;
        match target.timer {
            Timer::ArmGeneric => {}
            Timer::Pit { .. } => (self.layout.io_ports).push((Plan::TIMER, Timer::PIT_PORTS, 4)),
            Timer::Goldfish { address, .. } => {
                self.layout.plan.timer_registers = self.add_registers("timer", address);
            }
            Timer::Ticker => self.join([(Holder::Supervisor, Plan::TIMER), (Holder::Ticker, 0)]),
            Timer::Driver { pd } => self.add_driver(PdId(pd), Plan::TIMER)?,
        }
        match target.console {
            Console::None | Console::Kernel => {}
            Console::Pl011(address) | Console::Ns16550(address) => {
                self.layout.plan.console_registers = self.add_registers("console", address);
            }
            Console::Ports(first) => self.layout.io_ports.push((Plan::CONSOLE, first, 8)),
            Console::Driver { pd } => self.add_driver(PdId(pd), Plan::CONSOLE)?,
        }
        match target.power {
            None | Some(PowerControl::Psci) => {}
            Some(PowerControl::Finisher(address)) => {
                self.layout.plan.power_register = self.add_registers("power", address);
            }
            Some(PowerControl::Keyboard) => {
                (self.layout.io_ports).push((Plan::POWER, PowerControl::KEYBOARD_PORT, 1));
            }
        }
        match (target.rtc, target.timer) {
            (None, _) => {}
            (Some(Rtc::Cmos), _) => self.layout.io_ports.push((Plan::RTC, cmos::INDEX_PORT, 2)),
            (Some(Rtc::Goldfish(_)), Timer::Goldfish { .. }) => {
                self.layout.plan.rtc_registers = self.layout.plan.timer_registers;
            }
            (Some(Rtc::Pl031(address) | Rtc::Goldfish(address)), _) => {
                self.layout.plan.rtc_registers = self.add_registers("rtc", address);
            }
        }
        if target.clock == Clock::MeasuredTsc {
            let maps = vec![reader(Holder::Supervisor)];
            let page = self.add("clock".into(), PAGE_SIZE, Contents::TscFrequency, maps);
            self.layout.plan.tsc_frequency = page.start;
        }
        Ok(())
    }

    fn add_registers(&mut self, name: &str, address: u64) -> u64 {
        let offset = address % PAGE_SIZE;
        let (page, maps) = (address - offset, vec![writer(Holder::Supervisor)]);
        let span = self.add(name.into(), PAGE_SIZE, Contents::Device(page), maps);
        span.start + offset
    }

    /// The supervisor waits for a driver, so a driver must never wait for the supervisor.
    fn add_driver(&mut self, pd: PdId, id: u8) -> Result<(), LayoutError> {
        let spec = &self.system[pd];
        let others = self.system.pds().filter(|&(it, _)| self.is_uicom(it));
        let highest = others.map(|(_, other)| other.priority).max();
        if self.is_uicom(pd) || spec.parent.is_some() || spec.priority <= highest.unwrap_or(0) {
            let cause = "is a driver for the supervisor, so it must be prebuilt, have no parent, \
                         and have a higher priority than every uicom program";
            return refuse(self.system, pd, cause);
        }
        self.layout.priority = self.layout.priority.min(spec.priority - 1);
        let lowest_free = self.ids[pd.index()].trailing_ones() as u8;
        if lowest_free >= IDS {
            return refuse(self.system, pd, "has no id left for the supervisor");
        }
        self.ids[pd.index()] |= 1 << lowest_free;
        let end = |holder, id, pp| End { holder, id, pp };
        self.layout.channels.push([
            end(Holder::Supervisor, id, true),
            end(Holder::Pd(pd), lowest_free, false),
        ]);
        Ok(())
    }

    fn add_domains(&mut self) -> Result<(), LayoutError> {
        let target = self.layout.plan.target;
        for (pd, spec) in self.system.pds() {
            let is_driver = target.timer == Timer::Driver { pd: pd.0 }
                || target.console == Console::Driver { pd: pd.0 };
            let is_child = !is_driver && spec.parent.is_none_or(|it| self.is_uicom(it.pd));
            let id = is_child.then_some(self.layout.children.len() as u8);
            if id == Some(Plan::TIMER) {
                let most = Plan::TIMER;
                return refuse(
                    self.system,
                    pd,
                    format!("is beyond the supervisor's limit of {most}"),
                );
            }
            self.layout.children.extend(id.map(|id| (pd, id)));
            let runtime = id.filter(|_| self.is_uicom(pd));
            let runtime = runtime.map(|id| self.add_runtime(pd, id)).transpose()?;
            let entry = self.programs[pd.index()].entry;
            (self.layout.plan.domains).push(DomainPlan { id, entry, runtime });
        }
        Ok(())
    }

    fn add_runtime(&mut self, pd: PdId, id: u8) -> Result<Runtime, LayoutError> {
        let (spec, program) = (&self.system[pd], &self.programs[pd.index()]);
        let (own, parent) = (Holder::Pd(pd), Holder::Supervisor);
        let supervisor = self.take_id(pd)?;
        self.join([(parent, id), (own, supervisor)]);
        let mut own_channel = None;
        if self.system.receives_calls(pd) {
            let ids = [self.take_id(pd)?, self.take_id(pd)?];
            self.join(ids.map(|id| (own, id)));
            own_channel = Some(ids);
        }

        let name = |what| format!("{what}-{}", pd.0);
        let mut resets = 0;
        if spec.can_restart() {
            let bytes = program.resets(&spec.setvars);
            let (len, contents) = (bytes.len() as u64, Contents::Bytes(bytes));
            resets = (self.add(name("image"), len, contents, vec![reader(own)])).start;
        }
        self.next += STACK_GUARD;
        let status_words = self.system.connection_ids(pd);
        let mut add =
            |what, len, maps: &[Map]| self.add(name(what), len, Contents::Zeros, maps.into());
        let mailbox = size_of::<Mailbox>() as u64;
        let record = size_of::<Record>() as u64 + 4 * u64::from(status_words);
        Ok(Runtime {
            stack: add("stack", spec.stack_size, &[writer(own), reader(parent)]),
            record: add("record", record, &[reader(own), writer(parent)]).start,
            mailbox: add("mailbox", mailbox, &[writer(own), writer(parent)]).start,
            heap: Span {
                len: spec.heap_size,
                ..add("heap", spec.heap_size, &[writer(own)])
            },
            // A handler is on the stack before it is installed.
            spare: add("spare", MIN_SPARE.max(spec.stack_size), &[writer(own)]),
            resets,
            supervisor,
            peers: Vec::new(),
            own_channel,
            passive: program.passive,
        })
    }

    /// The reader has refused any other device that is not optional.
    fn add_windows(&mut self) -> Result<(), LayoutError> {
        let Some(bus) = self.layout.plan.target.virtio else {
            return Ok(());
        };
        let mut others = VirtioBus::OTHERS..bus.pages;
        for (pd, spec) in self.system.pds() {
            for (device, grant) in spec.devices.iter().enumerate() {
                let name = &grant.name;
                let window = match (grant.virtio, grant.index) {
                    _ if !grant.may_be_mmio() => continue,
                    (Some(VIRTIO_BLOCK), 0) => Some(VirtioBus::DISK),
                    (Some(VIRTIO_NET), 0) => Some(VirtioBus::CARD),
                    _ => others.next(),
                };
                let Some(window) = window else {
                    let most = bus.pages - VirtioBus::OTHERS;
                    let cause = format!(
                        "has no place for device {name:?}: this board takes a disk, a network \
                         card and {most} other virtio devices"
                    );
                    return refuse(self.system, pd, cause);
                };
                let (phys_addr, irq) = (bus.address(window), bus.irq(window));
                let source = IrqSource::Line { number: irq.into() };
                let mut irqs = self.system.pds.iter().flat_map(|pd| &pd.irqs);
                if self.system.has_region_at(phys_addr) || irqs.any(|it| it.source == source) {
                    let cause = format!(
                        "needs the page at {phys_addr:#x} and interrupt {irq} for device {name:?}, \
                         so no <memory_region> or <irq> can have them"
                    );
                    return refuse(self.system, pd, cause);
                }
                let maps = [Holder::Pd(pd), Holder::Supervisor].map(writer).into();
                let contents = Contents::Device(phys_addr);
                let page = self.add(format!("virtio-{window}"), PAGE_SIZE, contents, maps);
                self.layout.plan.windows.push(Window {
                    pd,
                    device,
                    registers: page.start,
                    phys_addr,
                    irq,
                });
            }
        }
        Ok(())
    }

    fn peers_of(&mut self, pd: PdId) -> &mut Vec<(PdId, u8)> {
        let runtime = self.layout.plan.domains[pd.index()].runtime.as_mut();
        &mut runtime.expect("it was checked to use uicom").peers
    }

    fn add_routes(&mut self) -> Result<(), LayoutError> {
        for (service, spec) in self.system.services() {
            for (position, client) in (0..).zip(&spec.clients) {
                let ends @ [a, b] = [client.pd, spec.server];
                if !self.peers_of(a).iter().any(|&(peer, _)| peer == b) {
                    let (id_at_a, id_at_b) = (self.take_id(a)?, self.take_id(b)?);
                    self.join([(Holder::Pd(a), id_at_a), (Holder::Pd(b), id_at_b)]);
                    self.peers_of(a).push((b, id_at_a));
                    self.peers_of(b).push((a, id_at_b));
                }
                self.add_route(service, position, ends.map(Holder::Pd));
            }
        }
        Ok(())
    }

    fn add_route(&mut self, service: ServiceId, client: u16, ends: [Holder; 2]) {
        let spec = &self.system[service];
        let geometry = Geometry::new(spec.max_message as usize, spec.depth as usize);
        let [shared, private] = [geometry.shared_size(), geometry.private_size()]
            .map(|len| (len as u64).next_multiple_of(PAGE_SIZE));
        let extra = (EXTRA_SLOT_BYTES / (shared + 2 * private)).clamp(2, 8);
        let count = u64::from(spec.clients[usize::from(client)].connections) + extra;
        let mut add = |what, len, maps| {
            let name = format!("{what}-{}-{client}", service.0);
            let start = self.add(name, count * len, Contents::Zeros, maps).start;
            move |slot: u64| Span {
                start: start + slot * len,
                len,
            }
        };
        let all = [ends[0], ends[1], Holder::Supervisor].map(writer);
        let rings = add("rings", shared, all.into());
        let of_client = add("client", private, vec![writer(ends[0])]);
        let of_server = add("server", private, vec![writer(ends[1])]);
        let slots = (0..count).map(|slot| SlotPlan {
            shared: rings(slot),
            private: [of_client(slot), of_server(slot)],
        });
        self.layout.plan.routes.push(RoutePlan {
            service,
            client,
            slots: slots.collect(),
        });
    }

    fn add_pools(&mut self) {
        for (number, pool) in self.system.pools.iter().enumerate() {
            let members = || pool.members.iter().map(|member| Holder::Pd(member.pd));
            let mut add = |name, len, maps| self.add(name, len, Contents::Zeros, maps);
            let everyone = members().map(writer).collect();
            let mut plan = PoolPlan {
                data: add(format!("pool-{number}"), pool.data_len(), everyone),
                ledgers: Vec::new(),
                private: Vec::new(),
            };
            let len = PoolParts::ledger_size(pool.buffers(), pool.members.len()) as u64;
            for (position, owner) in members().enumerate() {
                let maps = members().chain([Holder::Supervisor]).map(|holder| Map {
                    holder,
                    write: holder == owner || holder == Holder::Supervisor,
                });
                let name = |what| format!("{what}-{number}-{position}");
                plan.ledgers.push(add(name("ledger"), len, maps.collect()));
                let page = add(name("member"), PAGE_SIZE, vec![writer(owner)]);
                plan.private.push(page.start);
            }
            self.layout.plan.pools.push(plan);
        }
    }

    fn add_phys_vars(&mut self) -> Result<(), LayoutError> {
        let regions = self.system.regions();
        let regions = regions.filter(|(_, region)| region.placement == Placement::Contiguous);
        let (ids, mut names): (_, Vec<_>) = regions.map(|(id, it)| (id, it.name.clone())).unzip();
        let pools = self.system.pools.iter().enumerate();
        let pools = pools.filter(|(_, pool)| pool.contiguous);
        names.extend(pools.map(|(number, _)| format!("uicom-pool-{number}")));
        if names.len() > MAX_PHYS_VARS {
            let message = format!("at most {MAX_PHYS_VARS} regions and pools can be contiguous");
            return Err(LayoutError { pd: None, message });
        }
        let symbols = (0..).map(|number| format!("uicom_paddr_{number}"));
        self.layout.phys_vars = symbols.zip(names).collect();
        self.layout.plan.contiguous = ids;
        Ok(())
    }

    fn finish(mut self) -> Result<Layout, LayoutError> {
        if self.next > WINDOW.end {
            let Range { start, end } = WINDOW;
            let message = format!(
                "stacks, heaps, connections and pools do not fit in what the maps leave free from \
                 {start:#x} to {end:#x}"
            );
            return Err(LayoutError { pd: None, message });
        }
        let plan = postcard::to_allocvec(&self.layout.plan).expect("every length is known");
        // Decoding makes a byte into a word at most, and the supervisor's state grows with the plan.
        let heap = ((128 << 10) + 32 * plan.len() as u64).next_multiple_of(PAGE_SIZE);
        let sizes = [heap, plan.len() as u64].map(u64::to_le_bytes);
        let bytes = [sizes.as_flattened(), &plan].concat();
        let (len, contents) = (bytes.len() as u64, Contents::Bytes(bytes));
        let holder = Holder::Supervisor;
        for (name, vaddr, len, contents, map) in [
            ("plan", PLAN_ADDRESS, len, contents, reader(holder)),
            ("heap", HEAP_ADDRESS, heap, Contents::Zeros, writer(holder)),
        ] {
            self.layout.regions.push(Region {
                name: "uicom-".to_string() + name,
                size: len.next_multiple_of(PAGE_SIZE),
                page_size: PageSize::Small,
                contents,
                vaddr,
                maps: vec![map],
            });
        }
        Ok(self.layout)
    }
}
