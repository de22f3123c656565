//! Reads what a child asks or reports, and answers it in its turn. Nothing that it says is trusted.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::fence;

use serde::Serialize;
use uicom_plan::boot::Status;
use uicom_plan::microkit::READY_LABEL;
use uicom_plan::protocol::{self, Ending, MAX_MESSAGE, REQUEST_LABEL, Refusal, Request};
use uicom_plan::supervision::{Console, Finished, LOG_DELAY, Life, Supervised};
use uicom_plan::system::PdId;
use zerocopy::IntoBytes;

use crate::domain::Hold;
use crate::machine::Machine;
use crate::postmortem;
use crate::supervisor::Supervisor;

/// How many notifications a domain that obeys a hold can still deliver: one that it had sent, and
/// one that it was about to.
const LATE_SIGNALS: u32 = 2;

/// An encoded `Result<T, Refusal>`.
struct Reply {
    words: [u64; MAX_MESSAGE / 8],
    len: usize,
}

impl Reply {
    fn new<T: Serialize>(result: Result<T, Refusal>) -> Self {
        let mut words = [0; _];
        let len = protocol::encode(&result, words.as_mut_bytes()).expect("every reply fits");
        Self { words, len }
    }

    fn words(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

impl<M: Machine> Supervisor<M> {
    /// Takes a message on the Endpoint: a child waits to be started, or has faulted.
    pub(crate) fn on_message(
        &mut self,
        child: u8,
        label: u64,
        words: &[u64],
    ) -> Result<(), Finished> {
        let Some(domain) = self.domains.iter().find(|it| it.child == Some(child)) else {
            return Ok(());
        };
        let pd = domain.pd;
        if label == READY_LABEL && !domain.has_started && !domain.is_down() {
            self.on_ready(pd);
        } else if domain.life != Life::Running && (domain.has_started || domain.is_down()) {
            domain.suspend(&self.machine);
        } else {
            self.logs.before_answering(self, pd, None);
            let began = self.machine.ticks();
            self.on_fault(pd, label, words)?;
            self.ledger.charge(pd, began, self.machine.ticks() - began);
        }
        Ok(())
    }

    fn on_fault(&mut self, pd: PdId, label: u64, words: &[u64]) -> Result<(), Finished> {
        self[pd].suspend(&self.machine);
        let (ending, what) = postmortem::describe(&self[pd], label, words);
        self.say(format_args!("{} faulted: {what}", self.name(pd)));
        let trace = postmortem::backtrace_of_thread(&self.machine, &self[pd]);
        self.on_end(pd, ending, trace)
    }

    /// The children in this mask have notified the supervisor.
    pub(crate) fn on_notified(&mut self, children: u64) -> Result<(), Finished> {
        for (pd, _) in self.plan.system.pds() {
            if self[pd].child.is_none_or(|id| children >> id & 1 == 0) {
                continue;
            }
            let Some(hold) = &mut self[pd].hold else {
                self.attend(pd)?;
                continue;
            };
            // Its capability cannot be taken away, so only this keeps a flood from core 0.
            hold.signals += 1;
            if hold.signals > LATE_SIGNALS {
                self[pd].suspend(&self.machine);
            }
            self.ledger.charge(pd, self.machine.ticks(), 0);
        }
        Ok(())
    }

    /// Does what the mailbox of `pd` asks, and holds it if that has taken it over its share.
    fn attend(&mut self, pd: PdId) -> Result<(), Finished> {
        let mut began = self.machine.ticks();
        self[pd].read_alarm();
        if self.activity(pd).is_some_and(|it| it.log.has_rung()) {
            self.logs.print_from(self.now() + LOG_DELAY);
        }
        self.serve_request(pd, &mut began)?;
        let now = self.machine.ticks();
        self.ledger.charge(pd, began, now - began);
        if let (Some(until), Some(shared)) = (self.ledger.turn_of(pd, now), self[pd].shared) {
            shared.record().is_held.store(true, Relaxed);
            self[pd].hold = Some(Hold { until, signals: 0 });
        }
        Ok(())
    }

    pub(crate) fn end_hold_if_due(&mut self, pd: PdId, now: u64) -> Result<(), Finished> {
        let hold = self[pd].hold.take_if(|hold| hold.until <= now);
        let (Some(hold), Some(shared), Some(child)) = (hold, self[pd].shared, self[pd].child)
        else {
            return Ok(());
        };
        shared.record().is_held.store(false, Relaxed);
        // Pairs with the fence before a domain reads that flag. Without both, it could keep silent
        // about something that we then miss in its mailbox.
        fence(SeqCst);
        if hold.signals > LATE_SIGNALS {
            self.machine.resume(child, &self.machine.registers(child));
        }
        self.attend(pd)
    }

    /// There is no reply to a request that ends the domain. `began` moves past the printing of logs.
    fn serve_request(&mut self, pd: PdId, began: &mut u64) -> Result<(), Finished> {
        let (Some(shared), Some(child)) = (self[pd].running(), self[pd].child) else {
            return Ok(());
        };
        let mailbox = shared.mailbox;
        let len = mailbox
            .message
            .len()
            .min(mailbox.request_len.load(Acquire) as usize);
        if len == 0 {
            return Ok(());
        }
        let words = mailbox.message.each_ref().map(|word| word.load(Relaxed));
        let Some(request) = protocol::decode(words[..len].as_bytes()) else {
            return self.on_fault(pd, REQUEST_LABEL, &[]);
        };
        self.logs.before_answering(self, pd, Some(&request));
        *began = self.machine.ticks();
        let reply = self.answer(pd, request)?;
        self.publish();
        if let Some(reply) = reply {
            for (place, &word) in mailbox.message.iter().zip(reply.words()) {
                place.store(word, Relaxed);
            }
            mailbox.request_len.store(0, Release);
            self.machine.notify(child);
        }
        Ok(())
    }

    fn answer(&mut self, pd: PdId, request: Request) -> Result<Option<Reply>, Finished> {
        let name = self.name(pd);
        Ok(Some(match request {
            Request::Exit => return self.on_end(pd, Ending::Exited, Vec::new()).map(|()| None),
            Request::Fail(error) => {
                self.last_words(name, "returned an error", error);
                return self.on_end(pd, Ending::Failed, Vec::new()).map(|()| None);
            }
            Request::Panic { text, frame } => {
                self.last_words(name, "panicked", text);
                let trace = postmortem::backtrace(&self[pd], frame);
                return self.on_end(pd, Ending::Panicked, trace).map(|()| None);
            }
            Request::FlushLog => Reply::new(Ok(self.logs.is_printed(self, pd))),
            Request::Report(body) => Reply::new(self.report(body)),

            Request::Listen(service) => Reply::new(self.listen(pd, service)),
            Request::Accept(listener) => Reply::new(self.accept(pd, listener)),
            Request::Connect(service) => Reply::new(self.connect(pd, service)),
            Request::Close(id) => Reply::new(self.close(pd, id)),
            Request::CutOff(id) => Reply::new(self.cut_off(pd, id)),
            Request::HangUp(id) => {
                let severed = self.broker.sever(pd, id, Status::Closed, Status::Closed);
                Reply::new(severed.map(drop))
            }

            Request::MapStack(len) => Reply::new(self.allocate(pd, len)),
            Request::UnmapStack(start) => Reply::new(self.free(pd, start)),
            Request::Region(region) => Reply::new(self.region(pd, region)),
            Request::Irq(id) => Reply::new(self.irq(pd, id)),
            Request::IoPorts(id) => Reply::new(self.io_ports(pd, id)),
            Request::Device(device) => Reply::new(self.device(pd, device)),
            Request::FindPool(pool) => Reply::new(self.find_pool(pd, pool)),
            Request::Pool(number) => Reply::new(self.pool(pd, number)),

            Request::ChildEnding(id) => Reply::new(self.child_ending(pd, id)),
            Request::RestartChild(id) => Reply::new(self.restart_child(pd, id)),
            Request::StopChild(id) => Reply::new(self.stop_child(pd, id)?),

            Request::ReadInput(most) => {
                Reply::new(self.run.borrow_mut().read_input(self, pd, most))
            }
            Request::Power(power) => Reply::new(self.run.borrow_mut().ask_power(self, pd, power)),

            // The rest are for uicom's own kernel.
            _ => Reply::new(Err::<(), _>(Refusal::Invalid)),
        }))
    }
}
