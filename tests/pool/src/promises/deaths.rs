//! Members that die, and are restarted.

use uicom::{Buffer, Channel, Error};

use super::{Outcome, Rig, contents};
use crate::hand::HandClient;
use crate::layout::{MAIN, PAIR};

pub fn what_the_dead_held_or_was_being_sent_is_freed(rig: &mut Rig) -> Outcome {
    let mut line: Channel<Buffer> = rig.line("middle")?;
    line.try_send(rig.filled(b"unread"))?;
    rig.middle.keep(rig.filled(b"held"))?;
    rig.middle.keep(rig.pool(PAIR).try_alloc()?)?;
    rig.middle.hoard(MAIN)?;
    assert_eq!((rig.main.available(), rig.pool(PAIR).available()), (2, 1));

    rig.kill_middle();
    assert_eq!((rig.main.available(), rig.pool(PAIR).available()), (4, 2));
    assert_eq!(rig.middle.available(MAIN)?, Some(2));
    Ok(())
}

pub fn what_the_dead_had_passed_on_stays_with_its_holder(rig: &mut Rig) -> Outcome {
    assert!(rig.middle.hand_on(rig.filled(b"heirloom"))?);
    rig.kill_middle();
    assert_eq!(rig.main.available(), 3);
    assert_eq!(contents(&rig.last.give()?.unwrap()), b"heirloom");
    Ok(())
}

pub fn what_the_dead_had_sent_still_arrives(rig: &mut Rig) -> Outcome {
    let mut line: Channel<Buffer> = rig.line("middle")?;
    rig.middle.keep(rig.filled(b"last words"))?;
    rig.middle.put_on_line()?;
    rig.kill_middle();
    assert_eq!(rig.main.available(), 3);
    assert_eq!(contents(&line.try_recv()?), b"last words");
    assert_eq!(line.try_recv().unwrap_err(), Error::PeerCrashed);
    Ok(())
}

pub fn a_restarted_member_gets_no_buffer_that_is_still_out(rig: &mut Rig) -> Outcome {
    rig.middle.hoard(MAIN)?;
    let mut orphan = rig.middle.give()?.unwrap();
    orphan.fill(b"orphan")?;
    rig.kill_middle();
    assert_eq!(rig.middle.hoard(MAIN)?, 1);
    assert_eq!(contents(&rig.middle.echo(orphan)?), b"orphan");
    assert_eq!(rig.middle.hoard(MAIN)?, 1);
    Ok(())
}

pub fn a_buffer_sent_to_a_restarting_server_arrives_or_is_freed(rig: &mut Rig) -> Outcome {
    for wait_for_death in [false, true] {
        let mut fatal = Some(rig.middle.start_crash()?);
        if let Some(fatal) = fatal.take_if(|_| wait_for_death) {
            fatal.wait(&mut rig.middle).unwrap_err();
        }
        let mut early = HandClient::new(rig.pd.connect("middle").unwrap());
        match early.echo(rig.filled(b"early")) {
            Ok(buffer) => assert_eq!(contents(&buffer), b"early"),
            Err(failed) => assert!(!wait_for_death, "{failed}"),
        }
        fatal.map(|fatal| fatal.wait(&mut rig.middle).unwrap_err());
        drop(early);
        rig.middle = rig.hand("middle");
        assert!(rig.eventually(|rig| rig.main.available() == 4));
    }
    Ok(())
}
