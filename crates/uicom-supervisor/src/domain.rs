//! One protection domain, and the pages that it shares with the supervisor.

use alloc::vec::Vec;
use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use uicom_microkit_abi::{REGISTERS, register};
use uicom_plan::boot::{BootRecord, Lines, Name, PAGE_SIZE, ROOT_LINE, Span, Uintr};
use uicom_plan::microkit::{Mailbox, Plan, Record, Runtime, Start, slot};
use uicom_plan::protocol::Ending;
use uicom_plan::supervision::Life;
use uicom_plan::system::PdId;

use crate::machine::Machine;

pub(crate) struct Domain {
    pub(crate) pd: PdId,
    /// The supervisor's id for it, if it is a child.
    pub(crate) child: Option<u8>,
    pub(crate) life: Life,
    /// When to start it again, while it is [`Life::Starting`].
    pub(crate) restart_at: Option<u64>,
    /// Present while it is over its share of the supervisor's time.
    pub(crate) hold: Option<Hold>,
    pub(crate) restarts: u32,
    pub(crate) last_ending: Option<Ending>,
    /// The backtrace that was last printed for it.
    pub(crate) last_backtrace: Vec<u64>,
    /// Absent if its program is prebuilt.
    pub(crate) shared: Option<Shared>,
    /// Whether its program has been entered. Until then it makes no requests.
    pub(crate) has_started: bool,
    /// The parts of its spare pages that it has been given, in order of address.
    pub(crate) spare: Vec<Span>,
    /// A connection was refused for want of a slot, so it must hear when one is freed.
    pub(crate) wants_slot: bool,
    /// When to notify it. This is a copy, so that it pays for each alarm by telling the supervisor.
    alarm: Cell<Option<u64>>,
    /// What [`Mailbox::alarms_set`] was when that was made.
    alarms_set: Cell<u32>,
    pub(crate) handlers: HandlerWatch,
}

/// A time in which the supervisor does nothing that a domain asks.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(crate) until: u64,
    /// How often the domain has notified the supervisor all the same.
    pub(crate) signals: u32,
}

/// When a domain was last seen to give its handlers a turn, or not to need to.
#[derive(Default)]
pub(crate) struct HandlerWatch {
    pub(crate) turns: u32,
    pub(crate) since: u64,
    pub(crate) has_warned: bool,
}

/// What a uicom program and the supervisor both map.
#[derive(Clone, Copy)]
pub(crate) struct Shared {
    pub(crate) runtime: &'static Runtime,
    pub(crate) mailbox: &'static Mailbox,
    pub(crate) statuses: &'static [AtomicU32],
    record: *mut Record,
    stack: &'static [AtomicU64],
}

/// What the supervisor knows of a domain's start that the plan does not.
pub(crate) struct Launch {
    pub(crate) start: Start,
    pub(crate) epoch: u64,
    pub(crate) ended_children: u64,
    pub(crate) dead_callees: u64,
}

/// The words of a span that the supervisor maps.
pub(crate) fn words(machine: &impl Machine, span: Span) -> &'static [AtomicU64] {
    // SAFETY: the machine says that it is there for ever, and it is only ever touched as atomics.
    unsafe { core::slice::from_raw_parts(machine.memory(span.start).cast(), span.len as usize / 8) }
}

impl Shared {
    fn new(machine: &impl Machine, runtime: &'static Runtime, ends: u16) -> Self {
        let record = machine.memory(runtime.record).cast::<Record>();
        // SAFETY: the layout has made room for both, and any bits are a value of either.
        let (mailbox, statuses) = unsafe {
            let statuses = core::slice::from_raw_parts(record.add(1).cast(), ends.into());
            (&*machine.memory(runtime.mailbox).cast(), statuses)
        };
        Self {
            runtime,
            mailbox,
            statuses,
            record,
            stack: words(machine, runtime.stack),
        }
    }

    pub(crate) fn record(&self) -> &Record {
        // SAFETY: zeros are a record, and only `launch` writes one, when no reference is in use.
        unsafe { &*self.record }
    }

