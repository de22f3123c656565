//! A server that dies, and is restarted.

use uicom::{Error, Source};

use super::{Outcome, Rig, cause};

pub fn a_crash_tells_each_call_whether_it_may_have_run(rig: Rig) -> Outcome {
    let (mut lab, mut idle, mut waiting) = (rig.lab(), rig.lab(), rig.lab());
    idle.stamp()?;
    let (parked, mut events) = (waiting.start_park(1)?, waiting.watch()?);
    assert_eq!(waiting.emit(1)?, 1);
    let answered = idle.start_add(1, 2)?;
    idle.stamp()?;
    while !events.source(&waiting).is_ready() {}

    let fatal = lab.start_crash()?;
    let behind = lab
        .start_add(3, 4)
        .and_then(|pending| pending.wait(&mut lab));
    assert_eq!(cause(behind), (Error::PeerCrashed, false));
    assert_eq!(cause(fatal.wait(&mut lab)), (Error::PeerCrashed, true));
    assert_eq!(cause(parked.wait(&mut waiting)), (Error::PeerCrashed, true));
    assert_eq!(events.next(&waiting)?, Some(0));
    assert_eq!(cause(events.next(&waiting)).0, Error::PeerCrashed);
    assert_eq!(cause(idle.add(5, 6)), (Error::PeerCrashed, false));
    assert_eq!(answered.wait(&mut idle)?, 3);

    // The new server has counted nothing, and the old connection stays dead.
    assert_eq!(rig.lab().stamp()?, 0);
    assert_eq!(cause(idle.note(0)), (Error::PeerCrashed, false));
    Ok(())
}

pub fn a_crash_ends_every_waiting_future(rig: Rig) -> Outcome {
    let (mut lab, killer) = (rig.lab(), rig.lab());
    let depth = lab.geometry().depth();
    lab.stamp()?;
    let parked = futures_util::future::join_all((0..depth + 2).map(|_| lab.park_async(0)));
    let kill = async {
        while killer.wanted_async().await != Ok(depth) {}
        killer.crash_async().await
    };
    let (results, killed) = rig
        .pd
        .block_on(futures_util::future::join(parked, kill))
        .unwrap();
    assert_eq!(cause(killed), (Error::PeerCrashed, true));
    for (index, result) in results.into_iter().enumerate() {
        assert_eq!(cause(result), (Error::PeerCrashed, index < depth));
    }
    rig.lab().stamp().map(drop)
}
