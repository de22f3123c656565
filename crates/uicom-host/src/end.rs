//! What a domain keeps for one end of a connection.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

use uicom::platform::{Account, Meter, Role};

use crate::client::Client;
use crate::mailbox::Mailbox;
use crate::memory::{Rings, Segment, other};
use crate::protocol::Request;

pub(crate) struct End {
    /// Leads to the broker that made it.
    pub(crate) client: Arc<Client>,
    pub(crate) id: u32,
    pub(crate) role: Role,
    pub(crate) rings: Rings,
    pub(crate) private: Segment,
    /// For a server's end whose client has a budget.
    pub(crate) account: Option<&'static Account>,
    pub(crate) meter: OnceLock<Meter>,
    /// The peer's mailbox and line, once they have been needed.
    pub(crate) doorbell: OnceLock<(Mailbox, u8)>,
}

impl End {
    /// Does nothing if the connection is over, or has yet to be accepted.
    pub(crate) fn ring_peer(&self) {
        if self.rings.is_open(self.role)
            && self.rings.is_open(other(self.role))
            && let Some((mailbox, line)) = self.doorbell.get().or_else(|| self.find_doorbell())
        {
            mailbox.received.fetch_add(1, Relaxed);
            mailbox.ring(*line);
        }
    }

    #[cold]
    fn find_doorbell(&self) -> Option<&(Mailbox, u8)> {
        if self.rings.header().accepted.load(SeqCst) == 0 {
            return None;
        }
        let (line, mut memory) = self
            .client
            .ask_for_memory(Request::Doorbell(self.id))
            .ok()?;
        match memory.next(true) {
            Ok(page) => Some(self.doorbell.get_or_init(|| (Mailbox(page), line))),
            // The peer would sleep on, so it is better told that the connection is over.
            Err(cause) => {
                log::error!("cannot ring a peer's doorbell: {cause}");
                let _ = self.client.ask::<()>(Request::HangUp(self.id));
                None
            }
        }
    }
}
