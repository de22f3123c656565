//! One run of a protection domain, from its start to its end.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Release};
use core::{array, mem};

use sel4_abi::{Badge, CapRights, ObjectBlueprint, TcbConfig, UserContext, cap, cap_type};
use uicom_plan::System;
use uicom_plan::boot::{
    Activity, BootRecord, Name, PAGE_SIZE, ROOT_LINE, Span, Status, THREADS, Uintr, slot,
};
use uicom_plan::needs::MIN_HANDLER_STACK;
use uicom_plan::protocol::{Doorbell, MAX_STACK_BYTES, Refusal};
use uicom_plan::system::{PdId, RUNTIME_WINDOW, ServiceId, USER_TOP};

use super::cspace::CSpace;
use super::{Domain, is_rung_by};
use crate::broker::Ends;
use crate::error::Exhausted;
use crate::machine::interrupt::Interrupt;
use crate::machine::uintr::{Entry, Table};
use crate::memory::{Access, Drawn, Frames, Mapping, Object, Reservation, Space};
use crate::pool::PoolView;
use crate::root::Root;
use crate::share::HeldReplies;

/// The status words follow the boot record, on cache lines of their own.
const STATUS_OFFSET: u64 = size_of::<BootRecord>().next_multiple_of(64) as u64;
/// One mapping holds each thread's IPC buffer, and then the [`Activity`].
const IPC_BUFFER_SIZE: u64 = 1024;
const ACTIVITY_OFFSET: u64 = THREADS as u64 * IPC_BUFFER_SIZE;

/// Who sent a message to the root, as its badge says.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    pub(crate) pd: PdId,
    /// The thread whose fault capability was used, if one was.
    pub(crate) faulting: Option<usize>,
}

impl Sender {
    pub(super) fn badge(self) -> Badge {
        let faulting = self.faulting.map_or(0, |thread| thread + 1);
        Badge::from(self.pd.0) << 8 | 1 << 7 | faulting as Badge
    }

    pub(crate) fn from_badge(badge: Badge) -> Self {
        Self {
            pd: PdId((badge >> 8) as u16),
            faulting: (badge as usize & 0x7f).checked_sub(1),
        }
    }
}

/// Dropping it reclaims all that the run held. The fields go in order, so the threads go first.
pub(crate) struct Instance {
    threads: [Object<cap_type::Tcb>; THREADS],
    pub(crate) ends: Ends,
    /// The services that it listens on, by listener number.
    pub(crate) listeners: Vec<ServiceId>,
    pub(crate) held: HeldReplies,
    /// What [`Request::Starve`](uicom_plan::protocol::Request::Starve) last asked for.
    pub(crate) ration: Option<u32>,
    /// Its own vector, and the entry with which it interrupts itself.
    handler: Option<(Interrupt, Entry)>,
    /// The entry with which it posts the next tick of its core's timer.
    tick: Option<Entry>,
    /// Present if the machine has user interrupts.
    pub(crate) table: Option<Rc<Table>>,
    pub(crate) cspace: CSpace,
    park: Object<cap_type::Notification>,
    standby: Object<cap_type::Notification>,
    stacks: [Mapping; THREADS],
    handler_stack: Option<Mapping>,
    asked_stacks: Vec<Mapping>,
    /// The IPC buffers and the activity, as the domain maps them and as the root does.
    ipc_page: Mapping,
    ipc_view: Mapping,
    /// The boot record and status words, as the root maps them and as the domain does.
    record: Mapping,
    record_view: Mapping,
    heap: Option<Mapping>,
    _program: Vec<Mapping>,
    _regions: Vec<Mapping>,
    /// Those of its devices, in order.
    pub(crate) registers: Vec<Mapping>,
    pub(crate) pools: Vec<PoolView>,
    pub(crate) space: Space,
    drawn: Option<Drawn>,
}

impl Instance {
    /// Builds an instance whose threads have not started.
    pub(crate) fn new(root: &Root, domain: &Domain) -> Result<Box<Self>, Exhausted> {
        let build = || Self::build(root, domain);
        let (mut instance, drawn) = match domain.reservation.get() {
            Some(reservation) => reservation.draw(build)?,
            None if domain.spec.can_restart() => {
                let (instance, drawn) = Reservation::keep(build)?;
                domain.reservation.get_or_init(|| drawn.reservation);
                (instance, Some(drawn))
            }
            None => (build()?, None),
        };
        instance.drawn = drawn;
        Ok(instance)
    }

