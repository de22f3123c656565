//! A peer that floods a doorbell is cut off.

use alloc::vec::Vec;

use behaviour::{CROWD, Numbers, role};
use uicom::Progress;
use uicom_pd::Pd;

use crate::{Outcome, peer};

behaviour::tests! {
    a_flood_of_notifications_is_cut_off,
    a_flood_of_user_interrupts_is_cut_off,
    a_flooder_is_found_among_those_that_share_its_line,
}

/// Answers two calls on each of `count` connections, but for the one that floods between them.
fn survive_flood(pd: Pd, service: &str, role: u64, count: usize, preemptive: bool) -> Outcome {
    let floods = pd.counters().floods;
    let mut listener = pd.listen(service)?;
    let mut far = peer(pd, "far", role)?;
    far.post(count as u64)?;
    let accept = |_| listener.accept().map(Numbers::new);
    let mut clients = (0..count).map(accept).collect::<Result<Vec<_>, _>>()?;
    let mut answer_all = || {
        let answer = |client: &mut Numbers| client.await_call(|number| 2 * number);
        clients.iter_mut().try_for_each(answer)?;
        let mut flooder = clients.remove(count / 2);
        assert_eq!(flooder.recv(), Err(uicom::Error::PeerMisbehaved));
        clients.iter_mut().try_for_each(answer)
    };
    match preemptive {
        true => pd.with_handler(&mut behaviour::Chore(pd, || Progress::Idle), |_| {
            answer_all()
        })??,
        false => answer_all()?,
    }
    assert_eq!(far.recv()?, count as u64 - 1);
    assert_eq!(pd.counters().floods, floods + 1);
    Ok(())
}

fn a_flood_of_notifications_is_cut_off(pd: Pd) -> Outcome {
    [false, true].into_iter().try_for_each(|preemptive| {
        survive_flood(
            pd,
            "crowd-notification",
            role::NOTIFICATION_FLOOD,
            3,
            preemptive,
        )
    })
}

fn a_flood_of_user_interrupts_is_cut_off(pd: Pd) -> Outcome {
    let mut ways = [false, true].into_iter().filter(|_| pd.has_uintr());
    ways.try_for_each(|preemptive| {
        survive_flood(pd, "crowd-uintr", role::UINTR_FLOOD, 3, preemptive)
    })
}

fn a_flooder_is_found_among_those_that_share_its_line(pd: Pd) -> Outcome {
    match pd.has_uintr() {
        true => survive_flood(pd, "crowd-uintr", role::UINTR_FLOOD, CROWD, false),
        false => survive_flood(
            pd,
            "crowd-notification",
            role::NOTIFICATION_FLOOD,
            CROWD,
            false,
        ),
    }
}
