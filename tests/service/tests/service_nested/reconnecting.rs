//! A shared client replaces its connection, and repeats only what it may.

use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use service_tests::promises::cause;
use uicom::{CallError, Error, Geometry};
use uicom_host::{Member, System};

use crate::desk::Event::Noted;
use crate::desk::{Board, Desk, Office, PATIENTLY, SharedDeskClient, poll_once};

fn set_up() -> (Office, SharedDeskClient) {
    let office = Office::new::<16>(Geometry::new(32, 4));
    let connection = office.system.domain("a").reconnecting("desk").unwrap();
    (office, SharedDeskClient::new(connection))
}

/// Crashes the server, which has accepted its clients, and starts another.
fn restart(office: Office) -> Office {
    let system = office.system.clone();
    office.domain.crash();
    drop(office);
    Office::of::<16>(&system)
}

fn finish<T>(
    office: &mut Office,
    mut call: Pin<&mut impl Future<Output = Result<T, CallError>>>,
) -> Result<T, CallError> {
    let limit = office.domain.now() + PATIENTLY;
    while office.domain.now() < limit {
        if let Some(result) = poll_once(call.as_mut()) {
            return result;
        }
        office.run();
    }
    panic!("the call never ended");
}

#[test]
fn a_call_after_a_restart_goes_to_the_new_server() {
    let (mut office, client) = set_up();
    for id in 0..3 {
        office.run();
        office = restart(office);
        client.note(id).unwrap();
        office.open(id);
        assert_eq!(finish(&mut office, pin!(client.wait_async(id))), Ok(id));
        assert_eq!(office.board.events()[0], Noted(id));
    }
}

#[test]
fn a_crash_repeats_the_calls_that_have_not_run_or_are_idempotent_and_no_other() {
    let (mut office, client) = set_up();
    let (mut answered, mut taken) = (pin!(client.wait_async(0)), pin!(client.wait_async(1)));
    let (mut idempotent, mut untaken) = (pin!(client.look_async(2)), pin!(client.wait_async(3)));
    poll_once(answered.as_mut());
    poll_once(taken.as_mut());
    poll_once(idempotent.as_mut());
    office.open(0);
    poll_once(untaken.as_mut());
    let mut office = restart(office);
    (0..4).for_each(|id| office.open(id));
    // This one replaces the connection, before the others have heard of its end.
    assert_eq!(finish(&mut office, idempotent), Ok(2));
    assert_eq!(finish(&mut office, untaken), Ok(3));
    assert_eq!(
        cause(finish(&mut office, taken)),
        (Error::PeerCrashed, true)
    );
    assert_eq!(finish(&mut office, answered), Ok(0));
    assert_eq!(office.board.started(), [2, 3]);
}

#[test]
fn an_idempotent_call_that_kills_every_server_is_given_up() {
    let (mut office, client) = set_up();
    let (mut call, mut victims) = (pin!(client.look_async(1)), 0);
    let result = loop {
        if let Some(result) = poll_once(call.as_mut()) {
            break result;
        }
        office.run();
        if office.board.started() == [1] {
            (office, victims) = (restart(office), victims + 1);
        }
    };
    assert_eq!((cause(result), victims), ((Error::PeerCrashed, true), 3));
}

#[test]
fn a_call_that_has_given_a_buffer_away_is_not_repeated() {
    let system = System::new();
    let members = [Member::new("a", 1), Member::new("desk", 1)];
    system.add_pool("pool", 64, &members).unwrap();
    let (mut office, domain) = (Office::of::<16>(&system), system.domain("a"));
    let client = SharedDeskClient::new(domain.reconnecting("desk").unwrap());
    office.run();
    let buffer = domain.pool("pool").unwrap().try_alloc().unwrap();
    let mut call = pin!(client.size_async(buffer));
    poll_once(call.as_mut());
    let result = finish(&mut restart(office), call);
    assert_eq!(cause(result), (Error::PeerCrashed, false));
}

#[test]
fn a_server_that_drops_every_connection_gets_few_and_ever_later() {
    let system = System::new();
    let (mut listener, domain) = (
        system.domain("desk").listen("desk").unwrap(),
        system.domain("a"),
    );
    let client = SharedDeskClient::new(domain.reconnecting("desk").unwrap());
    let (start, mut connections) = (domain.now(), 0);
    let result = std::thread::scope(|scope| {
        let call = scope.spawn(|| client.wait(1));
        while !call.is_finished() {
            connections += listener
                .accept_until(Duration::from_millis(5))
                .iter()
                .count();
        }
        call.join().unwrap()
    });
    assert_eq!((cause(result), connections), ((Error::Closed, false), 10));
    // The first new connection is made at once, and the others after 1, 2, 4... ms.
    assert!(domain.now() - start >= Duration::from_millis(255));
    let hurried = client.wait_until(1, Duration::from_millis(1));
    assert_eq!(cause(hurried).0, Error::TimedOut);
}

#[test]
fn a_server_that_lies_fails_its_calls_and_is_replaced_for_the_next() {
    let system = System::new();
    system.set_options("desk", Geometry::new(32, 1));
    let (server, domain) = (system.domain("desk"), system.domain("a"));
    let client = SharedDeskClient::new(domain.reconnecting("desk").unwrap());
    let accepted = server.listen("desk").unwrap().accept().unwrap();
    let tap = server.tap(&accepted).unwrap();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| client.look_until(1, PATIENTLY));
        while tap.words()[48].load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        // The header of the server's only slot.
        tap.words()[56].store(1000, SeqCst);
        tap.ring();
        assert_eq!(cause(call.join().unwrap()), (Error::PeerMisbehaved, true));
    });
    let board = Board::default();
    board.open(2);
    board.serve(server);
    assert_eq!(client.wait_until(2, PATIENTLY), Ok(2));
    assert_eq!(board.started(), [2]);
}

#[test]
fn a_client_of_one_connection_reports_its_end() {
    let mut office = Office::new::<16>(Geometry::new(32, 4));
    let client = SharedDeskClient::new(office.system.domain("a").connect("desk").unwrap());
    office.run();
    let _office = restart(office);
    for _ in 0..2 {
        assert_eq!(cause(client.look(1)), (Error::PeerCrashed, false));
    }
}
