//! The shipped ring and sleep protocol, under the interleavings and stale reads that loom finds.
//!
//! A lost wake-up shows as a deadlock. No end is dropped before its peer is done, since closing
//! rings and would hide one.

#![cfg(loom)]

#[path = "channel_loom/topic.rs"]
mod topic;

use std::mem::ManuallyDrop;
use std::pin::pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use loom::sync::atomic::AtomicU64;
use loom::sync::{Condvar, Mutex};
use loom::thread;
use uicom::platform::{Bells, Delivery, Link, Memory, Park, Parts, Platform, Ring, Role};
use uicom::{Arm, Channel, Connection, Error, Geometry, Handler, Progress, Select, Source, Wait};

/// Two words, so that a slot that is reused too early shows as a torn message.
type Pair = (u64, u64);
type End = Channel<Pair>;

const fn pair(number: u64) -> Pair {
    (number, !number)
}

/// Two preemptions are enough to expose each missing fence. `LOOM_MAX_PREEMPTIONS` allows more.
fn explore(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(model);
}

/// One side's platform. A link holds the address of the other side's.
#[derive(Default)]
struct Side {
    bells: Bells,
    sleeping: Mutex<()>,
    rung: Condvar,
}

impl Side {
    fn sleep(&self, seen: u32) {
        let mut sleeping = self.sleeping.lock().unwrap();
        while self.bells.count() == seen {
            sleeping = self.rung.wait(sleeping).unwrap();
        }
    }
}

impl Platform for Side {
    fn ring(&self, link: Link, _: Ring) {
        // SAFETY: the model keeps both sides until it ends.
        let peer = unsafe { &*(link.0 as *const Self) };
        peer.bells.ring(1);
        drop(peer.sleeping.lock());
        peer.rung.notify_all();
    }

    fn bells(&self) -> Option<&Bells> {
        Some(&self.bells)
    }

    fn supports(&self, _: Wait) -> Result<(), Error> {
        Ok(())
    }

    fn park(&self, park: &Park<'_>) {
        self.sleep(park.seen);
    }

    /// The models' executor sleeps here, in place of being woken.
    fn wake_later(&self, _: &Waker, seen: u32, _: Option<uicom::Instant>) {
        self.sleep(seen);
    }
}

/// What the ends of one execution borrow.
struct World {
    sides: [Side; 2],
    shared: Box<[AtomicU64]>,
    delivery: Delivery,
}

impl World {
    fn new(geometry: Geometry, delivery: Delivery) -> Self {
        let shared = (0..geometry.shared_size() / 8).map(|_| AtomicU64::new(0));
        Self {
            sides: Default::default(),
            shared: shared.collect(),
            delivery,
        }
    }

    fn end(&self, role: Role, geometry: Geometry, private: &mut [u64]) -> End {
        End::new(self.connection(role, geometry, private))
    }

    fn connection(&self, role: Role, geometry: Geometry, private: &mut [u64]) -> Connection {
        let [own, peer] = [role as usize, 1 - role as usize].map(|side| &self.sides[side]);
        let shared = NonNull::from(&*self.shared).cast::<u8>();
        let shared = NonNull::slice_from_raw_parts(shared, size_of_val(&*self.shared));
        let private = NonNull::slice_from_raw_parts(
            NonNull::from(&mut *private).cast(),
            size_of_val(private),
        );
        // SAFETY: every model drops the ends before the world and their private memory.
        let (own, memory) = unsafe {
            (
                NonNull::from(own).as_ref(),
                Memory::from_raw(shared, private),
            )
        };
        let mut parts = Parts::new(own as &Side, role, geometry, memory);
        parts.link = Link(std::ptr::from_ref(peer) as u64, 0);
        (parts.incoming, parts.outgoing, parts.spins) = (self.delivery, self.delivery, 0);
        Connection::new(parts)
    }
}

/// Runs the two parties, each of which may drop its end or leave it.
fn check_with(
    depth: usize,
    delivery: Delivery,
    client: fn(&mut Option<End>),
    server: fn(&mut Option<End>),
) {
    explore(move || {
        let geometry = Geometry::new(16, depth);
        let world = Arc::new(World::new(geometry, delivery));
        let mut private = [(); 2].map(|()| vec![0; geometry.private_size() / 8]);
        // Dropping an end while loom reports a failure would abort the test program.
        let mut near = ManuallyDrop::new(Some(world.end(Role::Client, geometry, &mut private[0])));
        let mut far = ManuallyDrop::new(Some(world.end(Role::Server, geometry, &mut private[1])));
        let serving = thread::spawn(move || {
            server(&mut far);
            far
        });
        client(&mut near);
        drop([serving.join().unwrap(), near].map(ManuallyDrop::into_inner));
    });
}