    fn build(root: &Root, domain: &Domain) -> Result<Box<Self>, Exhausted> {
        let spec = domain.spec;
        let space = Space::new(spec.runtime_vaddr..spec.runtime_vaddr + RUNTIME_WINDOW)?;
        let private = |len| space.place(Frames::zeroed(len)?.into(), Access::WRITE);
        let regions = spec.maps.iter().map(|map| {
            let frames = root.regions[map.region.index()].frames.clone();
            let access = Access {
                write: map.write,
                execute: map.execute,
                cached: map.cached,
            };
            space.map(frames, map.vaddr, access)
        });
        let handler_stack_size = spec.stack_size.max(MIN_HANDLER_STACK);
        let uintr = root.machine.uintr;
        let ids = root.system.connection_ids(domain.id);
        let record_size = STATUS_OFFSET + 4 * u64::from(ids);
        let record = Rc::new(Frames::zeroed(record_size)?);
        let ipc_page = Rc::new(Frames::zeroed(
            ACTIVITY_OFFSET + size_of::<Activity>() as u64,
        )?);
        let thread = || Object::new(ObjectBlueprint::TCB);

        let instance = Box::new(Self {
            threads: [thread()?, thread()?],
            ends: Ends::new(ids),
            listeners: Vec::new(),
            held: HeldReplies::new()?,
            ration: None,
            handler: None,
            tick: None,
            table: uintr.then(Table::new).transpose()?,
            cspace: CSpace::new(ids)?,
            park: Object::new(ObjectBlueprint::NOTIFICATION)?,
            standby: Object::new(ObjectBlueprint::NOTIFICATION)?,
            stacks: [private(spec.stack_size)?, private(handler_stack_size)?],
            handler_stack: uintr.then(|| private(handler_stack_size)).transpose()?,
            asked_stacks: Vec::new(),
            ipc_page: space.place(ipc_page.clone(), Access::WRITE)?,
            ipc_view: root.own_space.place(ipc_page, Access::WRITE)?,
            record: root.own_space.place(record.clone(), Access::WRITE)?,
            record_view: space.place(record, Access::READ)?,
            heap: (spec.heap_size > 0)
                .then(|| private(spec.heap_size))
                .transpose()?,
            _program: domain.program.map_into(&space)?,
            _regions: regions.collect::<Result<_, _>>()?,
            registers: root.pci.map_into(domain.id, &space)?,
            pools: root.map_pools(domain.id, &space)?,
            space,
            drawn: None,
        });
        instance.write_record(root, domain);
        instance.configure_threads(root.system, domain);
        let cspace = &instance.cspace;
        cspace.grant(slot::PARK, instance.park.cap(), CapRights::READ_WRITE, 0);
        cspace.grant(
            slot::STANDBY,
            instance.standby.cap(),
            CapRights::READ_WRITE,
            0,
        );
        super::grants::fill(cspace, root, domain)?;
        Ok(instance)
    }

    fn write_record(&self, root: &Root, domain: &Domain) {
        let (system, machine, id) = (root.system, &root.machine, domain.id);
        let span =
            |mapping: &Option<Mapping>| mapping.as_ref().map_or(Span::default(), Mapping::span);
        let ipc_page = self.ipc_page.span().start;
        let record = BootRecord {
            changes: AtomicU64::new(0),
            waiting: AtomicU64::new(0),
            ended_children: AtomicU64::new(root.child_mask(id, Domain::is_down)),
            children: root.child_mask(id, |_| true),
            pools: root.pool_mask(id),
            tsc_hz: machine.clock.hz,
            tsc_epoch: machine.clock.epoch,
            ipc_buffers: array::from_fn(|thread| ipc_page + thread as u64 * IPC_BUFFER_SIZE),
            activity: ipc_page + ACTIVITY_OFFSET,
            status_words: self.record_view.span().start + STATUS_OFFSET,
            stacks: self.stacks.each_ref().map(Mapping::span),
            handler_stack: span(&self.handler_stack),
            heap: span(&self.heap),
            probe: AtomicU32::new(0),
            restarts: domain.restarts,
            connection_ids: self.ends.ids(),
            id: id.0,
            cpu: domain.spec.cpu,
            cpus: machine.cpus,
            shares_cpu: system.shares_cpu(id),
            uintr: match (machine.uintr, is_rung_by(system, id, Doorbell::OsseUintr)) {
                (false, _) => Uintr::Absent,
                (true, false) => Uintr::Hardware,
                (true, true) => Uintr::Kernel,
            },
            waitpkg: machine.waitpkg,
            receives_endpoint_doorbells: is_rung_by(system, id, Doorbell::Endpoint),
            receives_calls: system.receives_calls(id),
            has_budget: domain.budget.is_some(),
            lines: domain.lines,
            name: Name::new(domain.name()),
            unix_epoch: machine.unix_epoch.map_or(0, |time| time.as_nanos() as u64),
        };
        // SAFETY: the mapping is writable, aligned and large enough, and nothing refers to it yet.
        unsafe { (self.record.span().start as *mut BootRecord).write(record) };
    }

