//! The domains that the tests call, and that call back.

use core::time::Duration;

use uicom::{Channel, Error, Message, Wait};
use uicom_pd::Pd;
use uicom_pd::microkit::{self, MessageInfo};

/// Longer than the root takes to end a deadlock.
pub(crate) const LONG: Duration = Duration::from_millis(1200);

/// How a peer calls `left`.
#[derive(Clone, Copy, Debug, Message)]
pub(crate) enum Way {
    Blocking,
    Polling,
    Future,
    WithDeadline,
    ThroughThird,
    /// It only waits for a message.
    Receiving,
}

#[derive(Clone, Copy, Debug, PartialEq, Message)]
pub(crate) enum Ended {
    Answered,
    TimedOut,
    Deadlock,
    Closed,
}

#[uicom::service]
pub(crate) trait Left {
    fn ping(&mut self, reply: uicom::Reply<()>);
    fn release(&mut self);
}

#[uicom::service]
pub(crate) trait Peer {
    fn call_back(&mut self, way: Way) -> Ended;
    fn nothing(&mut self) {}
    fn sleep(&mut self);
    fn spin(&mut self);
    /// Sleeps, and then has `left` answer the call that it keeps.
    fn release_later(&mut self);
}

pub(crate) struct Obliging(pub(crate) Pd);

fn call_left(pd: Pd, way: Way) -> Result<(), Error> {
    let connection = pd.connect("left")?;
    match way {
        Way::Polling => drop(connection.set_wait(Wait::Poll)?),
        // This leaves an alarm set, which must not pass for a reason to wait.
        Way::Future => PeerClient::new(pd.connect("third")?).nothing_until(100 * LONG)?,
        Way::Receiving => return Channel::<()>::new(connection).recv(),
        _ => {}
    }
    let mut left = LeftClient::new(connection);
    match way {
        Way::Future => pd.block_on(left.ping_async())?,
        Way::WithDeadline => left.ping_until(LONG),
        _ => left.ping(),
    }?;
    // An answer that came first is delivered even if the root has ended the connection.
    left.check()
}

pub(crate) fn ended(result: Result<(), Error>) -> Ended {
    match result {
        Ok(()) => Ended::Answered,
        Err(Error::TimedOut) => Ended::TimedOut,
        Err(Error::Deadlock) => Ended::Deadlock,
        Err(Error::Closed) => Ended::Closed,
        Err(error) => panic!("{error}"),
    }
}

impl Peer for Obliging {
    fn call_back(&mut self, way: Way) -> Ended {
        if let Way::ThroughThird = way {
            let mut third = PeerClient::new(self.0.connect("third").unwrap());
            return third.call_back(Way::Blocking).unwrap();
        }
        ended(call_left(self.0, way))
    }

    fn sleep(&mut self) {
        self.0.sleep(LONG).unwrap();
    }

    fn spin(&mut self) {
        let end = self.0.now() + LONG;
        while self.0.now() < end {
            core::hint::spin_loop();
        }
    }

    fn release_later(&mut self) {
        self.sleep();
        let mut left = LeftClient::new(self.0.connect("left").unwrap());
        left.release().unwrap();
    }
}

impl microkit::Handler for Obliging {
    type Error = Error;

    fn protected(&mut self, _: microkit::Channel, _: &MessageInfo) -> Result<MessageInfo, Error> {
        MessageInfo::new(self.call_back(Way::Blocking) as u64, &[])
    }
}
