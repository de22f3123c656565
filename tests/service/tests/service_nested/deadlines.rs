//! A caller's deadline reaches the server, and can be passed on.

use std::time::Duration;

use futures_util::future::join;
use service_tests::promises::cause;
use uicom::{Caller, Error, Geometry, Instant, Peer};
use uicom_host::{block_on, serve, serve_with, timeout};

use crate::desk::Event::{Started, Stopped};
use crate::desk::{Board, DeskClient, DeskServer, PATIENTLY, SharedDeskClient};

/// Centuries away.
fn time(offset: u64) -> Instant {
    Instant::from_nanos((1 << 63) + offset)
}

fn sent(offset: u64) -> Result<Option<u64>, uicom::CallError> {
    Ok(Some(time(offset).as_nanos()))
}

fn desk(depth: usize) -> uicom::Connection {
    serve_with(DeskServer::new(Board::default()), Geometry::new(32, depth))
}

#[test]
fn every_kind_of_method_learns_the_deadline_and_no_later_call_inherits_it() {
    for depth in [1, 4] {
        let mut client = DeskClient::new(desk(depth));
        assert_eq!(client.deadline_until(time(1)), sent(1));
        assert_eq!(client.deadline_later_until(time(2)), sent(2));
        assert_eq!(client.deadline_awaited_until(time(3)), sent(3));
        // It fails before it is sent, so the next call has its number.
        let unsent = client.keep_until(&"x".repeat(99), &0, time(4));
        assert_eq!(cause(unsent), (Error::TooLarge, false));
        for _ in 0..depth {
            assert_eq!(client.deadline(), Ok(None));
            assert_eq!(client.deadline_later(), Ok(None));
            assert_eq!(client.deadline_awaited(), Ok(None));
        }
    }
}

#[test]
fn a_duration_arrives_as_a_time() {
    let (clock, mut client) = (uicom_host::Domain::new("clock"), DeskClient::new(desk(4)));
    let before = clock.now();
    let deadline = Instant::from_nanos(client.deadline_until(PATIENTLY).unwrap().unwrap());
    assert!((before + PATIENTLY..=clock.now() + PATIENTLY).contains(&deadline));
}

#[test]
fn a_future_carries_the_earliest_timeout_around_it() {
    let (plain, shared) = (DeskClient::new(desk(4)), SharedDeskClient::new(desk(4)));
    let both = || join(plain.deadline_async(), shared.deadline_async());
    for (outer, inner) in [(1, 2), (2, 1)] {
        let nested = block_on(timeout(time(outer), timeout(time(inner), both())));
        assert_eq!(nested, Ok(Ok(Ok((sent(1), sent(1))))));
    }
    let beside = block_on(join(timeout(time(5), both()), both()));
    assert_eq!(beside, Ok((Ok((sent(5), sent(5))), (Ok(None), Ok(None)))));
    assert_eq!(shared.deadline_until(time(6)), sent(6));
}

#[uicom::service]
trait Relay {
    async fn with_deadline(&self, caller: &Caller) -> Option<u64>;
    async fn without_deadline(&self) -> Option<u64>;
    async fn heed(&self, caller: &Caller, id: u32);
}

impl Relay for DeskClient {
    async fn with_deadline(&self, caller: &Caller) -> Option<u64> {
        caller
            .while_waiting(self.deadline_async())
            .await
            .unwrap()
            .unwrap()
    }

    async fn without_deadline(&self) -> Option<u64> {
        self.deadline_async().await.unwrap()
    }

    async fn heed(&self, caller: &Caller, id: u32) {
        let _ = caller.while_waiting(self.heed_async(id)).await;
    }
}

fn relay(board: &Board) -> RelayClient {
    let desk = DeskClient::new(serve(DeskServer::new(board.clone())));
    RelayClient::new(serve(RelayServer::new(desk)))
}

#[test]
fn a_deadline_is_passed_on_only_where_the_method_says() {
    let mut relay = relay(&Board::default());
    assert_eq!(relay.with_deadline_until(time(1)), sent(1));
    assert_eq!(relay.with_deadline(), Ok(None));
    assert_eq!(relay.without_deadline_until(time(1)), Ok(None));
}

#[test]
fn a_dropped_call_is_cancelled_along_a_chain_of_servers() {
    let board = Board::default();
    let relay = relay(&board);
    let mut call = Box::pin(relay.heed_async(1));
    crate::desk::poll_once(call.as_mut());
    board.expect(Started(1));
    drop(call);
    board.expect(Stopped(1, Error::Closed));
}

#[test]
fn a_method_stops_at_the_deadline_though_its_caller_says_nothing_more() {
    let board = Board::default();
    let client = DeskClient::new(serve(DeskServer::new(board.clone())));
    let mut call = Box::pin(timeout(Duration::from_millis(20), client.heed_async(1)));
    crate::desk::poll_once(call.as_mut());
    board.expect(Stopped(1, Error::TimedOut));
}

#[test]
fn a_caller_that_makes_no_call_waits_for_ever() {
    let caller = Peer::new(1, "test", 1);
    assert!(caller.is_waiting() && caller.deadline() == uicom::Deadline::Never);
    assert_eq!(block_on(caller.while_waiting(async { 1 })), Ok(Ok(1)));
}
