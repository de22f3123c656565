//! Who waits for whom, in words.

use alloc::format;
use alloc::string::String;

use super::outcome::{Finished, in_words};
use super::{Life, Link, Queries, Supervised, flow};
use crate::boot::Doing;
use crate::report::{Record, Verdict};
use crate::system::PdId;

/// Stops the run. Prints what each protection domain is doing, and where if it says that it runs.
pub(super) fn report(system: &impl Supervised) -> Finished {
    system.stop_all();
    for pd in system.pds() {
        let (peer, state) = state_of(system, pd);
        system.record(Record::Waiting {
            pd: system.name(pd),
            peer: peer.map_or("", |peer| system.name(peer)),
            state: &state,
        });
        if system.runs(pd) {
            system.print_where(pd);
        }
    }
    Finished::new(Verdict::Stopped, "the tool stopped the run")
}

/// What `pd` is doing, in words that follow its name, and whom it waits for.
pub(super) fn state_of(system: &impl Supervised, pd: PdId) -> (Option<PdId>, String) {
    let (peer, state) = match system.life(pd) {
        Life::Running => wait_of(system, pd),
        Life::Starting => return (None, "is about to restart".into()),
        Life::Down(ending) => return (None, in_words(ending).into()),
    };
    // A domain that spins, or waits for several things, does not say on which connection.
    let doing = system.activity(pd).map(|activity| activity.doing());
    let is_meant = |id| !matches!(doing, Some(Doing::Connection(own)) if own != id);
    let mut ends = system.ends(pd).filter(|&(id, _)| is_meant(id));
    match ends.find_map(|(_, end)| Some((end.peer, flow::unanswered(system, pd, &end)?))) {
        Some((callee, method)) => (peer.or(Some(callee)), format!("{state}, in {method}")),
        None => (peer, state),
    }
}

/// A domain cannot tell that it has lost its core.
fn running_state(system: &impl Supervised, pd: PdId) -> String {
    let spec = system.system();
    // One with a budget leaves the core to others.
    let higher = (system.sharers(pd, spec[pd].priority + 1))
        .filter(|&rival| spec[rival].budget.is_none() && system.runs(rival))
        .max_by_key(|&rival| spec[rival].priority)
        .filter(|_| system.has_priorities());
    match (higher.map(|rival| system.name(rival)), system.overruns(pd)) {
        (Some(rival), _) => {
            let cpu = spec[pd].cpu;
            format!("is starved: {rival} has a higher priority, and keeps core {cpu}")
        }
        (None, 0) => "is running".into(),
        (None, count) => format!("is running, with {count} overruns of its budget"),
    }
}

fn wait_of(system: &impl Supervised, pd: PdId) -> (Option<PdId>, String) {
    let channel = |id| system.channel_peer(pd, id);
    let unknown = || (None, "waits for something that it does not hold".into());
    let Some(activity) = system.activity(pd) else {
        return (None, "is prebuilt, and does not say what it does".into());
    };
    match activity.doing() {
        Doing::Running => (None, running_state(system, pd)),
        Doing::Input => (None, "waits for serial input".into()),
        Doing::Sleeping => (None, "sleeps".into()),
        Doing::Any if system.listener(pd, 0).is_some() => {
            (None, "waits for a call, a client or another event".into())
        }
        Doing::Any => (None, "waits for any of several events".into()),
        Doing::Connection(id) => system.end(pd, id).map_or_else(unknown, |end| {
            let service = system.service_name(end.service);
            let note = match end.link {
                Link::Unaccepted => ", which has not been accepted",
                Link::Open(_) => "",
                Link::Gone => ", whose other end is gone",
            };
            let state = format!("waits on a connection to service {service:?}{note}");
            (Some(end.peer), state)
        }),
        Doing::Listener(number) => system.listener(pd, number).map_or_else(unknown, |service| {
            let service = system.service_name(service);
            (None, format!("waits for a client of service {service:?}"))
        }),
        Doing::Channel(id) => match channel(id) {
            None => (None, format!("waits for interrupt {id}")),
            peer => (peer, format!("waits for a notification on channel {id}")),
        },
        Doing::ProtectedCall(id) => {
            let state = format!("waits for the reply to a protected call on channel {id}");
            (channel(id), state)
        }
    }
}