    fn configure_threads(&self, system: &System, domain: &Domain) {
        let (record, (cspace_root, cspace_root_data)) = (self.record(), self.cspace.root());
        for (number, thread) in self.threads().into_iter().enumerate() {
            let config = TcbConfig {
                fault_ep: slot::fault(number),
                priority: kernel_priority(system, domain.spec.priority) + number as u8,
                max_priority: 0,
                cspace_root,
                cspace_root_data,
                vspace_root: self.space.cap(),
                ipc_buffer: record.ipc_buffers[number],
                ipc_buffer_frame: self.ipc_page.frames().frame_at(0).0,
            };
            let registers = UserContext {
                rip: domain.program.entry,
                rsp: record.stacks[number].end(),
                rdi: self.record_view.span().start,
                rsi: number as u64,
                ..UserContext::default()
            };
            thread
                .tcb_configure(&config)
                .and_then(|()| thread.tcb_set_fpu(domain.spec.fpu))
                .and_then(|()| thread.tcb_set_affinity(domain.spec.cpu.into()))
                .and_then(|()| thread.tcb_write_all_registers(false, &registers))
                .expect("the thread is new");
        }
        if let Some(budget) = &domain.budget {
            budget.limit(&self.threads());
        }
        let [main, second] = self.threads();
        let bind =
            |thread: cap::Tcb, to| thread.tcb_bind_notification(to).expect("neither is bound");
        bind(main, self.park.cap());
        if record.receives_endpoint_doorbells {
            bind(second, domain.wake.cap());
        }
    }

    pub(crate) fn threads(&self) -> [cap::Tcb; THREADS] {
        self.threads.each_ref().map(Object::cap)
    }

    pub(crate) fn start(&self) {
        for thread in self.threads().into_iter().rev() {
            thread.tcb_resume().expect("the thread exists");
        }
    }

    pub(crate) fn stop(&self) {
        for thread in self.threads() {
            thread.tcb_suspend().expect("the thread exists");
        }
    }

    /// Makes the main thread go on at `entry`, and gives the address at which it would have.
    pub(crate) fn divert(&self, entry: u64) -> Result<u64, Refusal> {
        if entry >= USER_TOP {
            return Err(Refusal::Invalid);
        }
        let [main, _] = self.threads();
        let diverted = main.tcb_read_all_registers(true).and_then(|mut registers| {
            let found_at = mem::replace(&mut registers.rip, entry);
            main.tcb_write_all_registers(true, &registers)?;
            Ok(found_at)
        });
        Ok(diverted.expect("the thread exists"))
    }

    pub(crate) fn record(&self) -> &BootRecord {
        // SAFETY: `new` wrote it, only the root can, and from then on only through its atomics.
        unsafe { &*(self.record.span().start as *const BootRecord) }
    }

    pub(crate) fn set_status(&self, connection: u16, status: Status) {
        self.status_word(connection).store(status as u32, Release);
    }

    pub(crate) fn status(&self, connection: u16) -> Status {
        Status::load(self.status_word(connection))
    }

    fn status_word(&self, connection: u16) -> &AtomicU32 {
        assert!(connection < self.ends.ids());
        let words = (self.record.span().start + STATUS_OFFSET) as *const AtomicU32;
        // SAFETY: the mapping holds a word for each end.
        unsafe { &*words.add(connection.into()) }
    }

