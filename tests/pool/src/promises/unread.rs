//! Buffers in messages that nobody reads.

use core::cell::RefCell;

use uicom::message::{Decoder, Encoder, Shape};
use uicom::{Buffer, Channel, Error, Message};

use super::{BRIEFLY, Outcome, Rig, contents};
use crate::hand::HandClient;
use crate::layout::PAIR;

pub fn closing_frees_what_was_not_received(rig: &mut Rig) -> Outcome {
    let (mut line, mut other) = (rig.line::<Buffer>("middle")?, rig.hand("middle"));
    let elsewhere = other.start_echo(rig.filled(b"elsewhere"))?;
    for text in [b"one", b"two"] {
        other.keep(rig.filled(text))?;
        other.put_on_line()?;
    }
    line.try_send(rig.filled(b"out"))?;
    assert_eq!(rig.main.available(), 0);

    // The peer still has its end, and may yet receive.
    drop(line);
    assert_eq!(rig.main.available(), 2);
    other.close_line()?;
    assert_eq!(rig.main.available(), 3);
    assert_eq!(contents(&elsewhere.wait(&mut other)?), b"elsewhere");
    Ok(())
}

pub fn what_was_sent_before_closing_still_arrives(rig: &mut Rig) -> Outcome {
    let mut unaccepted = Channel::<Buffer>::new(rig.pd.connect("middle-line").unwrap());
    unaccepted.try_send(rig.filled(b"parting gift"))?;
    drop(unaccepted);
    assert_eq!(rig.main.available(), 3);
    rig.middle.open_line()?;
    assert_eq!(rig.middle.take_from_line()?, Some(true));
    assert_eq!(contents(&rig.middle.give()?.unwrap()), b"parting gift");
    Ok(())
}

/// A buffer whose receiver closes after the sender has found the connection open.
#[derive(Debug)]
struct TooLate(Buffer, RefCell<HandClient>);

impl Message<'_> for TooLate {
    const SHAPE: Shape = Buffer::SHAPE;

    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.1.borrow_mut().close_line().unwrap();
        self.0.encode(output)
    }

    fn decode(_: &mut Decoder<'_>) -> Result<Self, Error> {
        Err(Error::Malformed)
    }
}

pub fn a_buffer_sent_as_its_receiver_closes_is_freed(rig: &mut Rig) -> Outcome {
    let mut line = rig.line("middle")?;
    line.try_send(TooLate(rig.filled(b"late"), rig.hand("middle").into()))?;
    assert_eq!(rig.main.available(), 3);
    drop(line);
    assert_eq!(rig.main.available(), 4);
    Ok(())
}

/// A message whose sending fails after its buffers are written, and after its receiver has acted.
struct Doomed<'a>(&'a [Buffer; 3], &'a dyn Fn());

impl Message<'_> for Doomed<'_> {
    const SHAPE: Shape = <[Buffer; 3]>::SHAPE;

    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.0.encode(output)?;
        self.1();
        output.write_bytes(&[0; 300])
    }

    fn decode(_: &mut Decoder<'_>) -> Result<Self, Error> {
        Err(Error::Malformed)
    }
}

fn fail_to_send(rig: &mut Rig, meanwhile: fn(&mut HandClient)) -> Outcome {
    let mut other = rig.pool(PAIR).try_alloc()?;
    other.fill(b"two")?;
    let buffers = [rig.filled(b"one"), other, rig.filled(b"six")];
    let hand = RefCell::new(rig.hand("middle"));
    let meanwhile = || meanwhile(&mut hand.borrow_mut());
    let failed = rig.line("middle")?.try_send(Doomed(&buffers, &meanwhile));
    assert_eq!(failed.unwrap_err().error(), Error::TooLarge);

    rig.middle = rig.hand("middle");
    assert_eq!(rig.main.available(), 2);
    for (buffer, text) in buffers.into_iter().zip([b"one", b"two", b"six"]) {
        assert_eq!(contents(&rig.middle.echo(buffer)?), text);
    }
    Ok(())
}

pub fn a_failed_send_keeps_its_buffers_though_the_receiver_closes(rig: &mut Rig) -> Outcome {
    fail_to_send(rig, |hand| hand.close_line().unwrap())
}

pub fn a_failed_send_keeps_its_buffers_though_the_receiver_dies(rig: &mut Rig) -> Outcome {
    fail_to_send(rig, |hand| _ = hand.crash().unwrap_err())
}

pub fn a_late_answer_is_freed(rig: &mut Rig) -> Outcome {
    let mut line: Channel<Buffer> = rig.line("middle")?;
    let failed = line.call_until(rig.filled(b"asked"), BRIEFLY).unwrap_err();
    assert_eq!(failed.error(), Error::TimedOut);
    rig.middle.take_from_line()?;
    rig.middle.put_on_line()?;
    rig.middle.keep(rig.filled(b"next"))?;
    rig.middle.put_on_line()?;
    assert_eq!(contents(&line.try_recv()?), b"next");
    assert_eq!(rig.main.available(), 4);
    Ok(())
}

pub fn the_result_of_a_dropped_call_is_freed(rig: &mut Rig) -> Outcome {
    let wanted = rig.middle.start_echo(rig.filled(b"wanted"))?;
    let answered = rig.middle.start_echo(rig.filled(b"answered"))?;
    rig.middle.answer()?;
    drop(answered);
    assert_eq!(rig.main.available(), 3);

    // The server is busy, so it answers this after it has been dropped.
    rig.middle.let_go(20)?;
    drop(rig.middle.start_echo(rig.filled(b"unanswered"))?);
    rig.middle.answer()?;
    assert_eq!(rig.main.available(), 3);

    let timed_out = rig.middle.echo_later_until(rig.filled(b"slow"), BRIEFLY);
    assert_eq!(timed_out.unwrap_err().error(), Error::TimedOut);
    rig.middle.answer()?;
    assert_eq!(rig.main.available(), 3);
    assert_eq!(contents(&wanted.wait(&mut rig.middle)?), b"wanted");
    Ok(())
}

#[uicom::service]
trait NewerHand {
    fn juggle(&mut self, buffer: Buffer);
    fn keep(&mut self, buffer: Buffer, days: u8) -> bool;
}

pub fn the_arguments_of_a_refused_call_are_freed(rig: &mut Rig) -> Outcome {
    let mut newer = NewerHandClient::new(rig.pd.connect("middle").unwrap());
    let unknown = newer.juggle(rig.filled(b"unknown")).unwrap_err();
    let changed = newer.keep(rig.filled(b"changed"), 1).unwrap_err();
    assert_eq!(unknown.error(), Error::UnknownMethod);
    assert_eq!(changed.error(), Error::TypeMismatch);
    assert_eq!(rig.main.available(), 4);
    Ok(())
}

pub fn the_events_of_a_dropped_subscription_are_freed(rig: &mut Rig) -> Outcome {
    let mut events = rig.middle.watch()?;
    for text in [b"one", b"two", b"six"] {
        rig.middle.keep(rig.filled(text))?;
    }
    rig.middle.emit()?;
    let first = events.next(&rig.middle)?.unwrap();
    drop(events);
    assert_eq!((rig.main.available(), contents(&first)), (3, b"one".into()));
    Ok(())
}
