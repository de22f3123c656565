//! The root task's state, and its one loop.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::{Index, IndexMut};

use sel4_abi::{Badge, BootInfo, CapRights, ObjectBlueprint, cap_type};
use uicom_plan::System;
use uicom_plan::image::Image;
use uicom_plan::needs::Needs;
use uicom_plan::supervision::{Ledger, Logs, Run, Stuck};
use uicom_plan::system::PdId;

use crate::broker::Broker;
use crate::domain::{Domain, Instance, State};
use crate::error::{BootError, Building};
use crate::init_thread;
use crate::machine::console::{self, say};
use crate::machine::interrupt::{self, Interrupt};
use crate::machine::power::PowerControl;
use crate::machine::{Machine, clock};
use crate::memory::{self, Object, Slot, Space};
use crate::pci::Pci;
use crate::pool::Pool;
use crate::postmortem::Cause;
use crate::region::{self, Region};
use crate::timer::Timer;

// The badges of the root's own interrupts.
const TIMER: Badge = 1 << 0;
const SERIAL: Badge = 1 << 1;
const SHARED_PIN: Badge = 1 << 2;

pub(crate) struct Root {
    pub(crate) system: &'static System,
    pub(crate) machine: Machine,
    pub(crate) power: PowerControl,
    /// In the order of the system's.
    pub(crate) domains: Vec<Domain>,
    pub(crate) regions: Vec<Region>,
    pub(crate) pools: &'static [Pool],
    pub(crate) pci: Pci,
    pub(crate) broker: Broker,
    pub(crate) timer: Timer,
    pub(crate) ledger: Ledger,
    pub(crate) logs: Logs,
    /// In a cell, since it decides by looking at all the rest.
    pub(crate) run: RefCell<Run>,
    pub(crate) own_space: Space,
    /// Receives every request and fault.
    pub(crate) endpoint: Object<cap_type::Endpoint>,
    /// Empty between requests.
    pub(crate) spare_slot: Slot,
    /// Absent if a protection domain has the port's interrupt.
    serial: Option<Interrupt>,
    _interrupts: Object<cap_type::Notification>,
}

impl Root {
    /// Builds the whole system, so that nothing has run if any of it cannot be built.
    pub(crate) fn build(
        info: &BootInfo,
        image: &'static Image<'static>,
        needs: &Needs,
    ) -> Result<Self, BootError> {
        let system = &image.system;
        memory::init(info);
        interrupt::reserve(system);
        let tables = needs.tables(memory::free_memory());
        let mut reserved = region::reserve_fixed(system)?;
        let own_space = memory::own_space(tables).building("the root task's", "tables")?;
        region::reserve_contiguous(system, &mut reserved)?;
        let place = |spec| Pool::reserve(spec).building("pool", &spec.name);
        let places: Vec<_> = system.pools.iter().map(place).collect::<Result<_, _>>()?;
        let machine = Machine::probe(info)?;
        if system.timestamps {
            console::add_timestamps(machine.clock);
        }
        let power = match system.controls_power() {
            true => PowerControl::find(info),
            false => PowerControl::default(),
        };
        let regions = region::build(image, reserved)?;
        let pool =
            |(spec, placed)| Pool::new(spec, placed, &own_space).building("pool", &spec.name);
        let pools: Result<Vec<_>, _> = system.pools.iter().zip(places).map(pool).collect();
        let pools = pools?.leak();

        let interrupts: Object<cap_type::Notification> =
            Object::new(ObjectBlueprint::NOTIFICATION)?;
        init_thread::TCB
            .tcb_bind_notification(interrupts.cap())
            .expect("neither is bound");
        let listen = |pin| {
            let interrupt = Interrupt::isa(pin)?;
            interrupt.signal(interrupts.cap(), SERIAL)?;
            interrupt.unmask();
            Ok::<_, BootError>(interrupt)
        };
        let alarm = Interrupt::without_source()?;
        let serial_pin = system.console.pin.filter(|&pin| !system.names_pin(pin));
        let serial = serial_pin.map(listen).transpose()?;
        if serial.is_some() {
            console::interrupt_on_receive();
        } else if let Some(pd) = system.serial_reader() {
            let cause = "serial_input needs the console's interrupt, which is unknown or is an irq of the system";
            return Err(BootError(cause.into())).building("protection domain", &system[pd].name);
        }

        let domains = system.pds().map(|(id, spec)| {
            Domain::new(image, id, &machine, &regions).building("protection domain", &spec.name)
        });
        let domains: Vec<_> = domains.collect::<Result<_, _>>()?;
        let pci = Pci::new(info, system, &own_space, interrupts.cap(), SHARED_PIN)?;
        let wake_main = Slot::minted(interrupts.cap(), CapRights::WRITE, TIMER)?;
        let timer = Timer::start(machine.clock, alarm, wake_main, &domains, &own_space)?;
        let mut root = Self {
            system,
            machine,
            power,
            domains,
            regions,
            pools,
            pci,
            broker: Broker::default(),
            timer,
            ledger: Ledger::new(|time| machine.clock.ticks(time), system.pds.len()),
            logs: Logs::new(system),
            run: RefCell::new(Run::new(system)),
            own_space,
            endpoint: Object::new(ObjectBlueprint::ENDPOINT)?,
            spare_slot: Slot::new()?,
            serial,
            _interrupts: interrupts,
        };
        for (id, spec) in system.pds() {
            let instance = Instance::new(&root, &root[id]);
            root[id].state = State::Running(instance.building("protection domain", &spec.name)?);
        }
        root.broker = Broker::new(system, needs)?;
        Ok(root)
    }

