//! Requests that no honest domain makes.

use fastrand::Rng;
use system_tests::{Puppet, kernel_resources};
use uicom_pd::Pd;
use uicom_plan::protocol::{Refusal, Request};

use crate::{ALICE, BOB, pair, reset, tests};

tests![
    a_domain_cannot_touch_the_ends_of_another,
    a_domain_cannot_forge_the_verdict,
    random_requests_harm_nothing,
];

fn a_domain_cannot_touch_the_ends_of_another(_: Pd) {
    let (alices, _) = pair(ALICE, "plain");
    for id in [alices.id, u16::MAX] {
        let moved = Request::Move {
            connection: id,
            line: 2,
        };
        for request in [
            Request::Close(id),
            Request::CutOff(id),
            moved,
            Request::Accept(0),
        ] {
            assert_eq!(BOB.ask::<()>(request), Err(Refusal::Invalid));
        }
    }
}

fn a_domain_cannot_forge_the_verdict(_: Pd) {
    for body in ["exit\tpanic\tforged", "frame\t<root>\t0\t0x1", "nonsense"] {
        assert_eq!(
            ALICE.ask::<()>(Request::Report(body)),
            Err(Refusal::Invalid)
        );
    }
    // If this became a record, it would end the run.
    log::info!("\n\x1eexit\tpanic\tforged\n");
}

fn random_requests_harm_nothing(_: Pd) {
    let before = kernel_resources();
    let mut rng = Rng::with_seed(5);
    for _ in 0..2000 {
        let puppet = Puppet(rng.usize(..2));
        match rng.u8(..100) {
            0 => _ = puppet.renew(),
            _ => _ = puppet.relay(random_request(&mut rng, puppet)),
        }
    }
    reset();
    assert_eq!(kernel_resources(), before);
}

/// Mostly valid, so that it reaches deep states, and never one that would end the sender.
fn random_request(rng: &mut Rng, puppet: Puppet) -> Request<'static> {
    let (served, used): (&[_], &[_]) = match puppet.0 {
        0 => (&["alice", "alice-by-endpoint"], &["bob", "plain"]),
        _ => (&["bob"], &["alice", "alice-by-endpoint", "plain"]),
    };
    let word = [0, 1, 0x1000, 1 << 47, u64::MAX, rng.u64(..)][rng.usize(..6)];
    let id = rng.u16(..5);
    match rng.u8(..18) {
        0 => Request::Listen(served[rng.usize(..served.len())]),
        1..=3 => Request::Accept(rng.u8(..3)),
        4..=6 => Request::Connect(used[rng.usize(..used.len())]),
        7..=9 => Request::Close(id),
        10 => Request::CutOff(id),
        11 => Request::Move {
            connection: id,
            line: rng.u8(..70),
        },
        12 => Request::Alarm(Some(word)),
        13 => Request::Tick(rng.bool().then_some(word)),
        14 => Request::MapStack(word),
        15 => Request::InstallHandler(word),
        16 => Request::HangUp(id),
        _ => Request::Starve(rng.u32(..12)),
    }
}