    /// The most bytes of its stack that any of its runs has used. It started as zeros.
    pub(crate) fn stack_used(&self) -> u64 {
        let used = self.stack.iter().skip_while(|word| word.load(Acquire) == 0);
        8 * used.count() as u64
    }

    /// A word of its stack, whatever `address` claims.
    pub(crate) fn stack_word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.runtime.stack.start)?;
        let word = self.stack.get(offset as usize / 8);
        Some(word.filter(|_| offset % 8 == 0)?.load(Acquire))
    }
}

impl Domain {
    pub(crate) fn new(machine: &impl Machine, plan: &'static Plan, pd: PdId) -> Self {
        let own = &plan.domains[pd.index()];
        let ends = plan.system.connection_ids(pd);
        let shared = (own.runtime.as_ref()).map(|runtime| Shared::new(machine, runtime, ends));
        Self {
            pd,
            child: own.id,
            life: shared.map_or(Life::Running, |_| Life::Starting),
            restart_at: None,
            hold: None,
            restarts: 0,
            last_ending: None,
            last_backtrace: Vec::new(),
            shared,
            has_started: shared.is_none(),
            spare: Vec::new(),
            wants_slot: false,
            alarm: Cell::new(None),
            alarms_set: Cell::new(0),
            handlers: HandlerWatch::default(),
        }
    }

    /// The shared pages of a uicom program that runs.
    pub(crate) fn running(&self) -> Option<&Shared> {
        self.shared.as_ref().filter(|_| self.life == Life::Running)
    }

    pub(crate) fn is_down(&self) -> bool {
        matches!(self.life, Life::Down(_))
    }

    /// Takes note of an alarm that it has set, unless it must wait for its turn.
    pub(crate) fn read_alarm(&self) {
        if let Some(Shared { mailbox, .. }) = self.running().filter(|_| self.hold.is_none()) {
            let count = mailbox.alarms_set.load(Acquire);
            if self.alarms_set.replace(count) != count {
                self.alarm.set(Some(mailbox.alarm.load(Relaxed)));
            }
        }
    }

    /// Its alarm, unless it has been notified of that.
    pub(crate) fn alarm(&self) -> Option<u64> {
        self.running().and(self.alarm.get())
    }

    /// Notifies it if its alarm is due.
    pub(crate) fn give_alarm(&self, machine: &impl Machine, now: u64) {
        if self.alarm().is_some_and(|alarm| alarm <= now) {
            self.alarm.set(None);
            self.announce(machine);
        }
    }

    /// Tells it that something in its record or its status words has changed, or of its alarm.
    pub(crate) fn announce(&self, machine: &impl Machine) {
        if let (Some(shared), Some(child)) = (self.running(), self.child) {
            shared.record().boot.changes.fetch_add(1, Release);
            machine.notify(child);
        }
    }

    pub(crate) fn suspend(&self, machine: &impl Machine) {
        self.child.inspect(|&child| machine.suspend(child));
    }

    /// Enters its program from the top. It is suspended, or waits for this.
    pub(crate) fn launch(&mut self, machine: &impl Machine, plan: &Plan, launch: &Launch) {
        let mut registers = [0; REGISTERS];
        registers[0] = plan.domains[self.pd.index()].entry;
        // Microkit puts a stack below the IPC buffer and a guard page.
        registers[register::STACK] = plan.target.ipc_buffer - PAGE_SIZE;
        if let Some(shared) = self.shared {
            let record = self.record(machine, plan, shared.runtime, launch);
            // SAFETY: the page is the supervisor's to write, and the program is not running.
            unsafe { shared.record.write(record) };
            shared.mailbox.clear();
            let [first, second] = register::ARGUMENTS;
            registers[first] = shared.runtime.record;
            registers[second] = launch.start as u64;
            registers[register::STACK] = shared.runtime.stack.end();
        }
        self.has_started = true;
        self.spare.clear();
        self.hold = None;
        self.alarm.set(None);
        self.alarms_set.set(0);
        self.handlers.since = machine.ticks();
        (self.child).inspect(|&child| machine.resume(child, &registers));
    }

