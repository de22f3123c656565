//! Puppets, and the orders that a runner gives them.

use core::fmt::Debug;
use core::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uicom_pd::microkit::{Channel, Child, Ending, MessageInfo};
use uicom_plan::protocol::{self, End, Refusal, Request, Resources};
use zerocopy::IntoBytes;

use crate::death::Death;
use crate::raw;

/// Longer than anything should take, even on a busy host.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// What a puppet can be told to do. Each is answered with a word, unless it says otherwise.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order<'a> {
    /// Answers with the root's reply.
    #[serde(borrow)]
    Ask(Request<'a>),
    Die(Death),
    /// Connects through `uicom-pd`, and keeps the connection.
    Connect(&'a str),
    Read(u64),
    Write(u64, u64),
    /// Signals the Notification in a slot.
    Signal(u64),
    /// Executes SENDUIPI with an index.
    Interrupt(u64),
    /// Makes the puppet's own user interrupts signal the Notification in a slot.
    Redirect(u64),
    Restarts,
    /// Adds one to a variable that the program's file sets to 100, and one to one that starts zero.
    Count,
    ApicId,
    /// The number of slots that hold a capability, other than those to the root.
    Capabilities,
    /// Gives how much the word at an address grew while the puppet spun for a while.
    Watch(u64),
    /// Answers first, and then does this.
    Then(Job),
}

/// Something that takes a puppet's time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Job {
    /// Adds to the word at an address for ever.
    Increment(u64),
    /// Calls the root for ever.
    Pester(RootThread),
    /// The same, without waiting for answers.
    PesterOneWay(RootThread),
    /// Logs for ever.
    Log,
    /// Rings its log's doorbell for ever, unasked.
    RingLog,
    /// Sends on the Endpoint in a slot.
    Send(u64),
    /// Dies once the runner has had time to fall asleep.
    Die(Death),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum RootThread {
    Main,
    Timer,
}

impl RootThread {
    /// A request that it answers, and that changes nothing.
    pub fn request(self) -> Request<'static> {
        match self {
            Self::Main => Request::Resources,
            Self::Timer => Request::Alarm(None),
        }
    }
}

/// The puppet that has this id, as a channel and, if it is one, as a child.
#[derive(Clone, Copy, Debug)]
pub struct Puppet(pub usize);

impl Puppet {
    /// Gives `None` if the puppet has ended.
    pub fn try_order(self, order: Order) -> Option<u64> {
        self.call(order).map(|reply| reply.words()[0])
    }

    #[track_caller]
    pub fn order(self, order: Order) -> u64 {
        self.try_order(order).expect("the puppet has ended")
    }

    #[track_caller]
    pub fn ask<T: DeserializeOwned>(self, request: Request) -> Result<T, Refusal> {
        raw::decode(self.relay(request).words())
    }

    #[track_caller]
    pub fn connect(self, service: &str) -> Result<End<'static>, Refusal> {
        raw::decode(self.relay(Request::Connect(service)).words()).map(raw::nameless)
    }

    #[track_caller]
    pub fn relay(self, request: Request) -> MessageInfo {
        self.call(Order::Ask(request))
            .expect("the puppet has ended")
    }

    /// Returns once the root has dealt with the death.
    #[track_caller]
    pub fn kill(self, death: Death) {
        assert_eq!(self.try_order(Order::Die(death)), None, "it survived");
        raw::resources();
    }

    /// How the puppet, which is a child, ends.
    #[track_caller]
    pub fn ending(self) -> Ending {
        self.child().wait_until(PATIENCE).unwrap()
    }

    /// Starts a child afresh, and waits until it takes orders.
    pub fn renew(self) -> Self {
        self.child().restart().unwrap();
        self.order(Order::Restarts);
        self
    }

    pub fn child(self) -> Child {
        Child::new(self.0)
    }

    fn call(self, order: Order) -> Option<MessageInfo> {
        let mut words = [0u64; MessageInfo::MAX_COUNT];
        let len = protocol::encode(&order, words.as_mut_bytes()).expect("the order fits");
        let message = MessageInfo::new(0, &words[..len]).unwrap();
        match Channel::new(self.0).pp_call(&message) {
            Ok(reply) => Some(reply),
            Err(denied) if denied.error() == uicom::Error::PeerCrashed => None,
            Err(denied) => panic!("{denied}"),
        }
    }
}

/// Runs `round` many times, and checks that the root then has all that it had before.
///
/// The first rounds are not counted: the root's lists keep the room that they once needed.
#[track_caller]
pub fn assert_nothing_leaks(rounds: u32, mut round: impl FnMut()) {
    (0..3).for_each(|_| round());
    let before = raw::resources();
    (0..rounds).for_each(|_| round());
    assert_eq!(raw::resources(), before);
}

/// All but the root's heap, which [`assert_nothing_leaks`] covers.
pub fn kernel_resources() -> impl PartialEq + Debug {
    Resources {
        root_heap: 0,
        ..raw::resources()
    }
}
