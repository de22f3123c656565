//! One publisher and some subscribers. A sample is the time until the last of them has the value.
//!
//! Two cores are all that a machine can be counted on to have, so one thread polls all the
//! subscribers in turn. It answers through a bare word, which costs every library the same.

use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use uicom::Geometry;
use uicom::topic::{Publisher, Subscriber};
use uicom_host::System;

use crate::round::{ALL_CALLS, Round, Words, spin};

/// How many values a subscriber can have unread.
const DEPTH: usize = 4;

pub(crate) fn ours<const SUBSCRIBERS: usize>(round: &mut Round) -> Result<()> {
    let system = System::new();
    system.set_options("topic", Geometry::new(size_of::<Words>(), DEPTH));
    let mut publisher = Publisher::<Words>::new(system.domain("publisher").listen("topic")?)?;
    let domain = system.domain("subscribers");
    let subscribe = || {
        let mut subscriber = Subscriber::<Words>::new(domain.connect("topic").expect("it exists"));
        move || subscriber.try_recv().ok().map(|sample| sample.value)
    };
    fan_out::<SUBSCRIBERS, _>(round, subscribe, |words| {
        publisher.publish(words).expect("it fits");
    });
    Ok(())
}

/// Over its inter-process service, with no more room than it needs.
#[cfg(feature = "iceoryx2")]
pub(crate) fn iceoryx<const SUBSCRIBERS: usize>(round: &mut Round) -> Result<()> {
    use iceoryx2::prelude::*;

    set_log_level(LogLevel::Error);
    let open = || {
        let node = NodeBuilder::new().create::<ipc::Service>()?;
        let name = format!("uicom-bench/{}/topic-{SUBSCRIBERS}", std::process::id());
        let service = node.service_builder(&name.as_str().try_into()?);
        let service = (service.publish_subscribe::<Words>())
            .max_publishers(1)
            .max_subscribers(SUBSCRIBERS)
            .history_size(0)
            .enable_safe_overflow(true)
            .subscriber_max_buffer_size(DEPTH);
        anyhow::Ok((service.open_or_create()?, node))
    };
    let (service, _node) = open()?;
    let publisher = service.publisher_builder().create()?;
    let subscribe = || {
        let (service, node) = open().expect("the publisher has made it");
        let subscriber = service
            .subscriber_builder()
            .create()
            .expect("there is room");
        move || {
            let _outlive = (&service, &node);
            let sample = subscriber.receive().expect("it can be polled");
            sample.map(|sample| *sample)
        }
    };
    fan_out::<SUBSCRIBERS, _>(round, subscribe, |words| {
        publisher.send_copy(words).expect("it is sent");
    });
    Ok(())
}

#[inline(always)]
fn fan_out<const SUBSCRIBERS: usize, S: FnMut() -> Option<Words>>(
    round: &mut Round,
    subscribe: impl Fn() -> S + Send,
    mut publish: impl FnMut(Words),
) {
    #[repr(align(128))]
    struct Line(AtomicU64);

    let (answer, ready) = (&Line(AtomicU64::new(0)), &Barrier::new(2));
    round.beside(
        move || {
            let mut subscribers = [(); SUBSCRIBERS].map(|()| subscribe());
            ready.wait();
            for number in 0..ALL_CALLS.into() {
                for subscriber in &mut subscribers {
                    assert_eq!(spin(&mut *subscriber), [number; _]);
                }
                answer.0.store(number + 1, Release);
            }
        },
        |round| {
            ready.wait();
            round.calls(|number| {
                publish([number; _]);
                spin(|| Some(answer.0.load(Acquire)).filter(|&answer| answer > number))
            });
        },
    );
}
