//! Fairness and bounded work. One thread plays every part, so the order of events is exact.

mod doorbells;

use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, select};
use service_tests::promises::cause;
use uicom::platform::{Bells, Link, Memory, Parts, Platform, Ring, Role};
use uicom::{
    Arm, Caller, Connection, Error, Geometry, Handler, Listener, Progress, Reply, Server, Source,
    Subscriber,
};
use uicom_host::{Delivery, Domain, Options, System};

#[uicom::service]
trait Till {
    #[uicom(one_way)]
    fn pay(&mut self, caller: &Caller);
    fn ask(&mut self) -> u8;
    fn defer(&mut self, reply: Reply<u8>);
    fn watch(&mut self, events: Subscriber<u8>);
}

#[derive(Default)]
struct Ledger {
    /// The names of those who paid, in order.
    paid: String,
    replies: Vec<Reply<u8>>,
    events: Vec<Subscriber<u8>>,
    left: Vec<Error>,
}

impl Till for Ledger {
    fn pay(&mut self, caller: &Caller) {
        self.paid += caller.name();
    }

    fn ask(&mut self) -> u8 {
        1
    }

    fn defer(&mut self, reply: Reply<u8>) {
        self.replies.push(reply);
    }

    fn watch(&mut self, events: Subscriber<u8>) {
        self.events.push(events);
    }

    fn client_left(&mut self, _: &Caller, reason: Error) {
        self.left.push(reason);
    }
}

struct Shop {
    system: System,
    domain: Domain,
    server: Server<TillServer<Ledger>>,
}

impl Shop {
    fn new(options: impl Into<Options>) -> Self {
        let system = System::new();
        system.set_options("till", options);
        let domain = system.domain("shop");
        let server = Server::new(domain.listen("till").unwrap(), TillServer::default());
        let server = server.unwrap();
        Self {
            system,
            domain,
            server,
        }
    }

    fn of_depth(depth: usize) -> Self {
        Self::new(Geometry::new(8, depth))
    }

    fn client(&mut self, name: &str) -> TillClient {
        let client = TillClient::new(self.system.domain(name).connect("till").unwrap());
        self.finish();
        client
    }

    fn finish(&mut self) {
        assert_ne!(self.server.poll(1000), Progress::More);
    }

    fn paid(&self) -> &str {
        &self.server.service().paid
    }
}

#[test]
fn clients_take_strict_turns() {
    for arm in [Arm::Off, Arm::Always] {
        let mut shop = Shop::of_depth(8);
        let clients = ["a", "b", "c"].map(|name| shop.client(name));
        shop.server.arm(arm);
        for client in &clients {
            (0..8).for_each(|_| client.pay().unwrap());
        }
        shop.finish();
        assert_eq!(shop.paid(), shop.paid()[..3].repeat(8));
    }
}

#[test]
fn a_poll_keeps_to_its_budget_and_says_what_remains() {
    let mut shop = Shop::of_depth(8);
    let client = shop.client("a");
    (0..8).for_each(|_| client.pay().unwrap());
    assert_eq!((shop.server.poll(0), shop.paid()), (Progress::More, ""));
    assert_eq!((shop.server.poll(3), shop.paid()), (Progress::More, "aaa"));
    assert_eq!(
        (shop.server.poll(9), shop.paid().len()),
        (Progress::Worked, 8)
    );
    assert_eq!(shop.server.poll(9), Progress::Idle);
}

#[test]
fn ringing_buys_no_turn() {
    let mut shop = Shop::of_depth(8);
    let noisy = shop.system.domain("n");
    let (quiet, loud) = (
        shop.client("q"),
        TillClient::new(noisy.connect("till").unwrap()),
    );
    shop.finish();
    (0..8).for_each(|_| [&quiet, &loud].iter().for_each(|one| one.pay().unwrap()));
    for _ in 0..8 {
        noisy.tap(&loud).unwrap().ring();
        shop.server.poll(1);
    }
    assert_eq!(shop.paid().matches('q').count(), 4);
}

