//! Values survive the wire at every alignment, and bytes that are no value are refused.

use std::fmt::Debug;
use std::num::NonZero;
use std::time::Duration;

use channel_tests::target::Parcel;
use channel_tests::wire::{self, Sample};
use fastrand::Rng;
use heapless::index_map::FnvIndexMap;
use uicom::{Channel, Error, Geometry, Message, OwnedMessage};

use crate::values::{connected, forge};
use crate::{for_seeds, tapped};

const GEOMETRY: Geometry = Geometry::new(256, 1);

pub(crate) fn bytes_of(sample: &Sample) -> Vec<u8> {
    let bytes = sample.body.iter().flat_map(|word| word.to_le_bytes());
    bytes.take(sample.len as usize).collect()
}

/// What a receiver makes of `bytes`, sent as a value of the type of `like`.
fn decode<T: OwnedMessage>(like: T, bytes: &[u8]) -> Result<T, Error> {
    connected(GEOMETRY, |_client, server, words| {
        let tag = Sample::of(like).tag;
        forge(words, GEOMETRY, wire::MESSAGE, tag, bytes, bytes.len());
        Channel::<T>::new(server).try_recv()
    })
}

/// Its collections push what follows them to every offset in a word.
#[derive(Clone, Debug, PartialEq, Message)]
struct Mixed {
    bytes: heapless::Vec<u8, 24>,
    wide: u64,
    text: heapless::String<24>,
    odd: (i16, [u8; 3], i32),
    maybe: Option<Result<i128, char>>,
    halves: heapless::Vec<u16, 300>,
    parcel: Parcel,
}

fn mixed(rng: &mut Rng) -> Mixed {
    Mixed {
        bytes: (0..rng.usize(..=24)).map(|_| rng.u8(..)).collect(),
        wide: rng.u64(..),
        text: (0..rng.usize(..=6)).map(|_| rng.char(..)).collect(),
        odd: (rng.i16(..), [(); 3].map(|()| rng.u8(..)), rng.i32(..)),
        maybe: [None, Some(Ok(rng.i128(..))), Some(Err(rng.char(..)))][rng.usize(..3)],
        halves: (0..rng.usize(..9)).map(|_| rng.u16(..)).collect(),
        parcel: rng.choice(Parcel::samples()).unwrap(),
    }
}

/// The documented encoding, written out a byte at a time.
fn reference(value: &Mixed) -> Vec<u8> {
    let mut bytes = vec![value.bytes.len() as u8];
    bytes.extend(&value.bytes);
    bytes.extend(value.wide.to_le_bytes());
    bytes.push(value.text.len() as u8);
    bytes.extend(value.text.bytes());
    bytes.extend(value.odd.0.to_le_bytes());
    bytes.extend(value.odd.1);
    bytes.extend(value.odd.2.to_le_bytes());
    match value.maybe {
        None => bytes.push(0),
        Some(Ok(number)) => bytes.extend([1, 0].into_iter().chain(number.to_le_bytes())),
        Some(Err(letter)) => {
            bytes.extend([1, 1].into_iter().chain(u32::from(letter).to_le_bytes()))
        }
    }
    bytes.extend((value.halves.len() as u16).to_le_bytes());
    bytes.extend(value.halves.iter().flat_map(|half| half.to_le_bytes()));
    bytes.extend(bytes_of(&Sample::of(value.parcel.clone())));
    bytes
}

#[test]
fn values_are_written_as_documented_and_read_back() {
    for_seeds(2000, |rng| {
        let value = mixed(rng);
        let bytes = reference(&value);
        assert_eq!(bytes_of(&Sample::of(value.clone())), bytes);
        assert!(Some(bytes.len()) <= Mixed::SHAPE.max_size());
        assert_eq!(decode(value.clone(), &bytes), Ok(value));
    });
}

#[test]
fn a_value_fits_exactly_when_its_bytes_do() {
    for_seeds(500, |rng| {
        let value = mixed(rng);
        let len = reference(&value).len();
        for (limit, expected) in [(len, Ok(value.clone())), (len - 1, Err(Error::TooLarge))] {
            let (client, server, _) = tapped(Geometry::new(limit, 1));
            let [mut client, mut server] = [client, server].map(Channel::<Mixed>::new);
            let sent = client.try_send(value.clone()).map_err(Error::from);
            assert_eq!(sent.and_then(|()| server.try_recv()), expected);
        }
    });
}

#[test]
fn a_message_that_is_cut_short_or_runs_on_is_refused() {
    for_seeds(40, |rng| {
        let value = mixed(rng);
        let mut bytes = reference(&value);
        let whole = bytes.len();
        bytes.extend([0; 9]);
        for len in (0..=bytes.len()).filter(|&len| len != whole) {
            assert_eq!(
                decode(value.clone(), &bytes[..len]),
                Err(Error::PeerMisbehaved)
            );
        }
    });
}

#[test]
fn damaged_bytes_are_refused_or_are_the_encoding_of_what_is_read() {
    for_seeds(4000, |rng| {
        let value = mixed(rng);
        let mut bytes = reference(&value);
        let place = rng.usize(..bytes.len());
        bytes[place] ^= rng.u8(1..);
        match decode(value, &bytes) {
            Ok(other) => assert_eq!(reference(&other), bytes),
            Err(error) => assert_eq!(error, Error::PeerMisbehaved),
        }
    });
}

#[test]
fn each_type_refuses_what_is_no_value_of_it() {
    #[track_caller]
    fn assert_edge<T: OwnedMessage + Clone + Debug>(like: T, good: &[u8], bad: &[u8]) {
        decode(like.clone(), good).unwrap();
        assert_eq!(decode(like, bad).unwrap_err(), Error::PeerMisbehaved);
    }
    assert_edge(true, &[1], &[2]);
    assert_edge('a', &[0xff, 0xd7, 0, 0], &[0, 0xd8, 0, 0]);
    assert_edge('a', &[0xff, 0xff, 0x10, 0], &[0, 0, 0x11, 0]);
    assert_edge(NonZero::<u8>::MIN, &[1], &[0]);
    assert_edge(Some(()), &[1], &[2]);
    assert_edge(Ok::<(), ()>(()), &[1], &[2]);
    assert_edge(Parcel::Empty, &[3, 0], &[4, 0]);
    assert_edge(heapless::Vec::<u8, 2>::new(), &[2, 0, 0], &[3, 0, 0, 0]);
    assert_edge(
        heapless::String::<2>::new(),
        b"\x02\xc3\xa9",
        b"\x02\xc3\x29",
    );
    // Text is checked in several ways, by its length.
    for (len, place) in (1..=80).flat_map(|len| (0..len).map(move |place| (len, place))) {
        let good = [vec![len], vec![b'a'; len.into()]].concat();
        let mut bad = good.clone();
        bad[1 + usize::from(place)] = 0x80;
        assert_edge(heapless::String::<80>::new(), &good, &bad);
    }
    assert_edge(String::new(), b"\x02\0\0\0\xc3\xa9", b"\x02\0\0\0\xc3\x29");
    assert_edge(std::ops::Bound::Included(()), &[2], &[3]);
    assert_edge(FnvIndexMap::<u8, (), 2>::new(), &[2, 7, 8], &[2, 7, 7]);
    let nanos = |nanos: u32| [&[0xff; 8][..], &nanos.to_le_bytes()].concat();
    assert_edge(Duration::ZERO, &nanos(999_999_999), &nanos(1_000_000_000));
}
