//! Does what the runner of a suite orders.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::arch::{asm, x86_64::__cpuid};
use core::mem;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use sel4_abi::cap::{Endpoint, IrqHandler, Notification};
use system_tests::raw;
use system_tests::{Job, Order};
use uicom_pd::microkit::{Channel, Handler, MessageInfo};
use uicom_pd::{Error, Pd};
use uicom_plan::boot::slot;
use uicom_plan::protocol::{self, REQUEST_LABEL};
use zerocopy::IntoBytes;

static IN_DATA: AtomicU64 = AtomicU64::new(100);
static IN_BSS: AtomicU64 = AtomicU64::new(0);

struct Puppet {
    pd: Pd,
    job: Option<Job>,
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let mut puppet = Puppet { pd, job: None };
    loop {
        pd.run(&mut puppet)?;
        puppet.job.take().into_iter().for_each(|job| work(pd, job));
    }
}

impl Handler for Puppet {
    type Error = Error;

    fn protected(&mut self, _: Channel, message: &MessageInfo) -> Result<MessageInfo, Error> {
        let word = match protocol::decode(message.words().as_bytes()).ok_or("not an order")? {
            Order::Ask(request) => return Ok(MessageInfo::new(0, &raw::exchange(request))?),
            Order::Read(address) => raw::read(address),
            Order::Restarts => self.pd.restarts().into(),
            Order::Count => IN_DATA.fetch_add(1, Relaxed) + IN_BSS.fetch_add(1, Relaxed),
            Order::ApicId => (__cpuid(1).ebx >> 24).into(),
            Order::Capabilities => capabilities(),
            Order::Watch(address) => watch(address),
            other => self.act(other).map(|()| 0)?,
        };
        Ok(MessageInfo::new(0, &[word])?)
    }

    fn is_done(&self) -> bool {
        self.job.is_some()
    }
}

impl Puppet {
    /// Obeys an order that has no answer.
    fn act(&mut self, order: Order) -> Result<(), Error> {
        match order {
            Order::Die(death) => death.suffer(),
            Order::Connect(service) => mem::forget(self.pd.connect(service)?),
            Order::Write(address, value) => raw::write(address, value),
            // SAFETY: what this test sends through it leaves its memory and threads alone.
            Order::Signal(slot) => unsafe { Notification::from_bits(slot) }.signal(),
            // SAFETY: it interrupts another domain, or faults.
            Order::Interrupt(index) => unsafe { asm!("senduipi {}", in(reg) index) },
            // SAFETY: what this test sends through it leaves its memory and threads alone.
            Order::Redirect(to) => unsafe { IrqHandler::from_bits(slot::UINTR_IRQ) }
                // SAFETY: what this test sends through it leaves its memory and threads alone.
                .irq_handler_set_notification(unsafe { Notification::from_bits(to) })
                .unwrap(),
            Order::Then(job) => self.job = Some(job),
            _ => unreachable!("{order:?} has an answer"),
        }
        Ok(())
    }
}

fn work(pd: Pd, job: Job) {
    match job {
        Job::Increment(address) => loop {
            raw::write(address, raw::read(address) + 1);
            core::hint::spin_loop();
        },
        Job::Pester(thread) => loop {
            raw::exchange(thread.request());
        },
        Job::PesterOneWay(thread) => loop {
            let request = thread.request();
            raw::endpoint_for(request).send(REQUEST_LABEL, &raw::encode(request));
        },
        Job::Log => loop {
            log::info!("{:.<100}", "");
        },
        Job::RingLog => loop {
            // SAFETY: a signal leaves its memory and threads alone.
            unsafe { Notification::from_bits(slot::LOG) }.signal();
        },
        // SAFETY: what this test sends through it leaves its memory and threads alone.
        Job::Send(slot) => unsafe { Endpoint::from_bits(slot) }.send(0, &[]),
        Job::Die(death) => {
            pd.sleep(Duration::from_millis(50)).unwrap();
            death.suffer()
        }
    }
}

/// A receive-only Endpoint answers as an empty slot does, so it is not counted.
fn capabilities() -> u64 {
    let is_empty = |slot| {
        // SAFETY: no object takes this label as an order to do anything.
        let reply = unsafe { sel4_abi::invoke(slot, 0, &[], &[]) };
        matches!(reply, Err(sel4_abi::Error::InvalidCapability))
    };
    let slots = (slot::WAKE..256).filter(|&slot| slot != slot::TIMER);
    slots.filter(|&slot| !is_empty(slot)).count() as u64
}

fn watch(address: u64) -> u64 {
    // Several of the kernel's time slices.
    let (before, end) = (raw::read(address), raw::ticks() + raw::ticks_in_ms(40));
    while raw::ticks() < end {
        core::hint::spin_loop();
    }
    raw::read(address) - before
}
