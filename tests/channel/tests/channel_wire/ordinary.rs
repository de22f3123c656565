//! The types of `core`, `alloc` and serde arrive as they were sent, or not at all.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV6};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use channel_tests::wire::{CONTROL_WORDS, Sample};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use uicom::{Channel, Error, Feature, Geometry, Instant, Message, OwnedMessage, Serde};

use crate::encoding::bytes_of;
use crate::for_seeds;
use crate::values::{
    Arguments, Document, GEOMETRY, Point, Value, across, connected, receive, receive_with,
};

fn several<T, C: FromIterator<T>>(rng: &mut Rng, most: usize, one: impl Fn(&mut Rng) -> T) -> C {
    (0..rng.usize(..=most)).map(|_| one(rng)).collect()
}

fn text(rng: &mut Rng) -> String {
    match rng.bool() {
        true => several(rng, 40, Rng::alphanumeric),
        false => several(rng, 10, |rng| rng.char(..)),
    }
}

fn document(rng: &mut Rng, depth: u8) -> Document {
    match rng.u8(..if depth == 0 { 5 } else { 6 }) {
        0 => Document::Empty,
        1 => Document::Number(rng.i128(..) >> rng.u8(..128)),
        2 => Document::Maybe([None, Some(None), Some(Some(()))][rng.usize(..3)]),
        3 => Document::Pair(rng.char(..), rng.bool()),
        4 => Document::Index(several(rng, 2, |rng| {
            (text(rng), rng.u64(..) >> rng.u8(..64))
        })),
        _ => Document::Section {
            title: text(rng),
            parts: several(rng, 2, |rng| document(rng, depth - 1)),
        },
    }
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    let inner = |rng: &mut Rng| value(rng, depth - 1);
    match rng.u8(..if depth == 0 { 11 } else { 15 }) {
        0 => Value::Text(text(rng)),
        1 => Value::Numbers(several(rng, 20, |rng| rng.u32(..))),
        2 => Value::Points(several(rng, 9, |rng| Point(rng.i32(..), rng.i32(..)))),
        3 => Value::Sparse(several(rng, 5, |rng| rng.bool().then(|| [rng.u64(..), 1]))),
        4 => Value::Set(several(rng, 20, |rng| rng.u16(..))),
        5 => Value::Socket((Ipv4Addr::from(rng.u32(..)), rng.u16(..)).into()),
        6 => Value::Socket(SocketAddrV6::new(rng.u128(..).into(), 1, 2, 3).into()),
        7 => {
            let bounds = [Bound::Included('a'), Bound::Excluded('ß'), Bound::Unbounded];
            let (open, closed) = (rng.u16(..)..rng.u16(..), rng.i8(..)..=rng.i8(..));
            Value::Ranges(open, closed, bounds[rng.usize(..3)])
        }
        8 => {
            let errors = [Error::TimedOut, Error::Unsupported(Feature::Clock)].map(Err);
            Value::Outcome([errors[0], errors[1], Ok(Instant::from_nanos(7))][rng.usize(..3)])
        }
        9 => Value::Document(Serde(document(rng, depth))),
        10 => Value::Unknown,
        11 => Value::Boxed(inner(rng).into()),
        12 => Value::List(several(rng, 2, inner)),
        13 => Value::Map(several(rng, 2, |rng| (rng.u8(..), inner(rng)))),
        _ => Value::Labelled {
            label: text(rng).into(),
            value: rng.bool().then(|| inner(rng).into()),
        },
    }
}