/// A client that is preempted between sending and notifying can do so after its call was served.
#[test]
fn a_late_doorbell_does_not_leave_its_client_unable_to_wake_the_server() {
    const SERVERS_WAKE_WORD: usize = 8;

    let mut shop = Shop::of_depth(4);
    let (late, busy) = (shop.system.domain("l"), shop.client("b"));
    let client = TillClient::new(late.connect("till").unwrap());
    for _ in 0..300 {
        busy.pay().unwrap();
        shop.finish();
    }
    let tap = late.tap(&client).unwrap();
    let answered = tap.words()[SERVERS_WAKE_WORD].load(Ordering::SeqCst);
    tap.ring();
    // What a server does before it sleeps.
    shop.server.arm(Arm::Once);
    assert!(!shop.server.is_ready());
    assert_ne!(
        tap.words()[SERVERS_WAKE_WORD].load(Ordering::SeqCst),
        answered
    );
}

#[test]
fn a_stream_of_new_clients_starves_no_old_one() {
    let mut shop = Shop::of_depth(8);
    let old = shop.client("o");
    old.pay().unwrap();
    let newcomers = (0..20).map(|_| shop.system.domain("n").connect("till").unwrap());
    let newcomers: Vec<_> = newcomers.map(TillClient::new).collect();
    newcomers.iter().for_each(|one| one.pay().unwrap());
    shop.server.poll(4);
    assert!(shop.paid().contains('o'), "{}", shop.paid());
}

#[test]
fn a_connection_that_is_refused_keeps_no_other_waiting() {
    struct Lobby(Bells, Mutex<Vec<Connection>>);

    impl Platform for Lobby {
        fn ring(&self, _: Link, _: Ring) {}

        fn bells(&self) -> Option<&Bells> {
            Some(&self.0)
        }

        fn accept(&self, _: Link) -> Result<Option<Connection>, Error> {
            Ok(self.1.lock().unwrap().pop())
        }
    }

    static LOBBY: Lobby = Lobby(Bells::new(), Mutex::new(Vec::new()));
    let geometry = Geometry::new(8, 4);
    // The first client to be accepted has written all over its memory.
    for word in [0, 1] {
        let shared = (0..geometry.shared_size() / 8).map(|_| AtomicU64::new(word));
        let private = vec![0; geometry.private_size() / 8];
        let memory = Memory::new(Vec::from_iter(shared).leak(), private.leak());
        let connection = Connection::new(Parts::new(&LOBBY, Role::Server, geometry, memory));
        LOBBY.1.lock().unwrap().push(connection);
    }
    let listener = Listener::new(&LOBBY, Link(0, 0), geometry);
    let mut server = Server::new(listener, TillServer::<Ledger>::default()).unwrap();
    assert_ne!(server.poll(1000), Progress::More);
    assert_eq!(server.clients().count(), 1);
}

#[test]
fn futures_that_have_room_send_their_calls_in_the_order_that_they_are_polled() {
    let mut shop = Shop::of_depth(4);
    let client = shop.client("a");
    for _ in 0..200 {
        let both = join(client.watch_async(), client.watch_async()).now_or_never();
        let (first, second) = both.expect("one let the other overtake it");
        let mut subscriptions = [first.unwrap(), second.unwrap()];
        shop.finish();
        for (number, subscriber) in (0..).zip(shop.server.service_mut().events.drain(..)) {
            subscriber.try_send(number).unwrap();
        }
        shop.finish();
        let numbers = subscriptions.each_mut().map(|one| one.try_next(&client));
        assert_eq!(numbers, [Ok(Some(0)), Ok(Some(1))]);
        for mut subscription in subscriptions {
            assert_eq!(subscription.try_next(&client), Ok(None));
        }
    }
}

#[test]
fn a_loop_that_selects_among_futures_lets_others_run_if_any_source_is_busy() {
    for are_busy in [[false, true], [true, false], [true, true]] {
        let mut shop = Shop::of_depth(4);
        let mut clients = are_busy.map(|is_busy| {
            let client = shop.client("a");
            let uncollected = is_busy.then(|| client.start_ask().unwrap());
            shop.finish();
            (client, uncollected)
        });
        let [(first, _), (second, _)] = &mut clients;
        let rounds = async {
            for _ in 0..64 {
                let (first, second) = (uicom::ready(&mut **first), uicom::ready(&mut **second));
                select(pin!(first), pin!(second)).await;
            }
        };
        assert_eq!(rounds.now_or_never(), None, "{are_busy:?}");
    }
}