/// A model, for a doorbell that rings when asked and for one that always does.
macro_rules! model {
    ($name:ident, depth $depth:literal, |$near:ident| $client:expr, |$far:ident| $server:expr) => {
        #[test]
        fn $name() {
            for delivery in [Delivery::Auto, Delivery::Always] {
                check_with(
                    $depth,
                    delivery,
                    |end| (|$near: &mut End| $client)(end.as_mut().unwrap()),
                    |end| (|$far: &mut End| $server)(end.as_mut().unwrap()),
                );
            }
        }
    };
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            return output;
        }
    }
}

/// Runs `handler` as a runtime would, once for each doorbell, until `done`.
fn run_on_doorbells(handler: &mut impl Handler, done: impl Fn() -> bool) {
    handler.arm(Arm::Always);
    let platform = handler.waiting().platform;
    loop {
        let seen = platform.bells().unwrap().count();
        while handler.poll(4) == Progress::More {}
        if done() {
            break;
        }
        platform.wake_later(Waker::noop(), seen, None);
    }
}

model!(
    a_message_published_as_the_receiver_arms_wakes_it,
    depth 2,
    |client| client.try_send(pair(1)).unwrap(),
    |server| assert_eq!(server.recv(), Ok(pair(1)))
);

model!(
    a_slot_freed_as_the_sender_parks_wakes_it,
    depth 1,
    |client| client.post_batch([pair(1), pair(2)]).unwrap(),
    |server| assert_eq!(server.recv(), Ok(pair(1)))
);

model!(
    a_receiver_that_sleeps_twice_is_rung_twice,
    depth 2,
    |client| (1..=2).for_each(|number| client.try_send(pair(number)).unwrap()),
    |server| (1..=2).for_each(|number| assert_eq!(server.recv(), Ok(pair(number))))
);

model!(
    a_reused_slot_is_never_torn,
    depth 1,
    |client| (1..=2).for_each(|number| client.post(pair(number)).unwrap()),
    |server| (1..=2).for_each(|number| assert_eq!(server.recv(), Ok(pair(number))))
);

model!(
    a_signal_wakes_its_waiter_and_publishes_what_came_before,
    depth 1,
    |client| {
        client.try_send(pair(1)).unwrap();
        client.signal().unwrap();
    },
    |server| {
        server.wait().unwrap();
        assert_eq!(server.try_recv(), Ok(pair(1)));
    }
);

model!(
    send_is_woken_by_the_receipt,
    depth 2,
    |client| client.send(pair(1)).unwrap(),
    |server| assert_eq!(server.recv(), Ok(pair(1)))
);

model!(
    a_call_is_woken_by_its_answer,
    depth 1,
    |client| assert_eq!(client.call(pair(1)), Ok(pair(2))),
    |server| server.await_call(|(number, _)| pair(number + 1)).unwrap()
);

model!(
    a_future_is_woken,
    depth 1,
    |client| block_on(client.send_async(pair(1))).unwrap(),
    |server| assert_eq!(block_on(server.recv_async()), Ok(pair(1)))
);

model!(
    select_is_woken,
    depth 1,
    |client| client.try_send(pair(1)).unwrap(),
    |server| {
        assert_eq!(Select::new().ready(&mut [server]), Ok(0));
        assert_eq!(server.try_recv(), Ok(pair(1)));
    }
);

#[test]
fn a_handler_that_lacks_room_to_answer_is_rung_for_it() {
    check_with(
        1,
        Delivery::Auto,
        |end| {
            let client = end.as_mut().unwrap();
            client.try_send(pair(1)).unwrap();
            assert_eq!(client.recv(), Ok(pair(0)));
        },
        |end| {
            let mut server = end.take().unwrap();
            server.try_send(pair(0)).unwrap();
            let answered = std::cell::Cell::new(false);
            let mut handler = server.on_call(|message| {
                answered.set(true);
                message
            });
            run_on_doorbells(&mut handler, || answered.get());
            *end = Some(handler.into_channel());
        },
    );
}

