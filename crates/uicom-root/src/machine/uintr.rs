//! The kernel's objects for user interrupts.

use alloc::rc::Rc;
use alloc::string::ToString;

use sel4_abi::uintr::cap_type;
use sel4_abi::{Error, ObjectBlueprint, cap};
use uintr_caps::{NotifRights, UintrNotif, UipiCap, Vector};

use super::interrupt::Interrupt;
use crate::error::{BootError, Exhausted};
use crate::init_thread;
use crate::local::Local;
use crate::memory::{Object, Slot};

static ENTRIES: Local<u64> = Local::new(0);

/// Whether the machine has user interrupts. Ones that do not work are an error.
pub(super) fn probe() -> Result<bool, BootError> {
    if !Object::<()>::is_supported(ObjectBlueprint::UINTR_NOTIF)? {
        return Ok(false);
    }
    let (receiver, table) = (Receiver::new()?, Table::new()?);
    let interrupt = Interrupt::without_source()?;
    let test = || {
        // SAFETY: `table` owns the slot, and outlives the test.
        let table = unsafe { UipiCap::from_cptr(table.0.cap().bits()) }?;
        uintr_caps::self_test(
            receiver.notif(),
            table,
            init_thread::TCB,
            interrupt.handler(),
        )
    };
    test().map_err(|error| BootError(error.to_string()))?;
    Ok(true)
}

/// How many table entries are in use, in all tables.
pub(crate) fn entries() -> u64 {
    ENTRIES.with(|count| *count)
}

/// Where a protection domain's user interrupts are posted. They wait there until it has a handler.
pub(crate) struct Receiver(Object<cap_type::UintrNotif>);

impl Receiver {
    pub(crate) fn new() -> Result<Self, Exhausted> {
        Object::new(ObjectBlueprint::UINTR_NOTIF).map(Self)
    }

    /// Forgets the handler and whatever was posted, and silences every entry that names it.
    pub(crate) fn renew(&self) {
        self.0.renew(ObjectBlueprint::UINTR_NOTIF);
    }

    /// Replaces any earlier handler. Says whether the kernel accepts the address.
    pub(crate) fn set_handler(&self, entry: u64, stack_top: u64) -> bool {
        let install = || self.0.cap().uintr_install_handler(entry, stack_top);
        match install() {
            // The kernel checks the address first, so a bad one leaves the old handler in place.
            Err(Error::DeleteFirst) => self
                .0
                .cap()
                .uintr_uninstall_handler()
                .and_then(|()| install()),
            result => result,
        }
        .is_ok()
    }

    pub(crate) fn attach(&self, thread: cap::Tcb, interrupt: &Interrupt, through_kernel: bool) {
        let notif = self.0.cap();
        notif
            .uintr_set_vector(interrupt.handler(), through_kernel)
            .and_then(|()| notif.uintr_install_upid(thread))
            .expect("none of the three is in use");
    }

    /// Has the kernel post a device's interrupt on `line`, in place of signalling a Notification.
    pub(crate) fn forward(&self, interrupt: &Interrupt, line: u8) -> Result<(), Exhausted> {
        let sender = Slot::new()?;
        mint(&sender, self, line);
        let forwarded = (interrupt.handler()).irq_handler_set_notification(sender.cap());
        forwarded.expect("the capability can send");
        Ok(())
    }

    fn notif(&self) -> UintrNotif {
        // SAFETY: `self` owns the slot, and each caller has done with the result before it returns.
        unsafe { UintrNotif::from_cptr(self.0.cap().bits()) }.expect("the kernel has made one")
    }
}

/// The receivers that a protection domain may interrupt.
pub(crate) struct Table(Object<cap_type::UipiCap>);

impl Table {
    pub(crate) fn new() -> Result<Rc<Self>, Exhausted> {
        Object::new(ObjectBlueprint::UIPI_CAP).map(|object| Rc::new(Self(object)))
    }

    pub(crate) fn attach(&self, thread: cap::Tcb) {
        let installed = self.0.cap().uipi_install_uitt(thread);
        installed.expect("the thread has no table");
    }
}

/// One sender's right to ring one line of a receiver.
pub(crate) struct Entry {
    table: Rc<Table>,
    index: u64,
    /// The capability that the entry was made from.
    grant: Slot,
}

impl Entry {
    pub(crate) fn new(table: &Rc<Table>, to: &Receiver, line: u8) -> Result<Self, Exhausted> {
        let grant = Slot::new()?;
        mint(&grant, to, line);
        let index = table.0.cap().uipi_request_uitte(grant.cap(), 0);
        let index = index.map_err(|_| Exhausted::UipiEntries)?;
        ENTRIES.with(|count| *count += 1);
        let table = table.clone();
        Ok(Self {
            table,
            index,
            grant,
        })
    }

    /// The operand of SENDUIPI.
    pub(crate) fn index(&self) -> u64 {
        self.index
    }

    /// Makes the entry ring nothing. It keeps its index, which the sender may go on using.
    pub(crate) fn silence(&self) {
        self.grant.path().revoke().expect("the slot exists");
    }

    /// Makes the same index ring another line.
    pub(crate) fn repoint(&self, to: &Receiver, line: u8) {
        self.grant.path().delete().expect("the slot exists");
        mint(&self.grant, to, line);
        let table = self.table.0.cap();
        let replaced = table.uipi_replace_uitte(self.index, self.grant.cap(), 0);
        replaced.expect("the entry is in use");
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let released = self.table.0.cap().uipi_release_uitte(self.index);
        released.expect("the entry is in use");
        ENTRIES.with(|count| *count -= 1);
    }
}

fn mint(grant: &Slot, to: &Receiver, line: u8) {
    let vector = Vector::new(line).expect("there are 64 lines");
    to.notif()
        .mint(init_thread::CNODE, grant.path(), NotifRights::Send, vector)
        .expect("the slot is empty");
}