    pub(crate) fn run(mut self) -> ! {
        match self.machine.uintr {
            true => say!("this machine has user interrupts (UINTR)"),
            false => {
                say!("this machine has no UINTR (user interrupts), so doorbells are Notifications")
            }
        }
        self.domains
            .iter()
            .for_each(|domain| domain.running().start());
        self.decide(Run::start);
        loop {
            self.timer.end_job();
            let message = self.endpoint.cap().recv();
            self.timer.begin_job();
            if message.is_ipc() {
                self.serve(&message);
                continue;
            }
            if message.badge() & SHARED_PIN != 0 {
                self.on_shared_pin();
            }
            if message.badge() & TIMER != 0 {
                self.on_timer();
            }
            if message.badge() & SERIAL != 0 {
                self.on_serial();
            }
        }
    }

    /// Does what the main thread has put off until now.
    fn on_timer(&mut self) {
        let (offenders, now) = (self.timer.acknowledge(), clock::now());
        let mut next = u64::MAX;
        for (pd, _) in self.system.pds() {
            let began = clock::now();
            if let Some(instance) = self[pd].instance_mut() {
                if offenders >> pd.0 & 1 == 1 {
                    self.on_end(pd, Cause::BadRequest, began);
                } else if instance.held.send_if_due(now) {
                    self.ledger.charge(pd, began, clock::now() - began);
                }
            }
            next = next.min(match &self[pd].state {
                State::Running(instance) => instance.held.due.unwrap_or(u64::MAX),
                State::Starting(time) => *time,
                State::Down(_) => u64::MAX,
            });
        }
        self.timer.wake_by(next);
        match self.decide(Run::on_timer) {
            Some(Stuck::Deadlocked(pd, id)) => self.end_for_deadlock(pd, id),
            Some(Stuck::Hung(pd)) => self.on_end(pd, Cause::Hung, clock::now()),
            None => {}
        }

        // Restarts take long, so they come last, and one at a time.
        let is_due =
            |domain: &&Domain| matches!(domain.state, State::Starting(time) if time <= now);
        if let Some(domain) = self.domains.iter().find(is_due) {
            self.restart_by_policy(domain.id);
        }

        // The timer thread takes the logs' doorbells, so any wake-up may be for one.
        self.logs.print_from(self.machine.clock.time_of(now));
        self.logs.on_timer(self);
        if let Some(due) = self.logs.due() {
            self.timer.wake_by(self.machine.clock.time_at(due));
        }
    }

    fn on_serial(&mut self) {
        // Unmask first: an edge that comes while the pin is masked is lost.
        self.serial.iter().for_each(Interrupt::unmask);
        self.decide(|run, root| run.on_input(root, console::received()));
    }
}

impl Index<PdId> for Root {
    type Output = Domain;

    fn index(&self, id: PdId) -> &Domain {
        &self.domains[id.index()]
    }
}

impl IndexMut<PdId> for Root {
    fn index_mut(&mut self, id: PdId) -> &mut Domain {
        &mut self.domains[id.index()]
    }
}
