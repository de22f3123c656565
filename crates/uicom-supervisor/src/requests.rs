//! Reads a child's message, and answers it. Nothing in the message is trusted.

use alloc::vec::Vec;

use serde::Serialize;
use uicom_plan::boot::Status;
use uicom_plan::microkit::READY_LABEL;
use uicom_plan::protocol::{self, Ending, MAX_MESSAGE, REQUEST_LABEL, Refusal, Request};
use uicom_plan::supervision::{Console, Finished, Life};
use uicom_plan::system::PdId;
use zerocopy::IntoBytes;

use crate::machine::Machine;
use crate::postmortem;
use crate::supervisor::Supervisor;

/// An encoded `Result<T, Refusal>`.
pub(crate) struct Reply {
    words: [u64; MAX_MESSAGE / 8],
    len: usize,
}

impl Reply {
    fn new<T: Serialize>(result: Result<T, Refusal>) -> Self {
        let mut words = [0; _];
        let len = protocol::encode(&result, words.as_mut_bytes()).expect("every reply fits");
        Self { words, len }
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

impl<M: Machine> Supervisor<M> {
    /// Takes a request or a fault. There is no reply if the child has ended, has been started, or
    /// must wait for its turn.
    pub(crate) fn serve(
        &mut self,
        child: u8,
        label: u64,
        words: &[u64],
    ) -> Result<Option<Reply>, Finished> {
        let Some(domain) = self.domains.iter().find(|it| it.child == Some(child)) else {
            return Ok(None);
        };
        let (pd, is_uicom) = (domain.pd, domain.shared.is_some());
        let began = self.machine.ticks();
        if label == READY_LABEL && !domain.has_started && !domain.is_down() {
            self.on_ready(pd);
            return Ok(None);
        }
        if domain.life != Life::Running && (domain.has_started || domain.is_down()) {
            domain.suspend(&self.machine);
            return Ok(None);
        }
        if label == REQUEST_LABEL
            && is_uicom
            && domain.has_started
            && let Some(request) = protocol::decode(words.as_bytes())
        {
            if let Some(turn) = self.ledger.turn_of(pd, began) {
                // There is one Reply object, so no answer can be kept for later. But a thread that
                // is suspended in a call makes it again when it is resumed.
                domain.suspend(&self.machine);
                self[pd].held_until = Some(turn);
                return Ok(None);
            }
            let reply = self.answer(pd, request)?;
            self.publish();
            self.ledger.charge(pd, began, self.machine.ticks() - began);
            return Ok(reply);
        }
        domain.suspend(&self.machine);
        let (ending, what) = postmortem::describe(domain, label, words);
        self.say(format_args!("{} faulted: {what}", self.name(pd)));
        let trace = postmortem::backtrace_of_thread(&self.machine, domain);
        self.on_end(pd, ending, trace)?;
        self.ledger.charge(pd, began, self.machine.ticks() - began);
        Ok(None)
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
            Request::Log { level, text } => {
                self.log(name, level, text);
                Reply::new(Ok(()))
            }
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

            // The rest are for uicom's own kernel.
            _ => Reply::new(Err::<(), _>(Refusal::Invalid)),
        }))
    }
}