    /// What the domain says that it is doing.
    pub(crate) fn activity(&self) -> &Activity {
        // SAFETY: it lies within the mapping, and is made of atomics, for which any bits will do.
        unsafe { &*((self.ipc_view.span().start + ACTIVITY_OFFSET) as *const Activity) }
    }

    /// Each stack, with what it is called in a report.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = (&Mapping, &'static str)> {
        let [main, second] = &self.stacks;
        let handlers = self.handler_stack.iter().chain([second]);
        [(main, "stack")]
            .into_iter()
            .chain(handlers.map(|stack| (stack, "handler stack")))
            .chain(self.asked_stacks.iter().map(|stack| (stack, "task stack")))
    }

    /// The most bytes of the main thread's stack that have been used. It started as zeros.
    pub(crate) fn stack_used(&self) -> u64 {
        let (frames, len) = (self.stacks[0].frames(), self.stacks[0].span().len);
        let lowest = (0..len).step_by(PAGE_SIZE as usize).find_map(|offset| {
            let index = frames
                .read_page(offset)
                .iter()
                .position(|&word| word != 0)?;
            Some(offset + 8 * index as u64)
        });
        len - lowest.unwrap_or(len)
    }

    pub(crate) fn map_stack(&mut self, len: u64) -> Result<Span, Refusal> {
        let used: u64 = self.asked_stacks.iter().map(|stack| stack.span().len).sum();
        if len == 0 {
            return Err(Refusal::Invalid);
        }
        if len > MAX_STACK_BYTES - used {
            return Err(Refusal::Quota);
        }
        let stack = self
            .space
            .place(Frames::zeroed(len)?.into(), Access::WRITE)?;
        Ok(self.asked_stacks.push_mut(stack).span())
    }

    pub(crate) fn unmap_stack(&mut self, start: u64) -> Result<(), Refusal> {
        let stacks = &mut self.asked_stacks;
        let index = stacks.iter().position(|stack| stack.span().start == start);
        stacks.swap_remove(index.ok_or(Refusal::Invalid)?);
        Ok(())
    }
}

impl Domain {
    /// Makes the main thread a receiver of user interrupts, and both threads senders.
    pub(crate) fn install_handler(&mut self, entry: u64) -> Result<u64, Refusal> {
        let instance = self.running();
        let (Some(table), Some(receiver)) = (&instance.table, &self.receiver) else {
            return Err(Refusal::NoUintr);
        };
        if !receiver.set_handler(entry, instance.record().handler_stack.end()) {
            return Err(Refusal::Invalid);
        }
        if let Some((_, own)) = &instance.handler {
            return Ok(own.index());
        }

        let own = Entry::new(table, receiver, ROOT_LINE)?;
        let interrupt = Interrupt::without_source()?;
        interrupt.signal(self.wake.cap(), 0)?;
        let through_kernel = instance.record().uintr == Uintr::Kernel;
        receiver.attach(instance.threads()[0], &interrupt, through_kernel);
        for thread in instance.threads() {
            table.attach(thread);
        }
        let (cspace, index) = (&instance.cspace, own.index());
        cspace.grant(slot::UINTR_IRQ, interrupt.handler(), CapRights::ALL, 0);
        self.running_mut().handler = Some((interrupt, own));
        Ok(index)
    }

    /// Lets the main thread tick from its core's timer, if it may.
    pub(crate) fn grant_core_timer(&mut self) -> Result<Option<u64>, Refusal> {
        let instance = self.running();
        if !self.spec.core_timer || instance.record().uintr != Uintr::Hardware {
            return Ok(None);
        }
        let (Some(table), Some(receiver), Some((interrupt, _))) =
            (&instance.table, &self.receiver, &instance.handler)
        else {
            return Err(Refusal::Invalid);
        };
        if instance.tick.is_none() {
            let line = instance.record().lines.timer();
            let tick = Entry::new(table, receiver, line)?;
            interrupt.grant_timer(self.spec.cpu, line);
            self.running_mut().tick = Some(tick);
        }
        Ok(self.running().tick.as_ref().map(Entry::index))
    }
}

/// The priority of a main thread. It keeps the order of the system file's priorities, and leaves
/// one free above each for the second thread, which so preempts no domain of a higher priority.
fn kernel_priority(system: &System, priority: u8) -> u8 {
    2 * system
        .pds
        .iter()
        .filter(|pd| pd.priority < priority)
        .count() as u8
        + 1
}
