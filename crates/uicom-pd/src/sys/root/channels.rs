//! Microkit's channels, protected calls and interrupts, on capabilities that the root grants.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use sel4_abi::cap::{Endpoint, IrqHandler, Notification};
use sel4_abi::{Cap, Message};
use uicom_plan::boot::{CALL_BADGE, Doing, slot};
use uicom_plan::protocol::{self, Refusal, Request};

use super::sleep::Sleep;
use super::slots::{self, CALLS};
use super::{boot, client, clock, critical, park, state};
use crate::microkit::message::{IDS, MessageInfo};
use crate::sys::backend::Cause;

/// Set in the label of a callee's own reply. The kernel and the root answer for one that is gone.
const ANSWERED: u64 = MessageInfo::MAX_LABEL + 1;
const _: () = assert!(ANSWERED | MessageInfo::MAX_LABEL == sel4_abi::MessageInfo::MAX_LABEL);

/// The slots of one kind of capability, by id; zero until the root has been asked.
struct Slots([AtomicU32; IDS]);

static NOTIFICATIONS: Slots = Slots::new();
static ENDPOINTS: Slots = Slots::new();
static IRQ_HANDLERS: Slots = Slots::new();

impl Slots {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; _])
    }

    #[inline]
    fn get<T>(
        &self,
        id: u8,
        ask: fn(u8) -> Result<Option<u64>, Refusal>,
    ) -> Result<Cap<T>, Refusal> {
        let known = &self.0[usize::from(id)];
        if known.load(Relaxed) == 0 {
            known.store(ask(id)?.ok_or(Refusal::NotGranted)? as u32, Relaxed);
        }
        Ok(slots::named(known.load(Relaxed).into()))
    }
}

fn ask_channel(id: u8) -> Result<protocol::Channel, Refusal> {
    client::ask(&Request::Channel(id))
}

pub(crate) fn ask_irq(id: u8) -> Result<protocol::Irq, Refusal> {
    client::ask(&Request::Irq(id))
}

#[inline]
pub(crate) fn notify(id: u8) -> Result<(), Refusal> {
    (NOTIFICATIONS.get(id, |id| Ok(ask_channel(id)?.notification))).map(Notification::signal)
}

#[inline]
pub(crate) fn call(id: u8, message: &MessageInfo) -> Result<MessageInfo, Cause> {
    let endpoint: Endpoint = ENDPOINTS.get(id, |id| Ok(ask_channel(id)?.endpoint))?;
    let reply = critical::with(|| {
        boot::activity().set_calling(id);
        let reply = endpoint.call(message.label(), message.words());
        boot::activity().set(Doing::Running, false);
        (reply.label() & ANSWERED != 0).then(|| copy(&reply))
    });
    reply.ok_or(uicom::Error::PeerCrashed.into())
}

#[inline]
pub(crate) fn irq_ack(id: u8) -> Result<(), Refusal> {
    let handler: IrqHandler = IRQ_HANDLERS.get(id, |id| Ok(Some(ask_irq(id)?.handler)))?;
    if handler.bits() == slot::ROOT {
        return client::ask(&Request::Acknowledge(id));
    }
    handler.irq_handler_ack().or(Err(Refusal::Invalid))
}

/// Has device interrupts come as user interrupts while there is a handler, which spares the second
/// thread. Without one, a Notification is the shorter way to a sleeping thread.
pub(crate) fn update_forwarding() {
    static IS_FORWARDING: AtomicBool = AtomicBool::new(false);
    let may_have_devices = boot::record().lines.of_ids() != 0;
    let wanted = may_have_devices && state::has_handlers() && state::uintr().is_some();
    if IS_FORWARDING.swap(wanted, Relaxed) != wanted {
        // If the root has no slot to spare, they keep coming the other way, which works too.
        let _ = client::ask::<()>(&Request::Forward(wanted));
    }
}

/// Sends the reply that is owed, if one is, and waits for a call or a doorbell.
#[inline]
pub(crate) fn receive(seen: u32, reply: &mut Option<MessageInfo>) -> Option<(u8, MessageInfo)> {
    let sleep = &Sleep::block(seen, None, Doing::Any);
    if !boot::record().receives_calls {
        park::park(sleep);
        return None;
    }
    if state::scheduler().is_some() {
        return receive_in_task(sleep, reply);
    }
    let mut received = None;
    park::block(sleep, || {
        let message = match reply {
            Some(reply) => CALLS.reply_recv(reply.label() | ANSWERED, reply.words()),
            None => CALLS.recv(),
        };
        *reply = None;
        received = Some(call_in(&message));
        0
    });
    // If something had rung already, look all the same: a busy channel must not shut callers out.
    received.unwrap_or_else(|| poll(reply))
}

/// A call rings nothing, and blocking for one would stop every task, so a task polls.
fn receive_in_task(sleep: &Sleep, reply: &mut Option<MessageInfo>) -> Option<(u8, MessageInfo)> {
    let call = poll(reply);
    if call.is_none() {
        let deadline = Some(clock::now() + Duration::from_millis(1));
        park::park(&Sleep { deadline, ..*sleep });
    }
    call
}

fn poll(owed: &mut Option<MessageInfo>) -> Option<(u8, MessageInfo)> {
    if let Some(owed) = owed.take() {
        reply(Some(&owed));
    }
    critical::with(|| call_in(&CALLS.nb_recv()))
}

pub(crate) fn reply(reply: Option<&MessageInfo>) {
    critical::with(|| match reply {
        Some(reply) => sel4_abi::reply(reply.label() | ANSWERED, reply.words()),
        None => sel4_abi::reply(0, &[]),
    });
}

fn call_in(message: &Message) -> Option<(u8, MessageInfo)> {
    let id = message.badge().checked_sub(CALL_BADGE)?;
    Some((id as u8, copy(message)))
}

#[inline]
fn copy(message: &Message) -> MessageInfo {
    MessageInfo::received(message.label(), message.info().length(), |at| {
        message.word(at)
    })
}
