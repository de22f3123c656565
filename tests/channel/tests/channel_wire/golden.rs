//! What two builds must agree on. If a value here has to change, so has the layout's version.

use std::num::NonZero;
use std::time::Duration;

use channel_tests::target::{Honest, Parcel, TargetClient, TargetServer};
use channel_tests::wire::Sample;
use heapless::index_map::FnvIndexMap;
use heapless::index_set::FnvIndexSet;
use heapless::{Deque, String, Vec};
use uicom::{Arm, Channel, Geometry, Handler, Message, Server, Source};
use uicom_host::Tap;

use crate::{snapshot, tapped};

const U64: u64 = 0x081e_2f93_7a12_a0db;
/// Of the methods of `Target`.
const KEYS: [u64; 6] = [
    0x1823_931a_8745_54b2,
    0x1421_32bf_c1c8_6c4b,
    0xee88_3d2d_da2c_c9b3,
    0xb7ba_148e_7e2e_a8d3,
    0xc5bd_9572_0151_c8c9,
    0xd352_7c12_a040_eac4,
];

/// The words that are not zero, by position.
fn written(tap: &Tap) -> std::vec::Vec<(usize, u64)> {
    let words = snapshot(tap).into_iter().enumerate();
    words.filter(|&(_, word)| word != 0).collect()
}

#[test]
fn sizes_are_fixed() {
    for (max_message, depth, size) in [
        (1, 1, 528),
        (48, 1, 528),
        (49, 1, 656),
        (256, 4, 3008),
        (1 << 20, 4, 8_389_568),
    ] {
        assert_eq!(Geometry::new(max_message, depth).shared_size(), size);
    }
}

#[test]
fn a_channel_writes_these_words() {
    let (client, server, tap) = tapped(Geometry::new(48, 2));
    let [mut client, mut server] = [client, server].map(Channel::<u64>::new);
    client.try_send(0xaa).unwrap();
    client.call_until(0xbb, Duration::ZERO).unwrap_err();
    (0..3).for_each(|_| client.signal().unwrap());
    server.try_recv().unwrap();
    server.try_await_call(|_| 0xcc).unwrap();
    server.arm(Arm::Once);
    server.arm(Arm::Always);
    client.room().arm(Arm::Once);
    drop(client);
    let expected = [
        (0, 0x102),          // the client's wake word: round 1, for room
        (1, 1),              // it has closed
        (2, 0x30_0000_0202), // 48 bytes, depth 2, version 2
        (8, 0x204),          // the server's: round 2, for every arrival
        (10, 0x30_0000_0202),
        (17, 3),                // the client's signals
        (32, 2),                // the messages that the server has taken
        (48, 0x0821_0000_0001), // 8 bytes, a message, the first
        (49, U64),
        (50, 0xaa),
        (56, 0x0822_0000_0002), // a question
        (57, U64),
        (58, 0xbb),
        (64, 0x0823_0000_0001), // an answer
        (65, U64),
        (66, 0xcc),
    ];
    assert_eq!(written(&tap), expected);
}

#[test]
fn a_batch_writes_these_words() {
    let (client, _server, tap) = tapped(Geometry::new(32, 2));
    let batch = [Some(0xaa), None, Some(0xbb)];
    Channel::<Option<u64>>::new(client)
        .post_batch(batch)
        .unwrap();
    let tag = Sample::of(None::<u64>).tag;
    let slots: std::vec::Vec<_> = written(&tap).into_iter().filter(|w| w.0 >= 48).collect();
    let expected = [
        (48, 0x182a_0000_0001), // 24 bytes, a batch, the first
        (49, tag),
        (50, 0xaa01), // two words; `None` takes one, and leaves too little room
        (56, 0x102a_0000_0002), // 16 bytes
        (57, tag),
        (58, 0xbb01),
    ];
    assert_eq!(slots, expected);
}

#[test]
fn a_call_writes_these_words() {
    let (client, server, tap) = tapped(Geometry::new(48, 2));
    let client = TargetClient::new(client);
    let mut server = Server::with_connection(server, TargetServer::new(Honest::default())).unwrap();
    let _pending = client.start_double(0x21).unwrap();
    client.note(Parcel::Empty).unwrap();
    server.poll(2);
    let slots: std::vec::Vec<_> = written(&tap).into_iter().filter(|w| w.0 >= 48).collect();
    let expected = [
        (48, 0x0424_0000_0001), // 4 bytes, a call, the first
        (49, KEYS[0]),
        (50, 0x21),
        (56, 0x0125_0000_0002), // a one-way call
        (57, KEYS[3]),
        (63, 0x6574_6f6e),      // "note", since this is the first call of it
        (64, 0x0826_0000_0001), // a reply
        (65, 1),                // to the first call
        (66, 0x42),
    ];
    assert_eq!(slots, expected);
}

#[derive(Message)]
struct Point {
    x: i16,
    y: i16,
}

#[derive(Message)]
struct Meters(u32);

