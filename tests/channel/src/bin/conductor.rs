//! Has a pair of actors play each case in each setting, and reports the results.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use channel_tests::cases::{self, Scope};
use channel_tests::orders::{Order, Report};
use channel_tests::stage::{Doorbell, Setting};
use uicom::{Channel, Error, Feature, Wait};
use uicom_pd::Pd;
use uicom_test::Suite;

/// How long an actor may stay silent. QEMU's clock runs on while the host is busy.
const PATIENCE: Duration = Duration::from_secs(30);

type Actor = Channel<Order, Report>;

#[uicom_pd::main]
fn main(pd: Pd) {
    let mut suite = Suite::new(pd);
    let long = suite.is_long();
    let patience = match (long, pd.has_uintr()) {
        (true, _) => 10 * PATIENCE,
        (false, true) => PATIENCE / 10,
        (false, false) => PATIENCE,
    };
    for (setting_index, setting) in Setting::all().enumerate() {
        let lacking = setting.needs_uintr() && !pd.has_uintr()
            || setting.needs_waitpkg() && !pd.has_waitpkg()
            || setting.uses(Doorbell::Endpoint) && !cfg!(all(uicom_sel4, not(uicom_microkit)));
        if lacking {
            continue;
        }
        let (mut client, mut server) = (None, None);
        for (case_index, case) in cases::all().enumerate() {
            if !case.runs_in(setting) {
                continue;
            }
            let order = Order::Play {
                case: case_index,
                setting: setting_index,
                long,
            };
            suite.run(format_args!("{setting}::{}", case.name), || {
                let client = client.get_or_insert_with(|| hire(pd, setting, "client"));
                let hired = server.get_or_insert_with(|| hire(pd, setting, "server"));
                let ending = conduct([client, hired], order, patience);
                let expected = match case.scope {
                    Scope::Fatal => server.take().map(|_| Error::PeerCrashed),
                    _ => None,
                };
                // A panic, since the actors are of no use to the next case.
                let done = [Ok(Report::Done), expected.map_or(Ok(Report::Done), Err)];
                assert_eq!(ending, done);
            });
        }
    }

    if cfg!(all(uicom_sel4, not(uicom_microkit))) && !pd.has_uintr() {
        suite.run("a_doorbell_that_the_cpu_lacks_is_refused", || {
            let denied = pd.connect("uintr").unwrap_err();
            assert_eq!(denied.error(), Error::Unsupported(Feature::Uintr));
        });
    }
}

/// A domain that can receive on an Endpoint, or by OSSeUINTR, takes all its doorbells in another
/// way, so each has a pair of actors of its own.
fn hire(pd: Pd, setting: Setting, role: &str) -> Actor {
    let pair = [Doorbell::OsseUintr, Doorbell::Endpoint]
        .into_iter()
        .find(|&doorbell| setting.uses(doorbell))
        .map_or("plain", Doorbell::name);
    let name: heapless::String<32> = heapless::format!("{pair}-{role}").unwrap();
    let actor = Actor::new(pd.connect(&name).unwrap());
    actor.set_wait(Wait::Block).unwrap();
    actor
}

/// Lets the actors meet for as long as both want to, and gives what each said last.
fn conduct(
    mut actors: [&mut Actor; 2],
    mut order: Order,
    patience: Duration,
) -> [Result<Report, Error>; 2] {
    loop {
        actors
            .iter_mut()
            .for_each(|actor| actor.post(order).unwrap());
        let reports = actors.each_mut().map(|actor| actor.recv_until(patience));
        if reports != [Ok(Report::Meeting); 2] {
            return reports;
        }
        order = Order::GoOn;
    }
}
