//! How a connection ends, and what each side learns.

use uicom::Error;

use crate::stage::{Numbers, RINGFUL, Stage};

cases! {
    Everywhere:
        a_sender_blocked_on_a_full_ring_gets_its_message_back,
        closing_ends_a_wait_after_the_last_message;
    Fatal: a_crash_ends_a_call_that_may_have_arrived;
    EachDoorbell:
        a_message_left_in_the_ring_comes_back,
        another_type_ends_the_connection_at_both_ends,
        a_peer_that_is_cut_off_is_told;
}

/// Checks that every operation fails with `error`, and gives its message back.
#[track_caller]
fn assert_over(channel: &mut Numbers, error: Error) {
    for failed in [
        channel.try_send(5).unwrap_err(),
        channel.post(5).unwrap_err(),
        channel.send(5).unwrap_err(),
        channel.call(5).unwrap_err(),
        channel.recv_send(5).unwrap_err(),
    ] {
        assert_eq!((failed.error(), failed.into_message()), (error, Some(5)));
    }
    let mut batch = 0..9;
    let errors = [
        channel.check().err(),
        channel.signal().err(),
        channel.poll().err(),
        channel.wait().err(),
        channel.try_recv().err(),
        channel.recv().err(),
        channel.await_call(|_| 0).err(),
        channel.try_await_call(|_| 0).err(),
        channel.recv_batch(9, drop).err(),
        channel.try_recv_batch(9, drop).err(),
        channel.try_send_batch(&mut batch).err().map(Error::from),
        channel.post_batch(&mut batch).err().map(Error::from),
    ];
    assert_eq!(errors, [Some(error); _]);
    assert_eq!(batch, 0..9);
}

fn a_sender_blocked_on_a_full_ring_gets_its_message_back(stage: &Stage) {
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        channel.post_batch(0..RINGFUL).unwrap();
        stage.meet();
        let failed = channel.send(99).unwrap_err();
        assert_eq!(failed.error(), Error::Closed);
        assert_eq!(failed.into_message(), Some(99));
    } else {
        stage.meet();
        stage.nap();
    }
}

fn closing_ends_a_wait_after_the_last_message(stage: &Stage) {
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        assert_eq!(channel.wait(), Err(Error::Closed));
        assert_eq!((channel.recv(), channel.try_recv()), (Ok(1), Ok(2)));
        assert_over(&mut channel, Error::Closed);
    } else {
        channel.post_batch([1, 2]).unwrap();
        stage.nap();
    }
}

fn a_crash_ends_a_call_that_may_have_arrived(stage: &Stage) {
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        let failed = channel.call(1).unwrap_err();
        assert_eq!(failed.error(), Error::PeerCrashed);
        assert!(failed.may_have_arrived());
        assert_over(&mut channel, Error::PeerCrashed);
    } else {
        assert_eq!(channel.recv(), Ok(1));
        stage.nap();
        panic!("as the case asks");
    }
}

fn a_message_left_in_the_ring_comes_back(stage: &Stage) {
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        channel.post(1).unwrap();
        channel.signal().unwrap();
        let failed = channel.send(2).unwrap_err();
        assert_eq!(failed.error(), Error::Closed);
        assert_eq!(failed.into_message(), Some(2));
    } else {
        assert_eq!(channel.recv(), Ok(1));
        channel.wait().unwrap();
        stage.nap();
    }
}

fn another_type_ends_the_connection_at_both_ends(stage: &Stage) {
    if stage.is_client() {
        let mut channel = stage.channel::<i64, u64>();
        let failed = channel.call(-1).unwrap_err();
        assert_eq!(failed.error(), Error::TypeMismatch);
        assert_eq!(failed.into_message(), Some(-1));
        stage.meet();
    } else {
        let mut channel = stage.channel::<u64, u64>();
        assert_eq!(channel.recv(), Err(Error::TypeMismatch));
        assert_over(&mut channel, Error::TypeMismatch);
        stage.meet();
    }
}

fn a_peer_that_is_cut_off_is_told(stage: &Stage) {
    stage.play(
        |client| {
            client.post(1).unwrap();
            stage.meet();
            assert_eq!(client.recv(), Err(Error::PeerMisbehaved));
            assert_over(client, Error::PeerMisbehaved);
        },
        |server| {
            stage.meet();
            stage.nap();
            server.cut_off();
            // Not even what it had sent is taken.
            assert_over(server, Error::PeerMisbehaved);
        },
    );
}
