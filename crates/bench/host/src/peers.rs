//! The baselines that work between threads.

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use rtrb::RingBuffer;

use crate::round::{ALL_CALLS, ALL_MESSAGES, Round, STREAM_BATCH, STREAM_DEPTH, Sink, Words, spin};

/// In a shallow queue the producer often reads the consumer's index, and two queues share a line.
const DEPTH: usize = 1024;

/// CPUs fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU64);

/// Leaks a queue, or every round would get the same lines.
fn leaked<A, B>((producer, consumer): (A, B)) -> (ManuallyDrop<A>, ManuallyDrop<B>) {
    (ManuallyDrop::new(producer), ManuallyDrop::new(consumer))
}

/// The limit: one line each way, and nothing in it but the number.
pub(crate) fn bare(round: &mut Round) -> Result<()> {
    let [Line(there), Line(back)] = &*Box::leak(Box::<[Line; 2]>::default());
    let wait = |line: &AtomicU64, value| spin(|| (line.load(Acquire) == value).then_some(value));
    round.beside(
        || (1..=ALL_CALLS).for_each(|number| back.store(wait(there, number.into()), Release)),
        |round| {
            round.calls(|number| {
                there.store(number + 1, Release);
                wait(back, number + 1)
            });
        },
    );
    Ok(())
}

pub(crate) fn rtrb(round: &mut Round) -> Result<()> {
    let (mut ask, mut asked) = leaked(RingBuffer::<u64>::new(DEPTH));
    let (mut answer, mut answered) = leaked(RingBuffer::new(DEPTH));
    round.beside(
        move || {
            for _ in 0..ALL_CALLS {
                let number = spin(|| asked.pop().ok());
                answer.push(number + 1).expect("there is room");
            }
        },
        move |round| {
            round.calls(|number| {
                ask.push(number).expect("there is room");
                spin(|| answered.pop().ok())
            });
        },
    );
    Ok(())
}

pub(crate) fn crossbeam(round: &mut Round) -> Result<()> {
    let (ask, asked) = leaked(crossbeam_channel::bounded::<u64>(DEPTH));
    let (answer, answered) = leaked(crossbeam_channel::bounded(DEPTH));
    round.beside(
        move || {
            for _ in 0..ALL_CALLS {
                let number = spin(|| asked.try_recv().ok());
                answer.try_send(number + 1).expect("there is room");
            }
        },
        move |round| {
            round.calls(|number| {
                ask.try_send(number).expect("there is room");
                spin(|| answered.try_recv().ok())
            });
        },
    );
    Ok(())
}

/// Both sides work in chunks, which is rtrb's quickest way.
pub(crate) fn rtrb_stream(round: &mut Round) -> Result<()> {
    let (mut producer, mut consumer) = leaked(RingBuffer::<Words>::new(STREAM_DEPTH));
    let some = |slots: usize| (slots > 0).then_some(slots.min(STREAM_BATCH));
    round.beside(
        move || {
            let mut sink = Sink::default();
            while sink.messages < ALL_MESSAGES {
                let count = spin(|| some(consumer.slots()));
                let chunk = consumer.read_chunk(count).expect("they are there");
                chunk.into_iter().for_each(|words| sink.take(words));
            }
            sink.check();
        },
        move |round| {
            round.stream(|messages| {
                while messages.len() > 0 {
                    let count = spin(|| some(producer.slots()));
                    let chunk = producer.write_chunk_uninit(count).expect("there is room");
                    chunk.fill_from_iter(&mut *messages);
                }
            });
        },
    );
    Ok(())
}

/// One message at a time. A ring of uicom's default geometry has the memory of 26, and slots for 4.
pub(crate) fn rtrb_single<const CAPACITY: usize>(round: &mut Round) -> Result<()> {
    let (mut producer, mut consumer) = leaked(RingBuffer::<Words>::new(CAPACITY));
    round.beside(
        move || {
            let mut sink = Sink::default();
            (0..ALL_MESSAGES).for_each(|_| sink.take(spin(|| consumer.pop().ok())));
            sink.check();
        },
        move |round| {
            round.stream(|messages| messages.for_each(|words| spin(|| producer.push(words).ok())));
        },
    );
    Ok(())
}
