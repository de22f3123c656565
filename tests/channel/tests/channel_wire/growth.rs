//! Versions of an extensible type read each other, and never as a wrong value.

use channel_tests::wire::{self, Sample};
use uicom::{Channel, Error, Geometry, Handler, Message, OwnedMessage, Server};

use crate::encoding::bytes_of;
use crate::for_seeds;
use crate::values::{across, connected, forge};

const GEOMETRY: Geometry = Geometry::new(1024, 2);

type Name = heapless::String<8>;

/// Each version of a type is here twice, since one with `PAD` bytes in it is decoded in place.
mod old {
    #[derive(Clone, Debug, PartialEq, uicom::Message)]
    #[uicom(extensible)]
    pub(super) struct Reading<const PAD: usize> {
        pub(super) id: u32,
        pub(super) states: heapless::Vec<State<PAD>, 2>,
    }

    #[derive(Clone, Debug, PartialEq, uicom::Message)]
    #[uicom(extensible)]
    pub(super) enum State<const PAD: usize> {
        Idle,
        #[uicom(extensible)]
        Busy([u8; PAD]),
        #[uicom(unknown)]
        Unknown,
    }
}

mod new {
    #[derive(Clone, Debug, PartialEq, uicom::Message)]
    #[uicom(extensible)]
    pub(super) struct Reading<const PAD: usize> {
        #[uicom(added, default = 100)]
        pub(super) scale: u16,
        #[uicom(name = "id")]
        pub(super) sensor: u32,
        pub(super) states: heapless::Vec<State<PAD>, 2>,
        #[uicom(added)]
        pub(super) name: super::Name,
    }