/// Owned values, which are written as the borrowed ones that the server takes.
fn arguments(rng: &mut Rng) -> (Arguments, Vec<u8>) {
    let bytes = |rng: &mut Rng, most| several(rng, most, |rng| rng.u8(..));
    let numbers = several(rng, 5, |rng| rng.u64(..));
    let arguments: Arguments = (
        value(rng, 2),
        bytes(rng, 9),
        numbers,
        text(rng),
        bytes(rng, 300),
    );
    let written = connected(GEOMETRY, |client, _server, words| {
        (Channel::<Arguments>::new(client).try_send(arguments.clone())).unwrap();
        let len = (words[CONTROL_WORDS].load(Relaxed) >> 40) as usize;
        let body = words[CONTROL_WORDS + 2..].iter();
        let bytes = body.flat_map(|word| word.load(Relaxed).to_le_bytes());
        bytes.take(len).collect()
    });
    (arguments, written)
}

#[test]
fn every_type_arrives_as_it_was_sent() {
    for_seeds(1000, |rng| {
        let (sent, bytes) = arguments(rng);
        assert_eq!(receive(&bytes), Some(sent));
    });
}

#[test]
fn damaged_bytes_of_any_type_are_refused_or_are_a_value() {
    for_seeds(3000, |rng| {
        let (_, mut bytes) = arguments(rng);
        let whole = bytes.len();
        assert_eq!(receive(&bytes[..rng.usize(..whole)]), None);
        // The value comes first, and has most of the checks.
        bytes[rng.usize(..whole.min(60))] ^= rng.u8(1..) >> rng.u8(..8);
        receive(&bytes);
    });
}

/// Under Miri, this also shows that there is no data race.
#[test]
fn bytes_that_change_while_they_are_read_are_refused_or_are_a_value() {
    for_seeds(100, |rng| {
        let (bytes, done) = (arguments(rng).1, AtomicBool::new(false));
        receive_with(&bytes, |words, serve| {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !done.load(Relaxed) {
                        let (word, bit) = (&words[rng.usize(..words.len())], 1 << rng.u8(..64));
                        word.fetch_xor(bit, Relaxed);
                        std::thread::yield_now();
                        word.fetch_xor(bit, Relaxed);
                    }
                });
                let served = catch_unwind(AssertUnwindSafe(serve));
                done.store(true, Relaxed);
                served.unwrap();
            });
        });
    });
}

#[test]
fn ordinary_types_are_written_as_documented() {
    #[track_caller]
    fn assert_bytes<T: OwnedMessage + Clone + Debug + PartialEq>(value: T, bytes: &[u8]) {
        assert_eq!(bytes_of(&Sample::of(value.clone())), bytes);
        assert_eq!(across(GEOMETRY, value.clone()), Ok(value));
    }
    assert_bytes(IpAddr::from([10, 0, 2, 15]), b"\0\x0a\0\x02\x0f");
    assert_bytes(Ipv6Addr::LOCALHOST, &1u128.to_be_bytes());
    assert_bytes(
        (1u8..2, 3u8.., ..4u8, ..=5u8, 6u8..=7, ..),
        &[1, 2, 3, 4, 5, 6, 7],
    );
    assert_bytes(Instant::from_nanos(1), &1u64.to_le_bytes());
    assert_bytes([Error::Full, Error::Unsupported(Feature::Uintr)], &[1, 128]);
    assert_bytes(String::from("é"), b"\x02\0\0\0\xc3\xa9");
    assert_bytes(vec![Point(1, 2)], b"\x01\0\0\0\x01\0\0\0\x02\0\0\0");
    assert_bytes(Box::new(7u8), &[7]);
    assert_bytes(BTreeMap::from([(1u8, true)]), b"\x01\0\0\0\x01\x01");
    assert_bytes(
        Serde(Document::Number(-257)),
        b"\x0c\0\0\0\x88\x66Number\x31\0\x01\x89",
    );
}

#[test]
fn fields_travel_in_their_own_order_whatever_their_order_in_memory() {
    #[derive(Clone, Copy, Message)]
    struct Reordered(u16, u32, u16);
    #[derive(Clone, Copy, Message)]
    #[repr(C)]
    struct Padded(u32, u8);

    let bytes = bytes_of(&Sample::of(([Reordered(1, 2, 3); 2], [Padded(4, 5); 2])));
    let expected = [
        [1, 0, 2, 0, 0, 0, 3, 0].repeat(2),
        [4, 0, 0, 0, 5].repeat(2),
    ];
    assert_eq!(bytes, expected.concat());
}

