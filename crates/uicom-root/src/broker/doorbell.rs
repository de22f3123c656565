//! The capabilities with which one end of a connection rings the other.

use sel4_abi::CapRights;
use uicom_plan::protocol::Doorbell;

use crate::domain::Domain;
use crate::domain::cspace::{CSpace, connection_slots};
use crate::error::Exhausted;
use crate::machine::uintr::Entry;
use crate::memory::Slot;

/// Whether a doorbell sends user interrupts where there are any. On one core they would spare no
/// kernel entry, and add MSR accesses to every switch.
fn may_interrupt(doorbell: Doorbell, sender: &Domain, receiver: &Domain) -> bool {
    (doorbell == Doorbell::Auto && sender.spec.cpu != receiver.spec.cpu) || must_interrupt(doorbell)
}

pub(super) fn must_interrupt(doorbell: Doorbell) -> bool {
    matches!(doorbell, Doorbell::Uintr | Doorbell::OsseUintr)
}

pub(super) struct Bell {
    /// The connection's id in the domain that rings.
    id: u16,
    entry: Option<Entry>,
    /// The root's copy of the Endpoint's capability, with which to release a blocked sender.
    endpoint: Option<Slot>,
}

impl Bell {
    /// Lets `sender` ring `line` of `receiver`. Nothing can fail once its slots are filled.
    pub(super) fn new(
        sender: &Domain,
        id: u16,
        doorbell: Doorbell,
        receiver: &Domain,
        line: u8,
    ) -> Result<Self, Exhausted> {
        let interrupts = may_interrupt(doorbell, sender, receiver);
        let sender = sender.running();
        let entry = match (&sender.table, &receiver.receiver) {
            (Some(table), Some(to)) if interrupts => match Entry::new(table, to, line) {
                // It still has the Notification.
                Err(Exhausted::UipiEntries) if doorbell == Doorbell::Auto => None,
                entry => Some(entry?),
            },
            _ => None,
        };
        let endpoint = (doorbell == Doorbell::Endpoint)
            .then(Slot::new)
            .transpose()?;
        let bell = Self {
            id,
            entry,
            endpoint,
        };
        bell.fill_slots(&sender.cspace, receiver, line);
        Ok(bell)
    }

    fn fill_slots(&self, cspace: &CSpace, receiver: &Domain, line: u8) {
        let [notification, endpoint] = connection_slots(self.id);
        cspace.grant(
            notification,
            receiver.wake.cap(),
            CapRights::WRITE,
            1 << line,
        );
        if let Some(own) = &self.endpoint {
            let source = Slot::path_of(receiver.doorbell.cap());
            own.path()
                .delete()
                .and_then(|()| own.path().mint(source, CapRights::ALL, line.into()))
                .expect("the slot is empty");
            cspace.grant(
                endpoint,
                receiver.doorbell.cap(),
                CapRights::WRITE,
                line.into(),
            );
        }
    }

    pub(super) fn notification_slot(&self) -> u64 {
        connection_slots(self.id)[0]
    }

    pub(super) fn endpoint_slot(&self) -> Option<u64> {
        self.endpoint.as_ref().map(|_| connection_slots(self.id)[1])
    }

    pub(super) fn uipi_index(&self) -> Option<u64> {
        self.entry.as_ref().map(Entry::index)
    }

    /// Makes the same slots and index ring another line.
    pub(super) fn repoint(&self, cspace: &CSpace, receiver: &Domain, line: u8) {
        self.silence(cspace);
        self.fill_slots(cspace, receiver, line);
        if let (Some(entry), Some(to)) = (&self.entry, &receiver.receiver) {
            entry.repoint(to, line);
        }
    }

    /// From now on ringing does nothing, and is no fault.
    pub(super) fn silence(&self, cspace: &CSpace) {
        cspace.clear(self.notification_slot());
        if let Some(own) = &self.endpoint {
            cspace.clear(connection_slots(self.id)[1]);
            // Each sender on the line sends again: this one into its empty slot.
            own.path()
                .cancel_badged_sends()
                .expect("it has every right");
        }
        self.entry.iter().for_each(Entry::silence);
    }
}
