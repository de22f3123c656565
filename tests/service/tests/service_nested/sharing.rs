//! Threads and futures share one client.

use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use service_tests::promises::cause;
use uicom::message::{Decoder, Encoder, Shape};
use uicom::{Error, Geometry, Message};
use uicom_host::{block_on, serve, serve_with};

use crate::desk::Event::{Started, Stopped};
use crate::desk::{Board, Desk, DeskServer, PATIENTLY, SharedDeskClient};

fn desk(depth: usize) -> (Board, SharedDeskClient) {
    let board = Board::default();
    let connection = serve_with(DeskServer::new(board.clone()), Geometry::new(32, depth));
    (board, SharedDeskClient::new(connection))
}

#[test]
fn a_quick_call_ends_while_another_threads_slow_one_waits() {
    let (board, client) = desk(4);
    thread::scope(|scope| {
        let slow = scope.spawn(|| client.wait_until(1, PATIENTLY));
        board.expect(Started(1));
        board.open(2);
        assert_eq!(client.wait_until(2, PATIENTLY), Ok(2));
        assert_eq!(block_on(client.wait_async(2)), Ok(Ok(2)));
        assert!(!slow.is_finished());
        client.open(1).unwrap();
        assert_eq!(slow.join().unwrap(), Ok(1));
    });
}

#[test]
fn more_users_than_entries_each_get_their_own_results() {
    let (board, client) = desk(2);
    let client = &client;
    (0..6).for_each(|id| board.open(id));
    thread::scope(|scope| {
        for id in 0..6 {
            scope.spawn(move || {
                for round in 0..100 {
                    let result = match round % 2 {
                        0 => client.wait_until(id, PATIENTLY),
                        _ => block_on(client.wait_async(id)).unwrap(),
                    };
                    assert_eq!(result, Ok(id));
                    client.note(id).unwrap();
                }
            });
        }
    });
}

#[test]
fn a_call_that_is_given_up_is_cancelled_and_frees_its_entry() {
    let (board, client) = desk(1);
    let mut call = Box::pin(client.heed_async(1));
    crate::desk::poll_once(call.as_mut());
    board.expect(Started(1));
    let crowded_out = client.wait_until(2, Duration::from_millis(1));
    assert_eq!(cause(crowded_out), (Error::TimedOut, false));
    drop(call);
    board.expect(Stopped(1, Error::Closed));
    let late = client.wait_until(3, Duration::from_millis(1));
    assert_eq!(cause(late).0, Error::TimedOut);
    board.open(4);
    assert_eq!(client.wait_until(4, PATIENTLY), Ok(4));
}

#[test]
fn its_futures_can_move_between_threads() {
    let (board, client) = desk(4);
    board.open(1);
    let call = client.keep_async("moved", &1);
    let result = thread::scope(|scope| scope.spawn(|| block_on(call)).join().unwrap());
    assert_eq!(result.unwrap().unwrap(), "moved");
}

#[test]
fn a_value_that_calls_through_the_same_client_as_it_is_written_or_read_is_refused() {
    static CLIENT: OnceLock<SharedSinkClient> = OnceLock::new();

    /// It calls when it is an argument, or else when it is a result.
    struct Nosy<const IS_ARGUMENT: bool>;

    fn call_if(is_at_client: bool) {
        if is_at_client {
            assert_eq!(cause(CLIENT.wait().ring()), (Error::Reentered, false));
        }
    }

    impl<const IS_ARGUMENT: bool> Message<'_> for Nosy<IS_ARGUMENT> {
        const SHAPE: Shape = Shape::named("Nosy");

        fn encode(&self, _: &mut Encoder<'_>) -> Result<(), Error> {
            call_if(IS_ARGUMENT);
            Ok(())
        }

        fn decode(_: &mut Decoder<'_>) -> Result<Self, Error> {
            call_if(!IS_ARGUMENT);
            Ok(Self)
        }
    }

    #[uicom::service]
    trait Sink {
        fn take(&self, _value: Nosy<true>) -> Nosy<false> {
            Nosy
        }
        #[uicom(one_way)]
        fn ring(&self) {}
    }

    impl Sink for () {}

    let client = CLIENT.get_or_init(|| SharedSinkClient::new(serve(SinkServer::new(()))));
    assert!(client.take(Nosy).is_ok());
}