#[test]
fn an_error_of_a_later_release_is_unknown() {
    struct Later;

    impl Message<'_> for Later {
        const SHAPE: uicom::message::Shape = Error::SHAPE;

        fn encode(&self, output: &mut uicom::message::Encoder<'_>) -> Result<(), Error> {
            127u8.encode(output)
        }

        fn decode(_: &mut uicom::message::Decoder<'_>) -> Result<Self, Error> {
            Ok(Self)
        }
    }
    assert_eq!(across(GEOMETRY, Later), Ok(Error::Unknown));
}

#[test]
fn a_range_that_has_been_used_up_does_not_arrive_with_an_item() {
    let mut range = 0u8..=1;
    assert_eq!(range.by_ref().count(), 2);
    let arrived = across::<_, std::ops::RangeInclusive<u8>>(GEOMETRY, range);
    assert_eq!(arrived, Err(Error::Malformed));
}

#[test]
fn slices_that_fill_a_message_fit_its_private_copy() {
    #[uicom::service]
    trait Mixed {
        fn take(&mut self, a: &[u8], b: &[u64], c: &[u16], d: &[f64]) -> usize {
            a.len() + b.len() + c.len() + d.len()
        }
    }
    impl Mixed for () {}

    for (bytes, halves) in (0..8).flat_map(|bytes| (0..4).map(move |halves| (bytes, halves))) {
        let geometry = Geometry::new(4 * 4 + bytes + 8 + 2 * halves + 8, 1);
        connected(geometry, |client, server, _| {
            let mut server = uicom::Server::with_connection(server, MixedServer::new(())).unwrap();
            let mut client = MixedClient::new(client);
            let call = client.start_take(&vec![0; bytes], &[1], &vec![2; halves], &[3.0]);
            uicom::Handler::poll(&mut server, 1);
            assert_eq!(call.unwrap().wait(&mut client), Ok(bytes + halves + 2));
        });
    }
}

#[test]
fn serde_types_that_need_a_format_to_describe_itself_arrive_too() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Host {
            address: IpAddr,
            #[serde(flatten)]
            rest: BTreeMap<String, Untagged>,
        },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Ratio(f32),
        Inner(Option<Document>),
    }

    let rest = [
        Untagged::Ratio(0.5),
        Untagged::Inner(Some(Document::Pair('a', true))),
    ];
    let sent = Serde(Tagged::Host {
        address: Ipv6Addr::LOCALHOST.into(),
        rest: ["a".into(), "b".into()].into_iter().zip(rest).collect(),
    });
    assert_eq!(across(GEOMETRY, sent.clone()), Ok(sent));
}

#[test]
fn serde_fields_go_by_name_and_never_by_position() {
    #[derive(Serialize, Deserialize)]
    struct Size {
        width: u16,
        height: u16,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Swapped {
        height: u8,
        width: u8,
    }

    fn swapped<T: Serialize + for<'a> Deserialize<'a>>(value: T) -> Result<Swapped, Error> {
        across(GEOMETRY, Serde(value)).map(|Serde(value)| value)
    }
    let (width, height) = (1, 2);
    assert_eq!(
        swapped(Size { width, height }),
        Ok(Swapped {
            height: 2,
            width: 1
        })
    );
    assert_eq!(
        swapped(Size { width, height: 256 }),
        Err(Error::TypeMismatch)
    );
    assert_eq!(swapped((1, 2)), Err(Error::TypeMismatch));
    let shorter = across::<_, Serde<(u8, u8)>>(GEOMETRY, Serde((1, 2, 3)));
    assert_eq!(shorter, Err(Error::TypeMismatch));
}