#[test]
fn endless_events_starve_neither_calls_nor_deferred_replies() {
    let mut shop = Shop::of_depth(4);
    let mut client = shop.client("a");
    let (mut events, deferred) = (client.watch().unwrap(), client.start_defer().unwrap());
    shop.finish();
    let subscriber = shop.server.service_mut().events.pop().unwrap();
    let reply = shop.server.service_mut().replies.pop().unwrap();
    let mut round = |client: &TillClient| {
        while subscriber.try_send(0).is_ok() {}
        shop.server.poll(1);
        while events.try_next(client).is_ok() {}
    };
    round(&client);
    reply.send(2).unwrap();
    let call = client.start_ask().unwrap();
    (0..3).for_each(|_| round(&client));
    assert_eq!(call.wait_until(&mut client, Duration::ZERO), Ok(1));
    assert_eq!(deferred.wait_until(&mut client, Duration::ZERO), Ok(2));
}

/// Subscriptions come and go, and are fed and read at random.
#[test]
fn each_subscription_gets_its_events_in_order_whatever_the_others_leave_unread() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let depth = 1 << random.u32(1..4);
        let mut shop = Shop::of_depth(depth);
        let mut client = shop.client("a");
        let mut settle = |client: &mut TillClient| {
            for _ in 0..4 * depth {
                client.is_ready();
                shop.finish();
            }
            shop.server.service_mut().events.pop()
        };
        // Both ends of each, and how many events it has been sent and has read.
        let mut open = Vec::new();
        for _ in 0..200 {
            if open.is_empty() || open.len() < depth && random.u8(..8) == 0 {
                settle(&mut client);
                let events = client.watch().unwrap();
                open.push((events, settle(&mut client).unwrap(), 0u8, 0u8));
            }
            let index = random.usize(..open.len());
            let (events, subscriber, sent, read) = &mut open[index];
            match random.u8(..16) {
                0 => drop(open.swap_remove(index).0),
                1..10 => match subscriber.try_send(*sent) {
                    Ok(()) => *sent += 1,
                    Err(_) => assert!(sent > read, "seed {seed}: no room for its only event"),
                },
                10..12 => drop(settle(&mut client)),
                _ if sent > read => {
                    let event = events.try_next(&client).or_else(|_| {
                        settle(&mut client);
                        events.try_next(&client)
                    });
                    assert_eq!(event, Ok(Some(*read)), "seed {seed}");
                    *read += 1;
                }
                _ => assert_eq!(cause(events.try_next(&client)).0, Error::Empty),
            }
        }
    }
}

#[test]
fn a_cancelled_call_frees_its_place_even_if_its_answer_is_ready() {
    let mut shop = Shop::of_depth(2);
    let client = shop.client("a");
    let (mut events, first) = (client.watch().unwrap(), client.start_defer().unwrap());
    shop.finish();
    // Events fill the ring, so that the answer stays in the server's reply table.
    let ledger = shop.server.service_mut();
    (0..2).for_each(|_| ledger.events[0].try_send(0).unwrap());
    shop.server.poll(1);
    shop.server
        .service_mut()
        .replies
        .pop()
        .unwrap()
        .send(1)
        .unwrap();
    drop(first);
    let second = client.start_defer().unwrap();
    while events.try_next(&client).is_ok() {}
    shop.finish();
    assert_eq!(shop.server.service().replies.len(), 1);
    assert!(!second.is_ready(&client));
}

#[test]
fn a_reply_to_a_client_that_has_gone_is_given_back() {
    let mut shop = Shop::of_depth(2);
    let client = shop.client("a");
    let pending = client.start_defer().unwrap();
    shop.finish();
    drop((client, pending));
    while shop.server.service().left.is_empty() {
        shop.server
            .run_until(Duration::from_millis(20))
            .unwrap_err();
    }
    assert_eq!(shop.server.service().left, [Error::Closed]);
    let reply = shop.server.service_mut().replies.pop().unwrap();
    assert_eq!((reply.is_wanted(), reply.caller().name()), (false, "a"));
    let failed = reply.send(5).unwrap_err();
    assert_eq!(
        (failed.error(), failed.into_message()),
        (Error::Closed, Some(5))
    );
}

