//! What each operation does when nothing goes wrong.

use heapless::Vec;
use uicom::{Error, Handler, Server};

use crate::stage::{DEPTH, RINGFUL, Stage};
use crate::target::{Honest, TargetClient, TargetServer};

cases! {
    Everywhere:
        signals_coalesce_and_end_a_wait,
        send_returns_once_received,
        messages_arrive_once_and_in_order,
        every_way_to_answer_answers_a_call,
        batches_keep_their_order,
        a_service_answers;
    EachDoorbell:
        a_full_ring_gives_the_message_back,
        signals_and_messages_are_apart,
        what_is_too_large_comes_back,
        a_message_in_the_way_of_an_answer_is_kept;
}

fn signals_coalesce_and_end_a_wait(stage: &Stage) {
    stage.play(
        |client| {
            (0..3).for_each(|_| client.signal().unwrap());
            stage.meet();
            client.wait().unwrap();
            assert_eq!(client.poll(), Ok(false));
        },
        |server| {
            stage.meet();
            server.wait().unwrap();
            assert_eq!(server.poll(), Ok(false));
            stage.nap();
            server.signal().unwrap();
        },
    );
}

fn send_returns_once_received(stage: &Stage) {
    stage.play(
        |client| {
            client.send(7).unwrap();
            let returned = stage.now().as_nanos();
            stage.meet();
            assert!(returned >= client.recv().unwrap());
        },
        |server| {
            stage.nap();
            let before = stage.now().as_nanos();
            assert_eq!(server.recv(), Ok(7));
            stage.meet();
            server.post(before).unwrap();
        },
    );
}

/// The sender waits for room and the receiver for messages, over several laps of the ring.
fn messages_arrive_once_and_in_order(stage: &Stage) {
    let count = 2 * DEPTH + 1;
    stage.play(
        |client| {
            (0..count).for_each(|number| client.post(number).unwrap());
            stage.meet();
        },
        |server| {
            stage.nap();
            (0..count).for_each(|number| assert_eq!(server.recv(), Ok(number)));
            stage.meet();
            assert_eq!(server.try_recv(), Err(Error::Empty));
        },
    );
}

fn every_way_to_answer_answers_a_call(stage: &Stage) {
    stage.play(
        |client| {
            stage.nap();
            for number in 1..=4 {
                assert_eq!(client.call(number), Ok(10 * number));
            }
        },
        |server| {
            server.await_call(|number| 10 * number).unwrap();
            assert_eq!(server.recv_send(20), Ok(2));
            assert_eq!(server.recv(), Ok(3));
            stage.nap();
            server.post(30).unwrap();
            let answered =
                stage.retry(Error::Empty, || server.try_await_call(|number| 10 * number));
            assert_eq!(answered, Ok(()));
        },
    );
}

fn batches_keep_their_order(stage: &Stage) {
    let count = 2 * RINGFUL + 1;
    stage.play(
        |client| {
            let mut numbers = 0..count;
            assert_eq!(client.try_send_batch(&mut numbers), Ok(RINGFUL as usize));
            assert_eq!(client.try_send_batch(&mut numbers), Ok(0));
            assert_eq!(numbers.start, RINGFUL);
            stage.meet();
            client.post_batch(numbers).unwrap();
        },
        |server| {
            stage.meet();
            let mut got = Vec::<u64, 128>::new();
            assert_eq!(server.recv_batch(3, |one| got.push(one).unwrap()), Ok(3));
            while got.len() < count as usize {
                server.recv_batch(13, |one| got.push(one).unwrap()).unwrap();
            }
            assert!(got.into_iter().eq(0..count));
            assert_eq!(server.try_recv_batch(16, drop), Err(Error::Empty));
        },
    );
}

fn a_service_answers(stage: &Stage) {
    let connection = stage.connection();
    if stage.is_client() {
        let mut client = TargetClient::new(connection);
        stage.nap();
        assert_eq!(client.double(21), Ok(42));
        assert_eq!(client.measure("seven"), Ok(5));
    } else {
        let service = TargetServer::new(Honest::default());
        let mut server = Server::with_connection(connection, service).unwrap();
        server.set_wait(stage.setting.wait).unwrap();
        assert_eq!(server.run(), Ok(()));
    }
}

fn a_full_ring_gives_the_message_back(stage: &Stage) {
    stage.play(
        |client| {
            (0..DEPTH).for_each(|number| client.try_send(number).unwrap());
            let refused = client.try_send(99).unwrap_err();
            assert_eq!(refused.error(), Error::Full);
            assert_eq!(refused.into_message(), Some(99));
            assert_eq!(client.try_await_call(|_| 0), Err(Error::Full));
            stage.meet();
            stage.meet();
            client.try_send(99).unwrap();
        },
        |server| {
            stage.meet();
            for number in 0..DEPTH {
                assert_eq!(stage.retry(Error::Empty, || server.try_recv()), Ok(number));
            }
            assert_eq!(server.try_recv(), Err(Error::Empty));
            assert_eq!(server.try_await_call(|_| 0), Err(Error::Empty));
            stage.meet();
            assert_eq!(server.recv(), Ok(99));
        },
    );
}

fn signals_and_messages_are_apart(stage: &Stage) {
    stage.play(
        |client| {
            client.post(1).unwrap();
            stage.meet();
            stage.meet();
            client.signal().unwrap();
            assert_eq!(client.recv(), Ok(2));
            client.wait().unwrap();
        },
        |server| {
            stage.meet();
            assert_eq!(server.poll(), Ok(false));
            stage.meet();
            while !server.poll().unwrap() {
                stage.nap();
            }
            assert_eq!(server.recv(), Ok(1));
            server.signal().unwrap();
            server.post(2).unwrap();
        },
    );
}

fn what_is_too_large_comes_back(stage: &Stage) {
    type Bytes = Vec<u8, 100>;
    let bytes = |len| Bytes::from_iter((0..).take(len));
    // Its length takes the 64th byte.
    let (largest, too_large) = (bytes(63), bytes(64));
    let mut channel = stage.channel::<Bytes, Bytes>();
    if stage.is_client() {
        for failed in [
            channel.try_send(too_large.clone()).unwrap_err(),
            channel.send(too_large.clone()).unwrap_err(),
            channel.call(too_large.clone()).unwrap_err(),
            channel.post_batch([too_large.clone()]).unwrap_err(),
        ] {
            assert_eq!(failed.error(), Error::TooLarge);
            assert_eq!(failed.into_message().as_ref(), Some(&too_large));
        }
        let unanswered = channel.call(bytes(0)).unwrap_err();
        assert_eq!(unanswered.error(), Error::TooLarge);
        assert!(unanswered.may_have_arrived());
        assert_eq!(channel.call(largest.clone()), Ok(largest));
    } else {
        assert_eq!(channel.await_call(|_| too_large), Err(Error::TooLarge));
        channel.await_call(|echo| echo).unwrap();
    }
    stage.meet();
}

fn a_message_in_the_way_of_an_answer_is_kept(stage: &Stage) {
    stage.play(
        |client| {
            stage.meet();
            assert_eq!(client.call(1).unwrap_err().error(), Error::Unread);
            assert_eq!(client.recv(), Ok(99));
            assert_eq!(client.call(2), Ok(20));
        },
        |server| {
            server.post(99).unwrap();
            stage.meet();
            (0..2).for_each(|_| server.await_call(|number| 10 * number).unwrap());
        },
    );
}
