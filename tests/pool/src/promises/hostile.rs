//! Members that forge descriptors, and rewrite their own ledgers to match.

use core::sync::atomic::Ordering::SeqCst;

use uicom::{Buffer, Channel, Error};

use super::{Outcome, Rig, contents};
use crate::access::ledger;
use crate::layout::{
    CONNECTION, DROPPED, ENTRY, HELD, MAIN, MIDDLE, Name, Offer, PAIR, RUNNER, TAKEN, THEIRS,
    WRITTEN, number_of, passed,
};

type Line = Channel<Buffer>;

impl Rig {
    /// Gives `middle` a buffer to lie about.
    fn entrust(&mut self, pool: u8) -> Outcome<Name> {
        let buffer = self.pool(pool).try_alloc()?;
        let name = Name::of(pool, &buffer);
        self.middle.keep(buffer)?;
        Ok(name)
    }

    /// The ticket that the runner expects next from `middle`.
    fn ticket(&self, name: Name) -> u64 {
        let count = &ledger(self.pd, name.pool)[name.word(TAKEN + usize::from(MIDDLE))];
        passed(RUNNER, count.load(SeqCst) >> 8)
    }

    /// Has `middle` write in its ledger that it is sending the runner a buffer.
    fn claim(&mut self, name: Name, connection: u64) -> Outcome<u64> {
        let ticket = self.ticket(name);
        self.middle.poke(name, CONNECTION, connection)?;
        self.middle.poke(name, ENTRY, ticket)?;
        Ok(ticket)
    }

    /// The same, and receives a descriptor that agrees.
    fn counterfeit(&mut self, name: Name, line: &mut Line) -> Outcome<Result<Buffer, Error>> {
        let ticket = self.claim(name, number_of(line))?;
        self.middle.forge(name.descriptor(ticket, 0, 4))?;
        Ok(line.try_recv())
    }

