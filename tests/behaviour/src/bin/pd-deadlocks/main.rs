//! Waits that could never end are ended, and no others.

#![no_std]
#![cfg_attr(not(test), no_main)]

mod peers;

use core::time::Duration;

use behaviour::{Chore, Outcome};
use peers::{Ended, Left, LeftServer, Obliging, PeerClient, PeerServer, Way, ended};
use uicom::{Channel, Handler, Progress, Reply, Server};
use uicom_pd::microkit::{self, MessageInfo};
use uicom_pd::{Error, Pd};

behaviour::tests! {
    the_inner_call_of_a_cycle_fails_and_the_rest_go_on,
    a_cycle_is_found_beside_a_handler_and_a_domain_that_runs,
    a_cycle_may_pass_through_a_protected_call,
    two_ends_that_both_receive_are_a_deadlock,
    a_slow_server_is_no_deadlock,
    a_cycle_with_a_deadline_is_no_deadlock,
    a_cycle_that_a_handler_can_end_is_no_deadlock,
    a_domain_that_waits_for_its_core_is_no_deadlock,
}

#[uicom_pd::main]
fn main(pd: Pd) -> Outcome {
    match pd.name() {
        "left" => behaviour::run(pd, &[TESTS]),
        "callee" => pd.run(&mut Obliging(pd))?,
        name => pd.listen(name)?.serve(PeerServer::new(Obliging(pd)))?,
    }
    Ok(())
}

fn peer(pd: Pd, name: &str) -> Result<PeerClient, Error> {
    Ok(PeerClient::new(pd.connect(name)?))
}

/// Drops the connections that earlier calls left waiting.
fn clear_backlog(pd: Pd) -> Outcome {
    let mut listener = pd.listen("left")?;
    while listener.try_accept().is_ok() {}
    Ok(())
}

/// Answers each ping at once, or keeps it until it is released.
struct Pinged {
    keeps: bool,
    kept: Option<Reply<()>>,
    pings: u32,
}

fn serve(pd: Pd, keeps: bool) -> Result<Server<LeftServer<Pinged>>, Error> {
    clear_backlog(pd)?;
    let (kept, pings) = (None, 0);
    let service = LeftServer::new(Pinged { keeps, kept, pings });
    Ok(Server::new(pd.listen("left")?, service)?)
}

impl Left for Pinged {
    fn ping(&mut self, reply: Reply<()>) {
        (self.kept, self.pings) = (Some(reply), self.pings + 1);
        if !self.keeps {
            self.release();
        }
    }

    fn release(&mut self) {
        self.kept.take().unwrap().send(()).unwrap();
    }
}

fn the_inner_call_of_a_cycle_fails_and_the_rest_go_on(pd: Pd) -> Outcome {
    let mut right = peer(pd, "right")?;
    for way in [Way::Blocking, Way::Polling, Way::Future, Way::ThroughThird] {
        let start = pd.now();
        assert_eq!(right.call_back(way)?, Ended::Deadlock, "{way:?}");
        let is_prompt = pd.now() - start < Duration::from_secs(1);
        assert!(is_prompt || pd.steps().is_none(), "{way:?}");
    }
    Ok(())
}

fn a_cycle_is_found_beside_a_handler_and_a_domain_that_runs(pd: Pd) -> Outcome {
    let (mut right, mut third) = (peer(pd, "right")?, peer(pd, "third")?);
    let sleeps = [third.start_sleep()?, third.start_sleep()?];
    let mut idle = Chore(pd, || Progress::Idle);
    let ended = pd.with_handler(&mut idle, |_| right.call_back(Way::Blocking))??;
    assert_eq!(ended, Ended::Deadlock);
    assert!(!sleeps[1].is_ready(&third) || pd.steps().is_none());
    Ok(sleeps.into_iter().try_for_each(|it| it.wait(&mut third))?)
}

fn a_cycle_may_pass_through_a_protected_call(_: Pd) -> Outcome {
    let reply = microkit::Channel::new(1).pp_call(&MessageInfo::default())?;
    assert_eq!(reply.label(), Ended::Deadlock as u64);
    Ok(())
}

fn two_ends_that_both_receive_are_a_deadlock(pd: Pd) -> Outcome {
    clear_backlog(pd)?;
    let mut right = peer(pd, "right")?;
    let theirs = right.start_call_back(Way::Receiving)?;
    let ours = ended(Channel::<()>::new(pd.listen("left")?.accept()?).recv());
    let ends = [ours, theirs.wait(&mut right)?];
    assert!(ends.contains(&Ended::Deadlock) && ends.contains(&Ended::Closed));
    Ok(())
}

fn a_slow_server_is_no_deadlock(pd: Pd) -> Outcome {
    Ok(peer(pd, "right")?.sleep()?)
}

fn a_cycle_with_a_deadline_is_no_deadlock(pd: Pd) -> Outcome {
    let ended = peer(pd, "right")?.call_back(Way::WithDeadline)?;
    assert_eq!(ended, Ended::TimedOut);
    Ok(())
}

fn a_cycle_that_a_handler_can_end_is_no_deadlock(pd: Pd) -> Outcome {
    let (mut right, third) = (peer(pd, "right")?, peer(pd, "third")?);
    let mut server = serve(pd, true)?;
    let _released = third.start_release_later()?;
    let ended = pd.with_handler(&mut server, |_| right.call_back(Way::Blocking))??;
    assert_eq!(ended, Ended::Answered);
    Ok(())
}

/// Its call has been answered, but until it runs it seems to wait for us, as we do for it.
fn a_domain_that_waits_for_its_core_is_no_deadlock(pd: Pd) -> Outcome {
    let (mut right, third) = (peer(pd, "right")?, peer(pd, "third")?);
    let mut server = serve(pd, true)?;
    let outer = right.start_call_back(Way::Blocking)?;
    while server.service().pings == 0 {
        let _ = server.run_until(Duration::from_millis(20));
    }
    pd.sleep(Duration::from_millis(20))?;
    let _hog = third.start_spin()?;
    pd.sleep(Duration::from_millis(20))?;
    server.service_mut().release();
    server.poll(16);
    assert_eq!(outer.wait(&mut right)?, Ended::Answered);
    Ok(())
}