#[test]
fn types_have_these_hashes_and_bytes() {
    macro_rules! row {
        ($value:expr, $hash:literal, $bytes:expr) => {
            (stringify!($value), Sample::of($value), $hash, &$bytes[..])
        };
    }
    let rows: &[(&str, Sample, u64, &[u8])] = &[
        row!((), 0x7efc_d773_f88b_2a3d, b""),
        row!(0x12u8, 0x91b0_20f3_4a2c_3176, b"\x12"),
        row!(-2i8, 0xe283_e474_67e8_f79d, b"\xfe"),
        row!(0x1234u16, 0x77ef_f2fd_2e0a_f968, b"\x34\x12"),
        row!(-2i16, 0x20b1_20a5_a74c_6225, b"\xfe\xff"),
        row!(1u32, 0x6941_7721_5964_1862, b"\x01\0\0\0"),
        row!(1i32, 0x2a52_d7f1_40e9_e183, b"\x01\0\0\0"),
        row!(1u64, 0x081e_2f93_7a12_a0db, b"\x01\0\0\0\0\0\0\0"),
        row!(1i64, 0x77c0_82fb_737f_bd7e, b"\x01\0\0\0\0\0\0\0"),
        row!(1usize, 0x5a53_a3d8_a1c2_612a, b"\x01\0\0\0\0\0\0\0"),
        row!(1isize, 0xeb42_15bf_18df_5c74, b"\x01\0\0\0\0\0\0\0"),
        row!(
            1u128 << 64,
            0x76f2_e73a_fd37_46c5,
            b"\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0"
        ),
        row!(-1i128, 0x7349_5fae_e6b9_b065, [0xff; 16]),
        row!(1f32, 0xc56c_1018_76bc_47d5, b"\0\0\x80\x3f"),
        row!(1f64, 0x4c8f_3f7d_d0f7_c52e, b"\0\0\0\0\0\0\xf0\x3f"),
        row!(true, 0x4bfb_ea8d_6d9a_08bd, b"\x01"),
        row!('π', 0xebaf_81d9_39e6_74fb, b"\xc0\x03\0\0"),
        row!(NonZero::<u16>::MIN, 0x6d35_50e6_261b_e125, b"\x01\0"),
        row!(
            Duration::new(2, 3),
            0xdc23_d4fb_1f1e_cfb8,
            b"\x02\0\0\0\0\0\0\0\x03\0\0\0"
        ),
        row!((1u8, 2u16), 0x2922_c4f0_ffd9_afae, b"\x01\x02\0"),
        row!([1u16, 2], 0x6af6_5a5b_42e1_10fe, b"\x01\0\x02\0"),
        row!(Some(7u8), 0x4f2e_a726_13ab_6469, b"\x01\x07"),
        row!(Err::<u16, u8>(7), 0x23ce_7323_1233_f6e0, b"\x01\x07"),
        row!(
            Vec::<u8, 255>::from([7]),
            0x3548_c989_0f8a_e216,
            b"\x01\x07"
        ),
        row!(
            Vec::<u8, 256>::from([7]),
            0xc508_2cc7_e6b1_685a,
            b"\x01\0\x07"
        ),
        row!(
            Vec::<(), 65536>::from([()]),
            0xddd3_0bca_0e16_9339,
            b"\x01\0\0\0"
        ),
        row!(
            String::<4>::try_from("é").unwrap(),
            0x2e83_5061_4b63_90c5,
            b"\x02\xc3\xa9"
        ),
        row!(
            Deque::<u8, 4>::try_from([7]).unwrap(),
            0x3bbd_e7ec_8ea1_8d62,
            b"\x01\x07"
        ),
        row!(
            FnvIndexSet::<u8, 4>::from_iter([7]),
            0x8b5a_5665_8b9a_633e,
            b"\x01\x07"
        ),
        row!(
            FnvIndexMap::<u8, u8, 4>::from_iter([(7, 8)]),
            0x3d79_5d9f_bf87_7417,
            b"\x01\x07\x08"
        ),
        row!(Point { x: 1, y: 2 }, 0xf0e2_a320_3e10_6e22, b"\x01\0\x02\0"),
        row!(Meters(1), 0x21a7_8311_a987_e75a, b"\x01\0\0\0"),
        row!(
            Parcel::List([None, Some(1)].into()),
            0xcacd_3448_66cc_f1c1,
            b"\x03\x02\0\x01\x01\0"
        ),
    ];
    for (name, sample, hash, bytes) in rows {
        assert_eq!(crate::encoding::bytes_of(sample), *bytes, "{name}");
        assert_eq!(sample.tag, *hash, "{name}");
    }
    let hashes: std::collections::HashSet<_> = rows.iter().map(|row| row.1.tag).collect();
    assert_eq!(hashes.len(), rows.len());
}

/// `measure` takes a `&str`, which only a call can carry.
#[test]
fn methods_have_these_keys() {
    let keys = TargetClient::METHODS.iter().map(|method| method.key());
    assert_eq!(std::vec::Vec::from_iter(keys), KEYS);
}
