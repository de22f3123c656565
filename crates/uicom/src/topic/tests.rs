//! Topics on one thread, with the shared memory open to the test. The behaviour suite has the rest.

extern crate std;

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
use std::boxed::Box;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::vec::Vec;

use fastrand::Rng;

use super::{Publisher, Sample, Subscriber};
use crate::message::{Decoder, Encoder, Shape};
use crate::platform::{Link, Memory, Parts, Platform, Ring, Role};
use crate::reconnect::{Connector, Reconnecting};
use crate::sync::AtomicU64;
use crate::{
    Arm, Channel, Connection, Error, Geometry, Handler, Instant, Listener, Message, OwnedMessage,
    Progress,
};

/// A platform for both ends. Its clock moves on by a microsecond each time that it is read.
struct World {
    geometry: Geometry,
    waiting: Mutex<VecDeque<Connection>>,
    memories: Mutex<Vec<&'static [AtomicU64]>>,
    doorbells: AtomicU64,
    clock: AtomicU64,
}

impl Platform for World {
    fn ring(&self, _: Link, _: Ring) {
        self.doorbells.fetch_add(1, Relaxed);
    }

    fn now(&self) -> Option<Instant> {
        Some(Instant::from_nanos(self.clock.fetch_add(1000, Relaxed)))
    }

    fn accept(&self, _: Link) -> Result<Option<Connection>, Error> {
        Ok(self.waiting.lock().unwrap().pop_front())
    }
}

impl Connector for &'static World {
    fn connect(&self, _: &str) -> Result<Connection, Error> {
        Ok(self.connection())
    }
}

impl World {
    fn publisher<T: OwnedMessage>(depth: usize) -> (&'static Self, Publisher<T>) {
        let world = Box::leak(Box::new(Self {
            geometry: Geometry::new(16, depth),
            waiting: Mutex::default(),
            memories: Mutex::default(),
            doorbells: AtomicU64::new(0),
            clock: AtomicU64::new(0),
        }));
        (world, Publisher::new(world.listener()).unwrap())
    }

    fn listener(&'static self) -> Listener {
        Listener::new(self, Link::default(), self.geometry)
    }

    fn connection(&'static self) -> Connection {
        let shared = (0..self.geometry.shared_size() / 8).map(|_| AtomicU64::new(0));
        let shared = &*Box::leak(shared.collect());
        self.memories.lock().unwrap().push(shared);
        let [client, server] = [Role::Client, Role::Server].map(|role| {
            let private = std::vec![0; self.geometry.private_size() / 8].leak();
            let memory = Memory::new(shared, private);
            Connection::new(Parts::new(self, role, self.geometry, memory))
        });
        self.waiting.lock().unwrap().push_back(server);
        client
    }

    fn reconnecting(&'static self) -> Reconnecting {
        Reconnecting::new(self.connection(), Box::leak(Box::new(self)), "topic")
    }

    /// Writes to a word of the first connection's memory, with numbers that mean something there.
    fn scribble(&self, rng: &mut Rng) {
        let memory = self.memories.lock().unwrap()[0];
        let values = [rng.u64(..), rng.u64(..40), u64::MAX - rng.u64(..4)];
        memory[rng.usize(..memory.len())].store(rng.choice(values).unwrap(), Relaxed);
    }
}

fn sample<T>(value: T, lost: u64) -> Result<Sample<T>, Error> {
    Ok(Sample { value, lost })
}