    #[derive(Clone, Debug, PartialEq, uicom::Message)]
    #[uicom(extensible)]
    pub(super) enum State<const PAD: usize> {
        #[uicom(unknown)]
        Other,
        #[uicom(added)]
        Failed {
            code: u64,
        },
        Idle,
        #[uicom(extensible)]
        Busy([u8; PAD], #[uicom(added, default = true)] bool),
    }
}

fn both_ways<const PAD: usize>(rng: &mut fastrand::Rng) {
    let (id, pad) = (rng.u32(..), [rng.u8(..); PAD]);
    // What the new end sends, what the old end makes of it, and what then comes back.
    let states = [
        (new::State::Idle, old::State::Idle, new::State::Idle),
        (
            new::State::Busy(pad, false),
            old::State::Busy(pad),
            new::State::Busy(pad, true),
        ),
        (
            new::State::Failed { code: rng.u64(..) },
            old::State::Unknown,
            new::State::Other,
        ),
        (new::State::Other, old::State::Unknown, new::State::Other),
    ];
    let chosen = Vec::from_iter((0..rng.usize(..=2)).map(|_| &states[rng.usize(..4)]));
    let sent = new::Reading {
        scale: rng.u16(..),
        sensor: id,
        states: chosen.iter().map(|state| state.0.clone()).collect(),
        name: (0..rng.usize(..=8)).map(|_| rng.alphanumeric()).collect(),
    };
    let seen = old::Reading {
        id,
        states: chosen.iter().map(|state| state.1.clone()).collect(),
    };
    let back = new::Reading {
        scale: 100,
        sensor: id,
        states: chosen.iter().map(|state| state.2.clone()).collect(),
        name: Name::new(),
    };
    // A number follows, to show that each end finds where the value ends.
    let largest = <(new::Reading<PAD>, u8)>::SHAPE.max_size().unwrap();
    let geometry = Geometry::new(largest, 1);
    assert_eq!(
        across(geometry, (sent.clone(), 9u8)),
        Ok((sent.clone(), 9u8))
    );
    assert_eq!(across(geometry, (sent, 9u8)), Ok((seen.clone(), 9u8)));
    assert_eq!(across(geometry, (seen, 9u8)), Ok((back, 9u8)));
}

#[test]
fn old_and_new_read_each_other_at_every_level() {
    for_seeds(300, both_ways::<1>);
    for_seeds(100, both_ways::<300>);
}

macro_rules! version {
    ($name:ident { $($field:ident: $type:ty),* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Message)]
        #[uicom(extensible)]
        struct $name {
            id: u8,
            $(#[uicom(added)] $field: $type),*
        }
    };
}

version!(First {});
version!(Wide { width: u16 });
version!(High { height: u16 });
version!(Both {
    height: u16,
    width: u16
});
version!(Signed { width: i16 });

const WIDE: Wide = Wide { id: 1, width: 2 };

#[test]
fn versions_that_grew_apart_share_what_both_have() {
    assert_eq!(across(GEOMETRY, WIDE), Ok(High { id: 1, height: 0 }));
    assert_eq!(
        across(GEOMETRY, WIDE),
        Ok(Both {
            id: 1,
            height: 0,
            width: 2
        })
    );
}

#[test]
fn an_added_part_whose_type_differs_is_a_mismatch() {
    #[derive(Debug, Message)]
    #[uicom(extensible)]
    enum Grown<T> {
        #[uicom(added)]
        Count(T),
        #[uicom(unknown)]
        Unknown,
    }
    #[derive(Debug, Message)]
    struct Fixed {
        id: u8,
    }

    let results = [
        across::<_, Signed>(GEOMETRY, WIDE).err(),
        across::<_, Grown<i8>>(GEOMETRY, Grown::Count(1u8)).err(),
        across::<_, Grown<Signed>>(GEOMETRY, Grown::Count(WIDE)).err(),
        across::<_, First>(GEOMETRY, Fixed { id: 1 }).err(),
    ];
    assert_eq!(results, [Some(Error::TypeMismatch); 4]);
}

#[test]
fn such_a_mismatch_costs_a_service_one_call() {
    #[uicom::service]
    trait Ours {
        fn put(&mut self, value: Wide);
        fn get(&mut self) -> Wide;
        fn echo(&mut self, value: Wide) -> Wide;
    }
    #[uicom::service]
    trait Theirs {
        fn put(&mut self, _value: Signed) {}
        fn get(&mut self) -> Signed {
            Signed::default()
        }
        fn echo(&mut self, value: Both) -> Both {
            value
        }
    }
    impl Theirs for () {}
    let _: Option<&dyn Ours> = None;

    connected(GEOMETRY, |client, server, _| {
        let mut server = Server::with_connection(server, TheirsServer::new(())).unwrap();
        let mut client = OursClient::new(client);
        let (put, get) = (client.start_put(WIDE).unwrap(), client.start_get().unwrap());
        server.poll(2);
        let failures = [
            put.wait(&mut client).unwrap_err(),
            get.wait(&mut client).unwrap_err(),
        ];
        assert_eq!(
            failures.map(|failed| (failed.error(), failed.may_have_run())),
            [(Error::TypeMismatch, false), (Error::TypeMismatch, true)]
        );
        let echo = client.start_echo(WIDE).unwrap();
        server.poll(1);
        assert_eq!(echo.wait(&mut client), Ok(WIDE));
    });
}

#[test]
fn a_batch_reaches_a_version_of_another_size() {
    // Packed into one slot, the later ones would leave no room for the larger version.
    connected(Geometry::new(48, 8), |client, server, _| {
        let batch = (0..6).map(|id| First { id });
        Channel::<First>::new(client).post_batch(batch).unwrap();
        let (mut channel, mut ids) = (Channel::<Both>::new(server), Vec::new());
        while channel.try_recv_batch(9, |both| ids.push(both.id)).is_ok() {}
        assert_eq!(ids, [0, 1, 2, 3, 4, 5]);
    });
}

/// If these bytes have to change, so has the layout's version.
const WIDE_BYTES: &[u8] = b"\x01\x01\x7b\x7b\x7d\xf3\x54\xbe\xce\x4c\x02\0\0\0\x02\0";

#[test]
fn an_added_field_is_its_key_its_length_and_its_value() {
    assert_eq!(bytes_of(&Sample::of(First { id: 1 })), [1, 0]);
    assert_eq!(bytes_of(&Sample::of(WIDE)), WIDE_BYTES);
    assert_eq!(Wide::SHAPE.max_size(), Some(WIDE_BYTES.len()));
}

#[test]
fn an_added_field_that_comes_twice_or_lies_about_its_length_is_refused() {
    fn read<T: OwnedMessage>(count: u8, fields: &[&[u8]]) -> Option<Error> {
        let bytes = [&[1, count], &fields.concat()[..]].concat();
        connected(GEOMETRY, |_client, server, words| {
            forge(
                words,
                GEOMETRY,
                wire::MESSAGE,
                Wide::SHAPE.hash(),
                &bytes,
                bytes.len(),
            );
            Channel::<T>::new(server).try_recv().err()
        })
    }
    let (field, key) = (&WIDE_BYTES[2..], &WIDE_BYTES[2..10]);
    assert_eq!(read::<Wide>(1, &[field]), None);
    let results = [
        read::<Wide>(2, &[field, field]),
        read::<Wide>(1, &[key, &[1, 0, 0, 0, 2, 0]]),
        read::<First>(1, &[key, &[0xff; 4]]),
        read::<First>(2, &[field]),
    ];
    assert_eq!(results, [Some(Error::PeerMisbehaved); 4]);
}
