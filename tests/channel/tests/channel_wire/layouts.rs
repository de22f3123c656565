//! Ends that lay the memory out differently refuse each other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use channel_tests::wire::{self, Deaf, Half, Sample};
use uicom::platform::{Memory, Parts, Role};
use uicom::{Channel, Connection, Error, Geometry};

use crate::tapped;

const GEOMETRIES: [Geometry; 4] = [
    Geometry::new(48, 2),
    Geometry::new(48, 4),
    // The same slots as the first, but another limit.
    Geometry::new(40, 2),
    Geometry::new(112, 1),
];

#[test]
fn different_geometries_are_refused_at_both_ends_whichever_starts() {
    for (first, second) in GEOMETRIES.iter().flat_map(|&a| GEOMETRIES.map(|b| (a, b))) {
        for roles in [[Role::Client, Role::Server], [Role::Server, Role::Client]] {
            let shared = &*Vec::from_iter((0..256).map(|_| AtomicU64::new(0))).leak();
            let end = |role, geometry: Geometry| {
                let memory = Memory::new(shared, vec![0; geometry.private_size() / 8].leak());
                Channel::<u8>::new(Connection::new(Parts::new(&Deaf, role, geometry, memory)))
            };
            let mut early = end(roles[0], first);
            early.try_send(1).unwrap();
            let mut late = end(roles[1], second);
            let outcome = match first == second {
                true => Ok(1),
                false => Err(Error::LayoutMismatch),
            };
            assert_eq!(late.try_recv(), outcome);
            assert_eq!(late.try_send(1).err().map(Error::from), outcome.err());
            assert_eq!(early.try_recv(), outcome);
        }
    }
}

#[test]
fn a_peer_of_a_later_release_is_refused_and_told() {
    let geometry = Geometry::DEFAULT;
    let (own, later) = (
        Half::of(Role::Client, geometry),
        Half::of(Role::Server, geometry),
    );
    for sends_first in [false, true] {
        let (client, _server, tap) = tapped(geometry);
        tap.words()[later.fingerprint].fetch_add(1, Relaxed);
        if sends_first {
            later.forge(
                tap.words(),
                1,
                &Sample::of(1u8).as_kind(wire::MESSAGE + 0x10),
            );
        }
        assert_eq!(
            Channel::<u8>::new(client).try_recv(),
            Err(Error::LayoutMismatch)
        );
        assert_eq!(tap.words()[own.close_reason].load(Relaxed), 3);
    }
}