#[test]
fn each_subscriber_loses_exactly_its_oldest_values() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let depth = 1 << rng.u32(..5);
        let (world, mut publisher) = World::publisher::<u64>(depth);
        let mut all = Vec::new();
        for value in 0..200 {
            if all.len() < 5 && rng.u8(..20) == 0 {
                let is_latest = rng.bool();
                let (subscriber, kept) = match is_latest {
                    true => (Subscriber::latest(world.connection()), 1),
                    false => (Subscriber::new(world.connection()), depth),
                };
                let previous = (is_latest && value > 0).then(|| value - 1);
                all.push((subscriber, kept, VecDeque::from_iter(previous), 0));
            }
            publisher.publish(value).unwrap();
            for (subscriber, kept, model, lost) in &mut all {
                model.push_back(value);
                if model.len() > *kept {
                    model.pop_front();
                    *lost += 1;
                }
                for _ in 0..rng.usize(..=depth + 1) * usize::from(rng.usize(..2 * depth) == 0) {
                    let expected = model.pop_front().ok_or(Error::Empty);
                    let expected = expected.and_then(|one| sample(one, core::mem::take(lost)));
                    assert_eq!(subscriber.try_recv(), expected, "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn a_subscriber_that_scribbles_harms_no_other() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (world, mut publisher) = World::publisher::<u64>(2);
        let _hostile = world.connection();
        let mut honest = Subscriber::<u64>::new(world.connection());
        for value in 0..50 {
            world.scribble(&mut rng);
            publisher.publish(value).unwrap();
            assert_eq!(honest.try_recv(), sample(value, 0), "seed {seed}");
            assert_ne!(publisher.poll(4), Progress::More, "seed {seed}");
        }
    }
}

#[test]
fn a_publisher_that_scribbles_cannot_hang_a_subscriber_or_make_it_panic() {
    let mut errors = 0;
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (world, mut publisher) = World::publisher::<char>(1 << (seed % 3));
        let mut subscriber = match seed % 2 {
            0 => Subscriber::<char>::new(world.connection()),
            _ => Subscriber::latest(world.connection()),
        };
        for _ in 0..20 {
            publisher.publish('a').unwrap();
            (0..4).for_each(|_| world.scribble(&mut rng));
            let received = subscriber.recv_until(Duration::from_micros(1));
            errors += usize::from(received == Err(Error::Malformed));
        }
    }
    assert!(errors > 0, "no scribble reached a value");
}

#[test]
fn a_slow_handler_is_rung_once_however_much_is_published() {
    let (world, mut publisher) = World::publisher::<u64>(4);
    let connection = world.connection();
    let meter = connection.meter();
    let mut handler = Subscriber::<u64>::new(connection).on_sample(|_| {});
    publisher.poll(4);
    crate::Source::arm(&mut handler, Arm::Always);
    for round in 1..4 {
        (0..100).for_each(|value| publisher.publish(value).unwrap());
        assert_eq!(world.doorbells.load(Relaxed), round);
        // SAFETY: the handler keeps the connection.
        let traffic = || unsafe { meter.read() };
        let before = traffic();
        assert_eq!(handler.poll(64), Progress::Worked);
        // Or else a platform would take the doorbells for a flood.
        assert_eq!(traffic() - before, 4);
    }
}

#[test]
fn what_was_published_outlasts_the_publisher() {
    let (world, mut publisher) = World::publisher::<u64>(4);
    let mut subscriber = Subscriber::<u64>::new(world.connection());
    publisher.publish(7).unwrap();
    drop(publisher);
    assert_eq!(subscriber.recv(), sample(7, 0));
    assert_eq!(
        [subscriber.recv(), subscriber.recv()],
        [Err(Error::Closed); 2]
    );
}

#[test]
fn what_a_new_publisher_sent_before_the_subscriber_was_back_counts_as_lost() {
    let (world, mut publisher) = World::publisher::<u64>(4);
    let mut subscriber = Subscriber::<u64>::new(world.reconnecting());
    publisher.publish(7).unwrap();
    publisher = Publisher::new(world.listener()).unwrap();
    (1..=3).for_each(|value| publisher.publish(value).unwrap());
    assert_eq!(subscriber.try_recv(), sample(7, 0));
    assert_eq!(subscriber.try_recv(), Err(Error::Empty));
    assert_eq!(publisher.poll(4), Progress::Worked);
    assert_eq!(subscriber.try_recv(), sample(3, 2));
}

#[test]
fn a_subscriber_backs_off_from_a_publisher_that_turns_it_away() {
    let (world, _publisher) = World::publisher::<u64>(4);
    let mut subscriber = Subscriber::<u64>::new(world.reconnecting());
    while world.clock.load(Relaxed) < 10_000_000 {
        world.waiting.lock().unwrap().clear();
        assert_eq!(subscriber.try_recv(), Err(Error::Empty));
    }
    // The first, and tries after 0, 1, 3 and 7 ms.
    assert_eq!(world.memories.lock().unwrap().len(), 5);
}

#[test]
fn a_subscriber_backs_off_from_a_publisher_that_accepts_it_and_leaves() {
    /// Its publisher runs as soon as it is connected to, as one of a higher priority does.
    struct Fickle(&'static World);

    impl Connector for Fickle {
        fn connect(&self, _: &str) -> Result<Connection, Error> {
            let connection = self.0.connection();
            Publisher::<u64>::new(self.0.listener())?.poll(4);
            assert!(self.0.memories.lock().unwrap().len() < 100, "no back-off");
            Ok(connection)
        }
    }

    let fickle = Box::leak(Box::new(Fickle(World::publisher::<u64>(4).0)));
    let connection = Reconnecting::new(fickle.connect("").unwrap(), fickle, "topic");
    let received = Subscriber::<u64>::new(connection).recv_until(Duration::from_micros(10));
    assert_eq!(received, Err(Error::TimedOut));
}

#[test]
fn peers_of_another_type_or_kind_are_told() {
    let (world, mut publisher) = World::publisher::<u64>(4);
    let mut other_type = Subscriber::<i64>::new(world.reconnecting());
    let mut channel = Channel::<u64>::new(world.connection());
    channel.post(1).unwrap();
    publisher.poll(4);
    assert_eq!(publisher.subscribers(), 0);
    assert_eq!(other_type.try_recv(), Err(Error::TypeMismatch));
    assert_eq!(channel.try_recv(), Err(Error::TypeMismatch));

    let mut subscriber = Subscriber::<u64>::new(world.connection());
    let mut no_publisher = Channel::<u64>::new(world.listener().try_accept().unwrap());
    assert_eq!(no_publisher.try_recv(), Err(Error::TypeMismatch));
    assert_eq!(subscriber.try_recv(), Err(Error::TypeMismatch));
}

#[test]
fn a_subscriber_checks_the_type_for_itself() {
    let (world, mut publisher) = World::publisher::<u64>(4);
    let connection = world.connection();
    publisher.publish(0).unwrap();
    let mut subscriber = Subscriber::<i64>::new(connection);
    publisher.publish(u64::MAX).unwrap();
    assert_eq!(subscriber.try_recv(), Err(Error::TypeMismatch));
}

#[test]
fn a_value_that_is_too_large_displaces_none() {
    /// So many bytes, and their number.
    #[derive(Debug, PartialEq)]
    struct Padded(u8);

    impl Message<'_> for Padded {
        const SHAPE: Shape = Shape::named("padded").unbounded();

        fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
            (0..self.0).try_for_each(|_| self.0.encode(output))
        }

        fn decode(input: &mut Decoder<'_>) -> Result<Self, Error> {
            u8::decode(input).map(Self)
        }
    }

    let (world, mut publisher) = World::publisher(1);
    let mut subscriber = Subscriber::new(world.connection());
    publisher.publish(Padded(1)).unwrap();
    let refused = publisher.publish(Padded(17)).unwrap_err();
    assert_eq!(refused.error(), Error::TooLarge);
    assert_eq!(subscriber.try_recv(), sample(Padded(1), 0));
    let bounded = Publisher::<[u8; 17]>::new(world.listener());
    assert_eq!(bounded.err(), Some(Error::TooLarge));
}