    /// Allocates until that buffer comes round.
    fn allocate_again(&self, name: Name) -> Buffer {
        let mut buffers = (0..4).map(|_| self.filled(b"again"));
        buffers.find(|one| Name::of(MAIN, one) == name).unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// Shows that the forgeries are well made.
    None,
    NeverSent,
    SentOnAnotherConnection,
    WrongTicket,
    TicketForAnother,
    OnlyStaged,
    WrongHome,
    NoSuchHome,
    IndexPastTheLast,
    LargestIndex,
    OneByteTooLong,
    StartsPastTheEnd,
    RangeWraps,
    NoSuchPool,
    LargestPool,
}

pub fn a_bad_descriptor_ends_that_connection_alone(rig: &mut Rig) -> Outcome {
    for fault in [
        Fault::None,
        Fault::NeverSent,
        Fault::SentOnAnotherConnection,
        Fault::WrongTicket,
        Fault::TicketForAnother,
        Fault::OnlyStaged,
        Fault::WrongHome,
        Fault::NoSuchHome,
        Fault::IndexPastTheLast,
        Fault::LargestIndex,
        Fault::OneByteTooLong,
        Fault::StartsPastTheEnd,
        Fault::RangeWraps,
        Fault::NoSuchPool,
        Fault::LargestPool,
    ] {
        let (mut line, mut name): (Line, _) = (rig.line("middle")?, rig.entrust(MAIN)?);
        let (mut ticket, mut range) = (rig.claim(name, number_of(&line))?, (1, 8191));
        let mut home = 0;
        match fault {
            Fault::None => {}
            Fault::NeverSent => rig.middle.poke(name, ENTRY, DROPPED)?,
            Fault::SentOnAnotherConnection => _ = rig.claim(name, number_of(&rig.middle))?,
            Fault::WrongTicket => ticket += 1 << 8,
            Fault::TicketForAnother | Fault::OnlyStaged => {
                ticket += if fault == Fault::OnlyStaged { 0x80 } else { 2 };
                rig.middle.poke(name, ENTRY, ticket)?;
            }
            Fault::WrongHome => home = 1,
            Fault::NoSuchHome => home = 32,
            Fault::IndexPastTheLast => name.index = 6,
            Fault::LargestIndex => name.index = u16::MAX.into(),
            Fault::OneByteTooLong => range.1 += 1,
            Fault::StartsPastTheEnd => range = (8193, 0),
            Fault::RangeWraps => range = (u32::MAX, 2),
            Fault::NoSuchPool => name.pool = 4,
            Fault::LargestPool => name.pool = u8::MAX,
        }
        let [first, second] = name.descriptor(ticket, range.0, range.1);
        rig.middle.forge([first | home << 8, second])?;
        let expected = match fault {
            Fault::None => Ok(8191),
            _ => Err(Error::PeerMisbehaved),
        };
        assert_eq!(line.try_recv().map(|one| one.len()), expected, "{fault:?}");
        assert_eq!(line.check(), expected.map(drop));
        assert_eq!(contents(&rig.middle.echo(rig.filled(b"well"))?), b"well");
        if matches!(fault, Fault::TicketForAnother | Fault::OnlyStaged) {
            rig.middle.poke(name, ENTRY, DROPPED)?;
        }
    }
    // Closing the connection that it was claimed for frees the one that is left.
    rig.middle = rig.hand("middle");
    Ok(())
}

pub fn a_descriptor_cannot_be_replayed(rig: &mut Rig) -> Outcome {
    for still_held in [true, false] {
        let (mut line, name): (Line, _) = (rig.line("middle")?, rig.entrust(MAIN)?);
        let descriptor = name.descriptor(rig.ticket(name), 0, 8192);
        rig.middle.put_on_line()?;
        rig.middle.forge(descriptor)?;
        let first = Some(line.try_recv()?).filter(|_| still_held);
        assert_eq!(line.try_recv().unwrap_err(), Error::PeerMisbehaved);
        assert!(first.is_none_or(|first| first.len() == 8192));
    }
    Ok(())
}

pub fn a_descriptor_of_a_pool_that_is_not_shared_is_refused(rig: &mut Rig) -> Outcome {
    let mut line: Line = rig.line("middle")?;
    let theirs = Name {
        pool: THEIRS,
        index: 0,
    };
    rig.middle.forge(theirs.descriptor(0, 0, 1))?;
    assert_eq!(line.try_recv().unwrap_err(), Error::PeerMisbehaved);

    // These senders are no members, and it does not help that a member vouches for them.
    for (sender, pool) in [("last", PAIR), ("outsider", MAIN)] {
        let (mut line, name): (Line, _) = (rig.line(sender)?, rig.entrust(pool)?);
        let ticket = rig.claim(name, number_of(&line))?;
        rig.hand(sender).forge(name.descriptor(ticket, 0, 1))?;
        assert_eq!(line.try_recv().unwrap_err(), Error::PeerMisbehaved);
    }
    rig.kill_middle();
    Ok(())
}

#[uicom::service]
trait Forger {
    fn keep(&mut self, buffer: Offer) -> bool;
}

pub fn a_forged_argument_fails_that_call_alone(rig: &mut Rig) -> Outcome {
    let mut forger = ForgerClient::new(rig.pd.connect("middle").unwrap());
    let buffer = rig.filled(b"kept here");
    let forged = Offer::Forged(Name::of(MAIN, &buffer).descriptor(0, 0, 1));
    let failed = forger.keep(forged).unwrap_err();
    assert_eq!(failed.error(), Error::Malformed);
    assert!(!failed.may_have_run());
    assert!(forger.keep(Offer::Genuine(buffer))?);
    Ok(())
}

pub fn a_forged_ledger_cannot_return_a_buffer_twice(rig: &mut Rig) -> Outcome {
    let mut line: Line = rig.line("middle")?;
    // For a buffer of the liar's own, the trail does lead here a second time.
    rig.middle.hoard(MAIN)?;
    for name in [
        rig.entrust(MAIN)?,
        Name {
            pool: MAIN,
            index: 4,
        },
    ] {
        let first = rig.counterfeit(name, &mut line)??;
        assert!(rig.counterfeit(name, &mut line)??.is_void());
        assert_eq!(first.len(), 4);
    }
    Ok(())
}

pub fn a_forged_ledger_cannot_return_anothers_buffer(rig: &mut Rig) -> Outcome {
    let (mut line, buffer): (Line, _) = (rig.line("middle")?, rig.filled(b"not yours"));
    let name = Name::of(MAIN, &buffer);
    rig.last.keep(buffer)?;
    assert!(rig.counterfeit(name, &mut line)??.is_void());
    assert_eq!(rig.main.available(), 3);
    assert_eq!(contents(&rig.last.give()?.unwrap()), b"not yours");
    Ok(())
}

pub fn in_a_pool_of_two_every_lie_ends_the_connection(rig: &mut Rig) -> Outcome {
    let (mut line, name): (Line, _) = (rig.line("middle")?, rig.entrust(PAIR)?);
    let first = rig.counterfeit(name, &mut line)??;
    let second = rig.counterfeit(name, &mut line)?;
    assert_eq!(second.unwrap_err(), Error::PeerMisbehaved);
    assert_eq!(first.len(), 4);
    Ok(())
}

pub fn a_liar_cannot_frame_the_next_member(rig: &mut Rig) -> Outcome {
    let (mut from_liar, mut onward): (Line, Line) = (rig.line("middle")?, rig.line("last")?);
    let name = Name {
        pool: MAIN,
        index: 4,
    };

    // The liar takes back what the runner is passing on.
    onward.try_send(rig.counterfeit(name, &mut from_liar)??)?;
    rig.middle.poke(name, ENTRY, DROPPED)?;
    assert_eq!(rig.last.take_from_line()?, Some(false));

    // It sends a second time what the runner is passing on.
    onward.try_send(rig.counterfeit(name, &mut from_liar)??)?;
    let _second = rig.counterfeit(name, &mut from_liar)??;
    assert_eq!(rig.last.take_from_line()?, Some(false));

    onward.try_send(rig.filled(b"trusted still"))?;
    assert_eq!(rig.last.take_from_line()?, Some(true));
    Ok(())
}

pub fn denying_receipt_captures_no_later_buffer(rig: &mut Rig) -> Outcome {
    let buffer = rig.filled(b"once");
    let (name, taken) = (Name::of(MAIN, &buffer), TAKEN + usize::from(MIDDLE));
    let before = rig.last.peek(name, taken)?;
    rig.middle.hand_on(buffer)?;
    rig.last.reset()?;
    let again = rig.allocate_again(name);
    rig.last.poke(name, taken, before)?;
    assert_eq!(contents(&rig.middle.echo(again)?), b"again");
    Ok(())
}

pub fn a_trail_that_leads_nowhere_frees_its_buffer(rig: &mut Rig) -> Outcome {
    for to in [RUNNER, MIDDLE, 3, 126] {
        let name = rig.entrust(MAIN)?;
        assert_eq!(rig.main.available(), 3);
        rig.middle.poke(name, ENTRY, passed(to, 0xff_ffff))?;
        assert!(!rig.middle.echo(rig.allocate_again(name))?.is_void());
    }
    Ok(())
}

pub fn a_dead_liar_keeps_nothing_in_flight(rig: &mut Rig) -> Outcome {
    // The first is no connection, and the second is not the liar's.
    for connection in [u64::MAX, number_of(&rig.last)] {
        let name = rig.entrust(MAIN)?;
        rig.claim(name, connection)?;
    }
    // It also dies half-way through taking one.
    let (mut line, buffer): (Line, _) = (rig.line("middle")?, rig.filled(b"half taken"));
    let name = Name::of(MAIN, &buffer);
    line.try_send(buffer)?;
    rig.middle.poke(name, ENTRY, HELD)?;
    assert_eq!(rig.main.available(), 1);
    rig.kill_middle();
    assert_eq!(rig.main.available(), 4);
    Ok(())
}

pub fn a_lie_about_what_was_written_reaches_no_other_buffer(rig: &mut Rig) -> Outcome {
    let neighbours = [b"kept"; 3].map(|text| rig.filled(text));
    for (start, end) in [
        (u32::MAX - 1, u32::MAX),
        (9000, 20_000),
        (50, 10),
        (0, u32::MAX),
    ] {
        let name = rig.entrust(MAIN)?;
        (rig.middle).poke(name, WRITTEN, u64::from(end) << 32 | u64::from(start))?;
        let mut buffer = rig.middle.give()?.unwrap();
        buffer.write_bytes(20, b"mine")?;
        assert_eq!(&contents(&buffer)[20..24], b"mine");
        assert!(neighbours.iter().all(|one| contents(one) == b"kept"));
    }
    Ok(())
}

pub fn a_scribbled_ledger_harms_no_other_buffer(rig: &mut Rig) -> Outcome {
    for round in 0..4 {
        rig.entrust(MAIN)?;
        rig.middle.hand_on(rig.filled(b"passed on"))?;
        let here = rig.filled(b"here");
        let mut travelling = rig.filled(b"travelling");
        for seed in 0..16 {
            rig.middle.scribble(16 * round + seed)?;
            travelling = rig.last.echo(travelling)?;
            assert_eq!(contents(&travelling), b"travelling");
            assert_eq!(contents(&here), b"here");
            assert!(rig.main.available() <= 2);
        }
        rig.kill_middle();
        rig.last.reset()?;
        assert_eq!(rig.main.available(), 2);
        assert_eq!(rig.middle.available(MAIN)?, Some(2));
    }
    Ok(())
}
