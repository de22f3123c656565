//! Nobody can drain a pool.

use alloc::vec::Vec;

use uicom::{Buffer, Channel, Error};

use super::{BRIEFLY, Outcome, PATIENTLY, Rig};
use crate::layout::{ENTRY, LENT, MAIN, Name};

pub fn a_member_that_hoards_takes_only_its_own_share(rig: &mut Rig) -> Outcome {
    assert_eq!((rig.middle.hoard(MAIN)?, rig.last.hoard(MAIN)?), (2, 0));
    assert_eq!((rig.main.credits(), rig.main.available()), (4, 4));
    let mut all: Vec<_> = (0..4).map(|_| rig.filled(b"")).collect();
    assert_eq!(rig.main.try_alloc().unwrap_err(), Error::OutOfResources);

    all.extend(rig.middle.give()?.into_iter().chain(rig.middle.give()?));
    let mut indices: Vec<_> = all.iter().map(|one| Name::of(MAIN, one).index).collect();
    indices.sort();
    assert_eq!(indices, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

pub fn a_drop_anywhere_gives_the_credit_back(rig: &mut Rig) -> Outcome {
    let mut line: Channel<Buffer> = rig.line("middle")?;
    let here = rig.filled(b"here");
    line.try_send(rig.filled(b"in flight"))?;
    assert!(rig.middle.keep(rig.filled(b"one hop"))?);
    assert!(rig.middle.hand_on(rig.filled(b"two hops"))?);
    assert_eq!(rig.main.available(), 0);

    rig.last.reset()?;
    assert_eq!(rig.main.available(), 1);
    drop(here);
    assert_eq!(rig.main.available(), 2);
    rig.middle.take_from_line()?;
    assert_eq!(rig.main.available(), 2);
    rig.middle.reset()?;
    assert_eq!(rig.main.available(), 4);
    Ok(())
}

pub fn alloc_waits_for_a_drop_or_its_deadline(rig: &mut Rig) -> Outcome {
    for _ in 0..4 {
        rig.middle.keep(rig.main.alloc()?)?;
    }
    let start = rig.pd.now();
    assert_eq!(rig.main.alloc_until(BRIEFLY).unwrap_err(), Error::TimedOut);
    assert!(rig.pd.now() >= start + BRIEFLY);
    rig.middle.let_go(5)?;
    rig.main.alloc_until(PATIENTLY)?;
    Ok(())
}

pub fn a_member_cannot_borrow_past_its_limit(rig: &mut Rig) -> Outcome {
    let (pool, mut line) = (rig.pool(LENT), rig.line::<Buffer>("middle")?);
    for _ in 0..20 {
        rig.middle.echo(pool.try_alloc()?)?;
    }
    rig.middle.hoard(LENT)?;
    let its_own = rig.middle.give()?.unwrap();

    // What it has yet to receive counts, and so does what it has passed on.
    line.try_send(pool.try_alloc()?)?;
    rig.middle.hand_on(pool.try_alloc()?)?;
    let failed = line.try_send(pool.try_alloc()?).unwrap_err();
    assert_eq!(failed.error(), Error::BorrowLimit);
    assert!(rig.middle.keep(its_own)?);
    assert!(rig.last.keep(pool.try_alloc()?)?);

    rig.last.reset()?;
    line.try_send(failed.into_message().unwrap())?;
    Ok(())
}

pub fn one_message_cannot_pass_a_borrowers_limit(rig: &mut Rig) -> Outcome {
    let (pool, mut line) = (rig.pool(LENT), rig.line("middle")?);
    let three = [pool.try_alloc()?, pool.try_alloc()?, pool.try_alloc()?];
    let failed = line.try_send(three).unwrap_err();
    assert_eq!(failed.error(), Error::BorrowLimit);
    assert!(
        failed
            .into_message()
            .unwrap()
            .iter()
            .all(|one| !one.is_void())
    );
    Ok(())
}

pub fn a_borrower_cannot_take_its_drops_back(rig: &mut Rig) -> Outcome {
    let pool = rig.pool(LENT);
    let mut held = Vec::new();
    for _ in 0..8 {
        let buffer = pool.try_alloc()?;
        let name = Name::of(LENT, &buffer);
        rig.middle.keep(buffer)?;
        held.push((name, rig.middle.peek(name, ENTRY)?));
        rig.middle.reset()?;
    }
    for (name, entry) in held {
        rig.middle.poke(name, ENTRY, entry)?;
    }
    assert!(pool.available() >= 8 - 2);
    rig.kill_middle();
    Ok(())
}
