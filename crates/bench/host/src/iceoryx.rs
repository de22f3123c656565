//! iceoryx2's publish-subscribe, over its inter-process service, polled.

use std::fmt::Debug;
use std::mem::MaybeUninit;
use std::process;
use std::sync::Barrier;

use anyhow::Result;
use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;

use crate::payload::{next_number, word};
use crate::round::{ALL_CALLS, Round, spin};

trait Payload: Debug + ZeroCopySend + 'static {}

impl<T: Debug + ZeroCopySend + 'static> Payload for T {}

struct End<S: Payload, R: Payload> {
    publisher: Publisher<ipc::Service, S, ()>,
    subscriber: Subscriber<ipc::Service, R, ()>,
    _node: Node<ipc::Service>,
}

impl<S: Payload, R: Payload> End<S, R> {
    /// Each service is as small as a ping-pong allows, so that nothing idle is scanned.
    fn new(outgoing: &str, incoming: &str) -> Result<Self> {
        let node = NodeBuilder::new().create::<ipc::Service>()?;
        macro_rules! open {
            ($type:ty, $direction:expr) => {{
                let name = format!("uicom-bench/{}/{}", process::id(), $direction);
                let service = node.service_builder(&name.as_str().try_into()?);
                (service.publish_subscribe::<$type>())
                    .max_publishers(1)
                    .max_subscribers(1)
                    .history_size(0)
                    .subscriber_max_buffer_size(1)
                    .open_or_create()?
            }};
        }
        Ok(Self {
            publisher: open!(S, outgoing).publisher_builder().create()?,
            subscriber: open!(R, incoming).subscriber_builder().create()?,
            _node: node,
        })
    }

    #[inline]
    fn receive(&self, read: impl FnOnce(&R) -> u64) -> u64 {
        read(&spin(|| {
            self.subscriber.receive().expect("it can be polled")
        }))
    }
}

pub(crate) fn round_trip(round: &mut Round) -> Result<()> {
    calls::<u64>(
        round,
        |publisher, number| _ = publisher.send_copy(number).expect("it is sent"),
        |number| number + 1,
    )
}

/// The payload is written and read where it lies, with no copy.
pub(crate) fn payload<const WORDS: usize>(round: &mut Round) -> Result<()> {
    calls::<[u64; WORDS]>(
        round,
        |publisher, number| {
            let mut sample = publisher.loan_uninit().expect("there is one");
            let words: &mut [MaybeUninit<u64>; WORDS] = sample.payload_mut().as_mut();
            for (index, place) in words.iter_mut().enumerate() {
                place.write(word(number, index));
            }
            // SAFETY: every word has been written.
            unsafe { sample.assume_init() }.send().expect("it is sent");
        },
        |words| next_number(words.iter().sum(), WORDS),
    )
}

fn calls<T: Payload>(
    round: &mut Round,
    ask: impl Fn(&Publisher<ipc::Service, T, ()>, u64),
    answer: impl Fn(&T) -> u64 + Sync,
) -> Result<()> {
    set_log_level(LogLevel::Error);
    let (client, in_step) = (End::<T, u64>::new("there", "back")?, Barrier::new(2));
    round.beside(
        || {
            let server = End::<u64, T>::new("back", "there");
            let server = server.expect("the client has made the services");
            in_step.wait();
            for _ in 0..ALL_CALLS {
                let number = server.receive(&answer);
                server.publisher.send_copy(number).expect("it is sent");
            }
            // Its last answer would go with it.
            in_step.wait();
        },
        |round| {
            in_step.wait();
            round.calls(|number| {
                ask(&client.publisher, number);
                client.receive(|&number| number)
            });
            in_step.wait();
        },
    );
    Ok(())
}
