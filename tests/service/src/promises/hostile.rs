//! Peers that break the rules.

use uicom::Error;

use super::{BRIEFLY, Outcome, PATIENTLY, Rig, cause, key};
use crate::lab::Movement;
use crate::peers::{Lie, OracleClient};
use crate::raw::{CALL, CANCEL, REFUSAL, REPLY, Raw};

const UNKNOWN_METHOD: u64 = 1;
const SIGNATURE: u64 = 2;
const MALFORMED: u64 = 3;

pub fn a_bad_request_is_refused_and_the_next_is_served(rig: Rig) -> Outcome {
    let mut raw = rig.raw();
    let (figure, shout) = (key("Lab::figure"), key("Lab::shout"));
    let cases = [
        ("an unknown method", 12345, 0, 0, UNKNOWN_METHOD),
        ("another signature", figure ^ 1, 1, 0, SIGNATURE),
        ("a reply to a one-way", key("Lab::note"), 4, 0, SIGNATURE),
        ("no body", figure, 0, 0, MALFORMED),
        ("a short body", figure, 4, 1, MALFORMED),
        ("a long body", figure, 2, 0, MALFORMED),
        ("more than the slot", figure, 0xff_ffff, 0, MALFORMED),
        ("a bad variant", figure, 1, 3, MALFORMED),
        ("invalid UTF-8", shout, 5, 0xff << 32 | 1, MALFORMED),
        ("an endless string", shout, 5, 0xffff_ffff, MALFORMED),
    ];
    for (what, key, len, body, reason) in cases {
        raw.send(CALL, key, len, body);
        let (call, answer) = raw.take().unwrap();
        assert_eq!(
            (answer.kind, answer.tag),
            (REFUSAL, reason << 32 | call),
            "{what}"
        );
        raw.send(CALL, figure, 5, 9 << 8 | 1);
        let (call, answer) = raw.take().unwrap();
        assert_eq!(
            (answer.kind, answer.tag, answer.body),
            (REPLY, call, 9 << 8 | 1)
        );
    }
    Ok(())
}

pub fn one_client_cannot_cancel_anothers_call(rig: Rig) -> Outcome {
    let (mut lab, mut raw) = (rig.lab(), rig.raw());
    let parked = lab.start_park(7)?;
    assert_eq!(lab.wanted()?, 1);
    raw.send(CANCEL, 1, 0, 0);
    raw.send(CALL, key("Lab::release"), 0, 0);
    assert_eq!(raw.take().unwrap().1.tag, 2);
    assert_eq!(parked.wait(&mut lab)?, 7);
    Ok(())
}

pub fn a_client_that_breaks_the_protocol_is_cut_off_alone(rig: Rig) -> Outcome {
    let offences: [fn(&mut Raw); 3] = [
        |raw| raw.send(0xff, 0, 0, 0),
        |raw| raw.send_out_of_sequence(),
        |raw| {
            raw.claim_taken(1 << 20);
            while raw.wait_for_room() {
                raw.send(CALL, key("Lab::wanted"), 0, 0);
            }
        },
    ];
    let mut lab = rig.lab();
    let mut movements = lab.watch_movements("runner")?;
    lab.wanted()?;
    for offend in offences {
        let mut raw = rig.raw();
        // An earlier test's clients may still be leaving.
        while movements.next_until(&lab, PATIENTLY)? != Some(Movement::Joined) {}
        offend(&mut raw);
        while movements.next_until(&lab, PATIENTLY)? != Some(Movement::Misbehaved) {}
        assert_eq!(raw.ending(), Some(Error::PeerMisbehaved));
        assert_eq!(lab.add(1, 1)?, 2);
    }
    Ok(())
}

fn oracle(rig: Rig) -> OracleClient {
    OracleClient::new(rig.pd.connect("liar").unwrap())
}

pub fn a_forged_reply_ends_the_connection_and_gives_no_value(rig: Rig) -> Outcome {
    assert!(oracle(rig).ask(Lie::None)?);
    let lies = [
        Lie::NoValueOfTheType,
        Lie::TooShort,
        Lie::TooLong,
        Lie::LongerThanTheSlot,
        Lie::AnswersAnotherCall,
        Lie::UnknownRefusal,
        Lie::UnknownKind,
        Lie::WrongSequenceNumber,
    ];
    for lie in lies {
        let blocking = oracle(rig).ask_until(lie, PATIENTLY);
        assert_eq!(cause(blocking), (Error::PeerMisbehaved, true), "{lie:?}");
        let mut oracle = oracle(rig);
        let future = rig.pd.block_on(oracle.ask_async(lie)).unwrap();
        assert_eq!(cause(future), (Error::PeerMisbehaved, true), "{lie:?}");
        assert_eq!(cause(oracle.ask(Lie::None)), (Error::PeerMisbehaved, false));
    }
    Ok(())
}

pub fn no_server_can_keep_a_client_past_its_deadline(rig: Rig) -> Outcome {
    for lie in [Lie::Event, Lie::Chatter] {
        let blocking = oracle(rig).ask_until(lie, BRIEFLY);
        assert_eq!(cause(blocking), (Error::TimedOut, true), "{lie:?}");
        let oracle = oracle(rig);
        let future = rig.pd.timeout(BRIEFLY, oracle.ask_async(lie));
        assert_eq!(
            rig.pd.block_on(future).unwrap(),
            Err(Error::TimedOut),
            "{lie:?}"
        );
    }
    Ok(())
}