#[test]
fn one_way_calls_outlive_their_client() {
    let mut shop = Shop::of_depth(4);
    let client = shop.client("a");
    (0..4).for_each(|_| client.pay().unwrap());
    assert_eq!(
        cause(client.pay_until(Duration::ZERO)),
        (Error::TimedOut, false)
    );
    drop(client);
    shop.server.stop_listening();
    shop.server.run().unwrap();
    assert_eq!(shop.paid(), "aaaa");
}

#[test]
fn a_loop_of_calls_ends_at_its_deadline_however_quick_the_server() {
    type Operation = fn(&mut Shop, &mut TillClient, uicom::Instant) -> Result<(), uicom::CallError>;
    let operations: [Operation; 4] = [
        |_, client, end| client.pay_until(end),
        |_, client, end| client.watch_until(end).map(drop),
        |shop, client, end| {
            let pending = client.start_ask()?;
            shop.finish();
            pending.wait_until(client, end).map(drop)
        },
        |shop, client, end| {
            let mut events = client.watch()?;
            shop.finish();
            shop.server
                .service_mut()
                .events
                .pop()
                .unwrap()
                .try_send(1)
                .unwrap();
            shop.finish();
            events.next_until(client, end).map(drop)
        },
    ];
    for (index, operation) in operations.into_iter().enumerate() {
        let mut shop = Shop::of_depth(4);
        let (mut client, end) = (shop.client("a"), shop.domain.now());
        let failure = (0..64).find_map(|_| {
            client.is_ready();
            shop.finish();
            operation(&mut shop, &mut client, end).err()
        });
        assert_eq!(
            failure.map(Error::from),
            Some(Error::TimedOut),
            "case {index}"
        );
    }
}

#[test]
fn a_handler_is_done_as_soon_as_its_last_client_leaves() {
    let mut shop = Shop::of_depth(4);
    let client = shop.client("a");
    shop.server.stop_listening();
    shop.server.arm(Arm::Always);
    drop(client);
    assert_eq!(shop.server.poll(16), Progress::Done);
}

#[test]
fn a_handler_keeps_looking_at_a_client_that_cannot_ring() {
    let mut shop = Shop::new(Options::new().doorbell(Delivery::Never));
    let Shop {
        system,
        domain,
        server,
    } = &mut shop;
    let answers = domain.with_handler(server, |_| {
        let mut client = TillClient::new(system.domain("a").connect("till").unwrap());
        [(); 2].map(|()| {
            std::thread::sleep(Duration::from_millis(10));
            client.ask_until(Duration::from_secs(20))
        })
    });
    assert_eq!(answers, Ok([Ok(1); 2]));
}

#[test]
fn a_server_that_closes_tells_its_clients_that_nothing_ran() {
    let mut shop = Shop::of_depth(4);
    let mut client = shop.client("a");
    let pending = client.start_ask().unwrap();
    drop(shop);
    assert_eq!(cause(pending.wait(&mut client)), (Error::Closed, false));
}

#[test]
fn a_client_is_a_source_that_is_ready_while_a_result_is_uncollected() {
    let mut shop = Shop::of_depth(4);
    let mut client = shop.client("a");
    let pending = client.start_ask().unwrap();
    assert!(!client.is_ready());
    shop.finish();
    assert!(client.is_ready() && client.is_ready());
    assert_eq!(pending.wait(&mut client), Ok(1));
    assert!(!client.is_ready());
}

#[test]
#[should_panic = "Till::ask was called through another client"]
fn a_result_cannot_be_collected_from_another_client() {
    let mut shop = Shop::of_depth(4);
    let (client, mut other) = (shop.client("a"), shop.client("b"));
    let _ = client.start_ask().unwrap().wait(&mut other);
}
