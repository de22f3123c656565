//! Who waits for whom, when the tool has run out of patience.

use alloc::format;
use alloc::string::String;

use super::{Finished, Life, Link, Queries, Supervised, verdict};
use crate::boot::Doing;
use crate::report::{Record, Verdict};
use crate::system::PdId;

/// Stops the run. Prints what each protection domain is doing, and where if it says that it runs.
pub fn report_waits(system: &impl Supervised) -> Finished {
    system.stop_all();
    for pd in system.pds() {
        let (peer, state) = match system.life(pd) {
            Life::Running => wait_of(system, pd),
            Life::Starting => (None, "is about to restart".into()),
            Life::Down(ending) => (None, verdict::in_words(ending).into()),
        };
        system.record(Record::Waiting {
            pd: system.name(pd),
            peer: peer.map_or("", |peer| system.name(peer)),
            state: &state,
        });
        if runs(system, pd) {
            system.print_where(pd);
        }
    }
    Finished {
        verdict: Verdict::Stopped,
        reason: "the tool stopped the run".into(),
    }
}

fn runs(system: &impl Supervised, pd: PdId) -> bool {
    (system.activity(pd)).is_some_and(|activity| activity.doing() == Doing::Running)
}

/// A domain cannot tell that it has lost its core.
fn running_state(system: &impl Supervised, pd: PdId) -> String {
    let spec = system.system();
    // One with a budget leaves the core to others.
    let higher = (system.sharers(pd, spec[pd].priority + 1))
        .filter(|&rival| spec[rival].budget.is_none() && runs(system, rival))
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
    let channel = |id| {
        let mut channels = system.system().channels_of(pd);
        channels.find_map(|(own, other)| (own.id == id).then_some(other.pd))
    };
    let unknown = || (None, "waits for something that it does not hold".into());
    let Some(activity) = system.activity(pd) else {
        return (None, "is prebuilt, and does not say what it does".into());
    };
    match activity.doing() {
        Doing::Running => (None, running_state(system, pd)),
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