    fn record(
        &self,
        machine: &impl Machine,
        plan: &Plan,
        own: &Runtime,
        launch: &Launch,
    ) -> Record {
        let (system, pd, spec) = (&plan.system, self.pd, &plan.system[self.pd]);
        let (ids, lines) = (system.ids_of(pd), Lines::new(system.ids_of(pd)));
        let mut line_of_id =
            core::array::from_fn(|id| lines.of_id(id as u8).unwrap_or(lines.timer()));
        line_of_id[usize::from(own.supervisor)] = ROOT_LINE;
        for &(peer, _) in &own.peers {
            let (id, line) = route_to(own, lines, peer);
            line_of_id[usize::from(id)] = line;
        }
        let children = system.pds.iter().filter_map(|child| child.parent);
        let waits_for_us = |&&(peer, _): &&(PdId, u8)| {
            system[peer].cpu == spec.cpu && system[peer].priority <= spec.priority
        };
        let is_member = |&number: &usize| system.pools[number].members.iter().any(|it| it.pd == pd);
        let boot = BootRecord {
            changes: AtomicU64::new(0),
            waiting: AtomicU64::new(0),
            ended_children: AtomicU64::new(launch.ended_children),
            children: mask(children.filter(|it| it.pd == pd).map(|it| it.id)),
            pools: mask((0..system.pools.len()).filter(is_member).map(|it| it as u8)),
            tsc_hz: machine.ticks_per_second(),
            tsc_epoch: launch.epoch,
            ipc_buffers: [plan.target.ipc_buffer, 0],
            activity: own.mailbox,
            status_words: own.record + size_of::<Record>() as u64,
            stacks: [own.stack, Span::default()],
            handler_stack: Span::default(),
            heap: own.heap,
            probe: AtomicU32::new(0),
            restarts: self.restarts,
            connection_ids: system.connection_ids(pd),
            id: pd.0,
            cpu: spec.cpu,
            cpus: plan.target.cpus,
            shares_cpu: system.shares_cpu(pd),
            uintr: Uintr::Absent,
            waitpkg: false,
            receives_endpoint_doorbells: false,
            receives_calls: own.own_channel.is_some(),
            has_budget: spec.budget.is_some(),
            lines,
            name: Name::new(&spec.name),
            unix_epoch: (machine.time_of_tick_zero()).map_or(0, |zero| {
                (zero + machine.time_to(launch.epoch)).as_nanos() as u64
            }),
        };
        Record {
            boot,
            dead_callees: AtomicU64::new(launch.dead_callees),
            is_held: AtomicBool::new(false),
            lines: line_of_id,
            channel_badges: ids,
            peer_badges: mask(own.peers.iter().map(|&(_, id)| id)),
            waiting_peers: mask(own.peers.iter().filter(waits_for_us).map(|&(_, id)| id)),
            supervisor_badge: 1 << own.supervisor,
            supervisor: slot::notification(own.supervisor),
            notification: (own.own_channel).map_or(slot::INPUT, |[id, _]| slot::notification(id)),
            resets: own.resets,
            labels: plan.target.labels,
            passive: own.passive,
        }
    }
}

/// The id by which a domain knows `peer`, and the line on which that rings it. Ids are fewer than
/// lines, so no two peers share one.
pub(crate) fn route_to(own: &Runtime, lines: Lines, peer: PdId) -> (u8, u8) {
    let mut peers = own.peers.iter().zip(lines.connections().cycle());
    let (&(_, id), line) = (peers.find(|(it, _)| it.0 == peer)).expect("the layout joined them");
    (id, line)
}

pub(crate) fn mask(bits: impl Iterator<Item = u8>) -> u64 {
    bits.fold(0, |mask, bit| mask | 1 << bit)
}
