//! The capabilities that the system file grants, and nothing more.

use sel4_abi::numbers::syscall::CALL;
use sel4_abi::{CapRights, MessageInfo, UserContext, cap};
use uicom_plan::boot::{CALL_BADGE, CALLEE_GONE, THREADS, slot};
use uicom_plan::protocol::{Doorbell, Refusal};
use uicom_plan::system::{ChannelEnd, PdId};

use super::cspace::{CSpace, call_slot, io_ports_slot, signal_slot};
use super::{Domain, Sender, is_rung_by};
use crate::error::Exhausted;
use crate::machine::interrupt::Interrupt;
use crate::root::Root;
use crate::{init_thread, pci};

const SYSCALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];

/// Fills the CSpace of a new instance, and unmasks its interrupts.
pub(super) fn fill(cspace: &CSpace, root: &Root, domain: &Domain) -> Result<(), Exhausted> {
    let (system, pd) = (root.system, domain.id);
    let faults = (0..THREADS).map(|thread| (slot::fault(thread), Some(thread)));
    for (slot, faulting) in faults.chain([(slot::ROOT, None)]) {
        let badge = Sender { pd, faulting }.badge();
        cspace.grant(slot, root.endpoint.cap(), CapRights::WRITE_GRANT, badge);
    }
    let (endpoint, log_doorbell) = root.timer.capabilities_for(pd);
    cspace.copy(slot::TIMER, endpoint);
    cspace.copy(slot::LOG, log_doorbell);
    cspace.grant(slot::WAKE, domain.wake.cap(), CapRights::READ_WRITE, 0);
    cspace.grant(slot::REST, domain.rest.cap(), CapRights::READ_WRITE, 0);
    if is_rung_by(system, pd, Doorbell::Endpoint) {
        cspace.grant(slot::DOORBELL, domain.doorbell.cap(), CapRights::READ, 0);
    }
    if system.receives_calls(pd) {
        cspace.grant(slot::CALLS, domain.calls.cap(), CapRights::READ, 0);
    }
    if let Some(bench) = root.machine.bench {
        cspace.grant(
            slot::BENCH,
            init_thread::named::<()>(bench.cptr()),
            CapRights::ALL,
            0,
        );
    }

    for (own, other) in system.channels_of(pd) {
        let peer = &root[other.pd];
        if own.notify {
            let badge = peer.badge_of_id(other.id);
            cspace.grant(
                signal_slot(own.id),
                peer.wake.cap(),
                CapRights::WRITE,
                badge,
            );
        }
        if own.pp && !peer.is_down() {
            grant_call(cspace, own, peer, other);
        }
    }
    let ports = (domain.spec.io_ports.iter()).filter_map(|&it| pci::directly_reachable(system, it));
    for ports in ports.chain(root.pci.io_ports(pd)) {
        let range = cap::IoPort::range(ports.first, ports.last);
        cspace.grant(
            io_ports_slot(ports.id),
            init_thread::IO_PORT,
            CapRights::ALL,
            range,
        );
    }
    for (id, interrupt) in root.interrupts(domain) {
        // An earlier instance may have pointed it elsewhere, or left it masked.
        interrupt.signal(domain.wake.cap(), domain.badge_of_id(id))?;
        interrupt.unmask();
        cspace.grant(signal_slot(id), interrupt.handler(), CapRights::ALL, 0);
    }
    Ok(())
}

fn grant_call(cspace: &CSpace, own: ChannelEnd, callee: &Domain, other: ChannelEnd) {
    let badge = CALL_BADGE + u64::from(other.id);
    cspace.grant(
        call_slot(own.id),
        callee.calls.cap(),
        CapRights::WRITE_GRANT,
        badge,
    );
}

impl Domain {
    /// Whether a thread that has these registers is in a system call, or about to make one.
    pub(crate) fn is_at_system_call(&self, registers: &UserContext) -> bool {
        (self.program.bytes_at(registers.rip)).starts_with(SYSCALL_INSTRUCTION)
    }
}

impl Root {
    /// The interrupts whose IRQHandlers `domain` gets, each with its channel id.
    pub(crate) fn interrupts<'a>(
        &'a self,
        domain: &'a Domain,
    ) -> impl Iterator<Item = (u8, &'a Interrupt)> {
        let ids = domain.spec.irqs.iter().map(|irq| irq.id);
        (ids.zip(&domain.interrupts)).chain(self.pci.interrupts(domain.id))
    }

    /// Has the kernel post each of those to `pd` as a user interrupt, or signal it as at first.
    pub(crate) fn forward_interrupts(&self, pd: PdId, wanted: bool) -> Result<(), Refusal> {
        let domain = &self[pd];
        let receiver = domain.receiver.as_ref().ok_or(Refusal::NoUintr)?;
        for (id, interrupt) in self.interrupts(domain) {
            let badge = domain.badge_of_id(id);
            match wanted {
                true => receiver.forward(interrupt, badge.ilog2() as u8)?,
                false => interrupt.signal(domain.wake.cap(), badge)?,
            }
        }
        Ok(())
    }

    /// Lets those that may call `callee` do so again, after it was down.
    pub(crate) fn restore_calls(&self, callee: PdId) {
        for (own, other) in self.system.channels_of(callee) {
            if let Some(caller) = self[other.pd].instance().filter(|_| other.pp) {
                grant_call(&caller.cspace, other, &self[callee], own);
            }
        }
    }

    /// Ends the protected calls to a domain that has ended. If it is down, later ones fail too.
    pub(crate) fn fail_calls(&self, callee: PdId) {
        for (_, other) in self.system.channels_of(callee) {
            let Some(caller) = self[other.pd].instance().filter(|_| other.pp) else {
                continue;
            };
            if self[callee].is_down() {
                caller.cspace.clear(call_slot(other.id));
            }
            for thread in caller.threads() {
                fail_call(&self[other.pd], thread, call_slot(other.id));
            }
        }
    }
}

/// The kernel leaves a caller blocked for ever when its callee is destroyed, and would repeat the
/// call if it were resumed. So if `thread` is at a Call on `slot`, step it past, with an error.
fn fail_call(domain: &Domain, thread: cap::Tcb, slot: u64) {
    let read = |suspend| {
        thread
            .tcb_read_all_registers(suspend)
            .expect("the thread exists")
    };
    // A reply overwrites RDI, so a call that has been answered does not match.
    let is_calling = |registers: &UserContext| {
        (registers.rdx as i64, registers.rdi) == (CALL, slot) && domain.is_at_system_call(registers)
    };
    // Suspending would repeat any other Call, so look first.
    if !is_calling(&read(false)) {
        return;
    }
    let mut registers = read(true);
    if is_calling(&registers) {
        registers.rip += SYSCALL_INSTRUCTION.len() as u64;
        registers.rdi = 0;
        registers.rsi = MessageInfo::new(CALLEE_GONE, 0, 0).bits();
    }
    let resumed = thread.tcb_write_all_registers(true, &registers);
    resumed.expect("the thread exists");
}
