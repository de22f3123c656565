//! Serving several clients, and knowing who they are.

use alloc::vec::Vec;

use uicom::Server;

use super::{BRIEFLY, Outcome, PATIENTLY, Rig};
use crate::lab::Movement;
use crate::peers::{AdderServer, Sums};

pub fn more_clients_than_doorbell_lines_are_served(rig: Rig) -> Outcome {
    let mut labs: Vec<_> = (0..70).map(|_| rig.lab()).collect();
    let started: Result<Vec<_>, _> = labs.iter().map(|lab| lab.start_add(1, 2)).collect();
    for (pending, lab) in started?.into_iter().zip(&mut labs) {
        assert_eq!(pending.wait(lab)?, 3);
    }
    // Now that the server is idle, each must get its attention alone.
    rig.pd.sleep(BRIEFLY).unwrap();
    for (lab, number) in labs.iter_mut().rev().zip(0..) {
        assert_eq!(lab.add(number, 0)?, number);
    }
    Ok(())
}

pub fn a_busy_client_does_not_push_ahead(rig: Rig) -> Outcome {
    let (mut busy, mut modest) = (rig.lab(), rig.lab());
    modest.add(0, 0)?;
    let stalled = busy.start_stall(BRIEFLY)?;
    let many = (1..busy.geometry().depth()).map(|_| busy.start_stamp());
    let many = many.collect::<Result<Vec<_>, _>>()?;
    let one = modest.start_stamp()?;
    // If this thread was held up, the server may have begun on the others.
    let in_time = !stalled.is_ready(&busy);
    let stamp = one.wait(&mut modest)?;
    let stamps: Result<Vec<_>, _> = many.into_iter().map(|one| one.wait(&mut busy)).collect();
    let ahead = stamps?.into_iter().filter(|&other| other < stamp).count();
    // A busy server asks for Notifications after every 16 requests.
    assert!(ahead <= 16 || !in_time, "{ahead} calls went first");
    Ok(())
}

pub fn a_client_that_never_reads_holds_up_only_itself(rig: Rig) -> Outcome {
    let (mut lab, mut deaf) = (rig.lab(), rig.raw());
    let depth = lab.geometry().depth() as u64;
    for number in 0..2 * depth {
        assert!(deaf.wait_for_room());
        deaf.send(crate::raw::CALL, super::key("Lab::sevens"), 8, number % 2);
    }
    for number in 0..20 {
        assert_eq!(lab.add_until(number, 0, PATIENTLY)?, number);
    }
    assert!(!deaf.has_room());
    for call in 1..=2 * depth {
        assert_eq!(deaf.take().unwrap().1.tag, call);
    }
    Ok(())
}

pub fn a_server_calls_another_unless_it_is_a_handler(rig: Rig) -> Outcome {
    let expected = (rig.name != "preemptive").then_some(5);
    assert_eq!(rig.lab().add_elsewhere(2, 3)?, expected);
    Ok(())
}

pub fn the_caller_is_who_the_system_says(rig: Rig) -> Outcome {
    let (mut first, mut second, mut puppet) = (rig.lab(), rig.lab(), rig.puppet());
    let name = first.who()?;
    assert!(name.0.starts_with("runner "), "{name:?}");
    assert_eq!(first.who()?, name);
    assert_ne!(second.who()?, name);
    assert!(puppet.visit(rig.name)?.0.starts_with("puppet "));
    // A later test must not see it leave.
    let mut movements = first.watch_movements("puppet")?;
    first.wanted()?;
    puppet.leave()?;
    let movement = movements.next_until(&first, PATIENTLY)?;
    assert_eq!(movement, Some(Movement::Closed));
    Ok(())
}

pub fn a_server_learns_at_once_which_idle_client_died(rig: Rig) -> Outcome {
    let (mut lab, mut puppet) = (rig.lab(), rig.puppet());
    let mut movements = lab.watch_movements("puppet")?;
    lab.wanted()?;
    let mut next = || movements.next_until(&lab, PATIENTLY);
    puppet.visit(rig.name)?;
    assert_eq!(next()?, Some(Movement::Joined));
    puppet.leave()?;
    assert_eq!(next()?, Some(Movement::Closed));
    puppet.visit(rig.name)?;
    assert_eq!(next()?, Some(Movement::Joined));
    rig.pd.sleep(BRIEFLY).unwrap();
    puppet.crash().unwrap_err();
    assert_eq!(next()?, Some(Movement::Crashed));
    Ok(())
}

pub fn a_handler_answers_while_the_main_thread_computes(rig: Rig) -> Outcome {
    let mut puppet = rig.puppet();
    let mut server =
        Server::new(rig.pd.listen("busy").unwrap(), AdderServer::new(Sums(0))).unwrap();
    let right = rig
        .pd
        .with_handler(&mut server, |_| {
            let (pending, sleeps) = (puppet.start_call_back(100)?, rig.pd.counters().sleeps);
            while !pending.is_ready(&puppet) {
                core::hint::spin_loop();
            }
            assert_eq!(rig.pd.counters().sleeps, sleeps);
            pending.wait(&mut puppet)
        })
        .unwrap()?;
    assert_eq!((right, server.into_service().into_inner().0), (100, 100));
    Ok(())
}
