//! Answers a domain's request. Nothing in it is trusted.

use uicom::platform::Status;
use uicom_plan::protocol::Ending;

use super::state::{Broker, Caller};
use crate::protocol::{Refusal, Reply, Request, Start};

impl Broker {
    pub(crate) fn answer(&mut self, Caller { pd }: Caller, request: Request<'_>) -> Reply {
        match request {
            Request::Start => {
                let record = &self.domains[pd];
                let identity = record.identity.clone();
                Reply::with_memory(Ok((Start { identity }, vec![record.mailbox.0.clone()])))
            }
            Request::Connect(name) => Reply::with_memory(self.connect(pd, name)),
            _ if self.domains[pd].ending.is_some() => Reply::new::<()>(Err(Refusal::Ended)),
            Request::Crash => {
                self.reclaim(pd, Ending::Panicked);
                Reply::new(Ok(()))
            }

            Request::Listen(name) => Reply::new(self.listen(pd, name)),
            Request::Unlisten(listener) => Reply::new(self.unlisten(pd, listener)),
            Request::Accept(listener) => {
                Reply::with_memory(self.accept(pd, listener).map(|grant| {
                    let (end, memory) = grant.unzip();
                    (end, memory.unwrap_or_default())
                }))
            }
            Request::Doorbell(id) => Reply::with_memory(self.doorbell(pd, id)),
            Request::Close(id) => Reply::new(self.close(pd, id)),
            Request::CutOff(id) => Reply::new(self.hang_up(pd, id, Status::Misbehaved)),
            Request::HangUp(id) => Reply::new(self.hang_up(pd, id, Status::Closed)),

            Request::FindPool(name) => Reply::new(self.find_pool(pd, name)),
            Request::Pool(number) => Reply::with_memory(self.pool(pd, number)),
        }
    }
}