/// The client gets so far ahead that it rings for its last signal only if it sees the server catch up.
#[test]
fn a_signal_that_is_spared_its_ring_is_not_lost() {
    use std::sync::atomic::Ordering::Relaxed;

    loom::lazy_static!(
        static ref SENT: AtomicU64 = AtomicU64::new(0);
    );
    const SIGNALS: u64 = 10;
    for delivery in [Delivery::Auto, Delivery::Always] {
        check_with(
            1,
            delivery,
            |end| {
                for number in 1..=SIGNALS {
                    SENT.store(number, Relaxed);
                    end.as_mut().unwrap().signal().unwrap();
                }
            },
            |end| {
                let seen = std::cell::Cell::new(0);
                let mut handler = (end.take().unwrap()).on_signal(|_| seen.set(SENT.load(Relaxed)));
                handler.arm(Arm::Always);
                let platform = handler.waiting().platform;
                // One signal for each doorbell, as an event loop may take them.
                while seen.get() < SIGNALS {
                    let rings = platform.bells().unwrap().count();
                    handler.poll(1);
                    if seen.get() < SIGNALS {
                        platform.wake_later(Waker::noop(), rings, None);
                    }
                }
                *end = Some(handler.into_channel());
            },
        );
    }
}

#[test]
fn closing_wakes_a_receiver_and_loses_no_message() {
    for delivery in [Delivery::Auto, Delivery::Always] {
        check_with(
            1,
            delivery,
            |end| end.take().unwrap().try_send(pair(1)).unwrap(),
            |end| {
                let server = end.as_mut().unwrap();
                assert_eq!(
                    (server.recv(), server.recv()),
                    (Ok(pair(1)), Err(Error::Closed))
                );
            },
        );
    }
}

#[test]
fn a_message_comes_back_exactly_if_the_peer_closed_without_it() {
    check_with(
        1,
        Delivery::Auto,
        |end| {
            let failed = end.as_mut().unwrap().send(pair(1)).unwrap_err();
            assert_eq!(failed.into_message(), Some(pair(1)));
        },
        |end| drop(end.take()),
    );
    check_with(
        1,
        Delivery::Auto,
        |end| end.as_mut().unwrap().send(pair(1)).unwrap(),
        |end| assert_eq!(end.take().unwrap().recv(), Ok(pair(1))),
    );
}

#[test]
fn ends_of_different_layouts_that_start_together_both_find_out() {
    explore(|| {
        let (small, large) = (Geometry::new(16, 1), Geometry::new(16, 2));
        let world = Arc::new(World::new(large, Delivery::Auto));
        let start = move |world: &World, role, geometry: Geometry| {
            let mut private = vec![0; geometry.private_size() / 8];
            let mut end = world.end(role, geometry, &mut private);
            assert_eq!(end.recv(), Err(Error::LayoutMismatch));
        };
        let other = world.clone();
        let serving = thread::spawn(move || start(&other, Role::Server, large));
        start(&world, Role::Client, small);
        serving.join().unwrap();
    });
}

#[test]
fn a_reader_of_the_bells_misses_no_line() {
    explore(|| {
        let bells = Arc::new(Bells::default());
        let mut cursor = bells.cursor();
        let ringers = [3, 40].map(|line| {
            let bells = bells.clone();
            thread::spawn(move || bells.ring(line))
        });
        let early = bells.lines_since(&mut cursor);
        ringers
            .into_iter()
            .for_each(|ringer| ringer.join().unwrap());
        let both = 1 << 3 | 1 << 40;
        assert_eq!((early | bells.lines_since(&mut cursor)) & both, both);
    });
}

/// A reader that is told of a line looks at that line's connections once, and then sleeps.
#[test]
fn what_was_written_before_a_doorbell_is_there_for_whoever_is_told_of_it() {
    let doorbells: [fn(&Bells); 2] = [|bells| bells.ring(3), Bells::ring_all];
    for doorbell in doorbells {
        explore(move || {
            let shared = Arc::new((Bells::default(), AtomicU64::new(0)));
            let mut cursor = shared.0.cursor();
            let [sender, bystander] = [true, false].map(|sends| {
                let shared = shared.clone();
                thread::spawn(move || match sends {
                    true => {
                        shared.1.store(1, Relaxed);
                        doorbell(&shared.0);
                    }
                    false => shared.0.ring(40),
                })
            });
            let mut finds =
                || shared.0.lines_since(&mut cursor) & 1 << 3 != 0 && shared.1.load(Relaxed) == 1;
            let early = finds();
            sender.join().unwrap();
            bystander.join().unwrap();
            assert!(early || finds());
        });
    }
}

#[test]
fn a_line_whose_record_is_overwritten_as_it_is_read_is_still_reported() {
    explore(|| {
        let bells = Arc::new(Bells::default());
        let mut cursor = bells.cursor();
        bells.ring(3);
        (1..64).for_each(|_| bells.ring(40));
        let overwriter = {
            let bells = bells.clone();
            thread::spawn(move || bells.ring(40))
        };
        assert_ne!(bells.lines_since(&mut cursor) & 1 << 3, 0);
        overwriter.join().unwrap();
    });
}
