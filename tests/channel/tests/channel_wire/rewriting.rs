//! A peer rewrites shared memory at chosen moments, and at random ones.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use channel_tests::fuzz;
use channel_tests::target::{Parcel, is_fatal};
use channel_tests::wire::{self, Half, Sample};
use uicom::message::{Decoder, Encoder, Shape};
use uicom::platform::Role;
use uicom::{Channel, Error, Geometry, Handler, Message, Server};
use uicom_host::Tap;

use crate::{snapshot, tapped};

const GEOMETRY: Geometry = Geometry::new(48, 2);
const CLIENT: Half = Half::of(Role::Client, GEOMETRY);

thread_local!(static TAP: RefCell<Option<Tap>> = const { RefCell::new(None) });

/// Sets every bit of the client's first slot.
fn rewrite() {
    TAP.with_borrow(|tap| {
        let slot = &tap.as_ref().unwrap().words()[CLIENT.slot(1)..CLIENT.slot(2)];
        slot.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    });
}

/// A field of no bytes. The peer strikes while it is decoded.
#[derive(Debug, PartialEq)]
struct Strike;

impl Message<'_> for Strike {
    const SHAPE: Shape = Shape::named("strike");

    fn encode(&self, _: &mut Encoder<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn decode(_: &mut Decoder<'_>) -> Result<Self, Error> {
        rewrite();
        Ok(Self)
    }
}

fn struck<T: uicom::OwnedMessage>(value: T) -> Result<T, Error> {
    let (client, server, tap) = tapped(GEOMETRY);
    TAP.set(Some(tap));
    let [mut client, mut server] = [client, server].map(Channel::<T>::new);
    client.try_send(value).unwrap();
    server.try_recv()
}

#[test]
fn each_byte_is_read_once_and_the_length_with_it() {
    // The first field was copied before the strike, and the others are read after it.
    assert_eq!(
        struck((1u32, Strike, 2u32, 3u64)),
        Ok((1, Strike, u32::MAX, u64::MAX))
    );
}

#[test]
fn what_is_rewritten_while_it_is_read_is_still_checked() {
    assert_eq!(struck((1u64, Strike, true)), Err(Error::PeerMisbehaved));
    let list = heapless::Vec::<u8, 4>::new();
    assert_eq!(struck((1u64, Strike, list)), Err(Error::PeerMisbehaved));
}

#[uicom::service]
trait Reader {
    fn read(&mut self, text: &str, bytes: &[u8]);
}

struct Seen(Option<(String, Vec<u8>)>);

impl Reader for Seen {
    fn read(&mut self, text: &str, bytes: &[u8]) {
        rewrite();
        self.0 = Some((text.into(), bytes.into()));
    }
}

#[test]
fn what_a_method_borrows_is_a_private_copy() {
    let (client, server, tap) = tapped(GEOMETRY);
    TAP.set(Some(tap));
    let mut server = Server::with_connection(server, ReaderServer::new(Seen(None))).unwrap();
    let client = ReaderClient::new(client);
    let _pending = client.start_read("out of reach", &[1, 2, 3]).unwrap();
    server.poll(1);
    let Seen(seen) = &**server.service();
    assert_eq!(*seen, Some(("out of reach".into(), vec![1, 2, 3])));
}

#[test]
fn a_length_past_the_slot_is_refused() {
    for (len, fits) in [(48, true), (49, false), (0xff_ffff, false)] {
        let (_client, server, tap) = tapped(GEOMETRY);
        let mut sample = Sample::of(heapless::Vec::<u8, 200>::new());
        (sample.len, sample.body[0]) = (len, u64::from(len - 1) & 0xff);
        CLIENT.forge(tap.words(), 1, &sample.as_kind(wire::MESSAGE));
        let received = Channel::<heapless::Vec<u8, 200>>::new(server).try_recv();
        let expected = fits.then_some(47).ok_or(Error::PeerMisbehaved);
        assert_eq!(received.map(|bytes| bytes.len()), expected);
    }
}

#[test]
fn a_count_of_messages_taken_that_runs_ahead_or_back_is_refused() {
    for (claim, expected) in [
        (2, Error::Full),
        (1, Error::PeerMisbehaved),
        (5, Error::PeerMisbehaved),
    ] {
        let (client, server, tap) = tapped(GEOMETRY);
        let [mut client, mut server] = [client, server].map(Channel::<u8>::new);
        (1..=2).for_each(|number| server.try_send(number).unwrap());
        assert_eq!(client.try_recv_batch(2, drop), Ok(2));
        (3..=4).for_each(|number| server.try_send(number).unwrap());
        tap.words()[CLIENT.taken].store(claim, Relaxed);
        assert_eq!(server.try_send(5).unwrap_err().error(), expected);
    }
}

#[test]
fn a_slot_with_a_wild_sequence_number_is_not_taken_for_empty() {
    let (_client, server, tap) = tapped(GEOMETRY);
    tap.words()[CLIENT.slot(1)].store(wire::header(2, wire::MESSAGE, 0), Relaxed);
    assert_eq!(
        Channel::<()>::new(server).try_recv(),
        Err(Error::PeerMisbehaved)
    );
}

#[test]
fn an_answer_to_no_call_is_refused() {
    let (_client, server, tap) = tapped(GEOMETRY);
    CLIENT.forge(tap.words(), 1, &Sample::of(()).as_kind(wire::ANSWER));
    assert_eq!(
        Channel::<()>::new(server).try_recv(),
        Err(Error::PeerMisbehaved)
    );
}

/// In a connection with a message under way in each direction.
#[test]
fn any_one_bit_gives_a_value_or_a_typed_error() {
    let mut refused = 0;
    for bit in 0..8 * GEOMETRY.shared_size() {
        let (client, server, tap) = tapped(GEOMETRY);
        let [mut client, mut server] = [client, server].map(Channel::<Parcel>::new);
        client.try_send(Parcel::samples()[1].clone()).unwrap();
        server.try_send(Parcel::Empty).unwrap();
        tap.words()[bit / 64].fetch_xor(1 << (bit % 64), Relaxed);
        let before = snapshot(&tap);
        for result in [
            server.try_recv().map(|parcel| parcel.assert_valid()),
            server.try_recv().map(|parcel| parcel.assert_valid()),
            (server.send_until(Parcel::Empty, Duration::ZERO)).map_err(Error::from),
            server.poll().map(drop),
        ] {
            match result {
                Ok(()) | Err(Error::Empty | Error::TimedOut) => {}
                Err(error) if is_fatal(error) => refused += 1,
                Err(error) => panic!("bit {bit}: {error:?}"),
            }
        }
        // Whatever the bit, the server has written only to its own half.
        let client_ring = CLIENT.slot(1)..CLIENT.slot(1) + 16;
        assert_eq!(snapshot(&tap)[client_ring.clone()], before[client_ring]);
    }
    assert!(refused > 0);
}

fn fuzz_at_random(seeds: u64) {
    let mut received = [0; 4];
    for seed in 0..seeds {
        let mut input = [0; 256];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        let played = std::panic::catch_unwind(|| fuzz::receive(&input));
        received[usize::from(input[0] % 4)] +=
            played.unwrap_or_else(|_| panic!("seed {seed} fails"));
    }
    assert!(!received.contains(&0), "a victim was never reached");
}

#[test]
fn random_inputs_to_the_fuzz_target_do_no_harm() {
    fuzz_at_random(10_000);
}

#[test]
#[ignore = "long"]
fn a_million_random_inputs_do_no_harm() {
    fuzz_at_random(1_000_000);
}
