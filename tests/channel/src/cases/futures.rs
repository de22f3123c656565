//! The operations as futures.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use uicom::{Channel, Error};

use crate::stage::{BRIEFLY, DEPTH, Doorbell, Numbers, Stage};

cases! {
    EachDoorbell:
        every_operation_is_a_future,
        a_dropped_future_loses_nothing,
        futures_of_two_channels_run_together,
        block_on_sleeps_while_it_waits,
        closing_ends_a_future,
        a_source_that_is_always_ready_does_not_defeat_a_timeout;
}

fn every_operation_is_a_future(stage: &Stage) {
    let count = 2 * DEPTH + 1;
    stage.block_on(async {
        if stage.is_client() {
            stage.nap();
            let mut client: Numbers = stage.channel();
            client.wait_async().await.unwrap();
            client.send_async(1).await.unwrap();
            assert_eq!(client.call_async(2).await, Ok(20));
            assert_eq!(client.call_async(3).await, Ok(30));
            for number in 0..count {
                client.post_async(number).await.unwrap();
            }
            client.post_batch_async(count..2 * count).await.unwrap();
            stage.meet();
        } else {
            let mut server = Numbers::new(stage.listen().accept_async().await.unwrap());
            stage.nap();
            server.signal().unwrap();
            assert_eq!(server.recv_async().await, Ok(1));
            server.await_call_async(|number| 10 * number).await.unwrap();
            assert_eq!(server.recv_send_async(30).await, Ok(3));
            stage.nap();
            let mut expected = 0..2 * count;
            while !expected.is_empty() {
                let each = |number| assert_eq!(Some(number), expected.next());
                server.recv_batch_async(3, each).await.unwrap();
            }
            stage.meet();
        }
    });
}

fn a_dropped_future_loses_nothing(stage: &Stage) {
    stage.play(
        |client| {
            stage.block_on(async {
                let start = stage.now();
                let errors = [
                    stage.timeout(BRIEFLY, client.recv_async()).await.err(),
                    stage.timeout(BRIEFLY, client.wait_async()).await.err(),
                    (stage.timeout(BRIEFLY, client.recv_send_async(99)).await).err(),
                    stage.timeout(BRIEFLY, client.call_async(1)).await.err(),
                ];
                assert_eq!(errors, [Some(Error::TimedOut); _]);
                assert!(stage.now() - start >= 4 * BRIEFLY);
                stage.meet();
                assert_eq!(client.call_async(2).await, Ok(20));
            });
        },
        |server| {
            stage.meet();
            assert_eq!(server.recv_send(10), Ok(1));
            assert_eq!(server.recv_send(20), Ok(2));
        },
    );
}

fn futures_of_two_channels_run_together(stage: &Stage) {
    let [mut first, mut second]: [Numbers; 2] = [stage.channel(), stage.channel()];
    if stage.is_client() {
        stage.nap();
        assert_eq!(second.call(2), Ok(20));
        stage.nap();
        assert_eq!(first.call(1), Ok(10));
    } else {
        let times_ten = |number| 10 * number;
        let mut pending = [
            Some(pin!(first.await_call_async(times_ten))),
            Some(pin!(second.await_call_async(times_ten))),
        ];
        stage.block_on(poll_fn(|context| {
            for future in &mut pending {
                future.take_if(|future| future.as_mut().poll(context) == Poll::Ready(Ok(())));
            }
            match pending {
                [None, None] => Poll::Ready(()),
                _ => Poll::Pending,
            }
        }));
    }
    stage.meet();
}

fn block_on_sleeps_while_it_waits(stage: &Stage) {
    stage.play(
        |client| {
            let mut polls = 0;
            let mut receiving = pin!(client.recv_async());
            stage.block_on(poll_fn(|context| {
                polls += 1;
                let received = receiving.as_mut().poll(context);
                received.map(|number| assert_eq!(number, Ok(1)))
            }));
            let polled = stage.doorbells().1 == Doorbell::Frame;
            assert!(polls < 8 || polled, "it was polled {polls} times");
        },
        |server| {
            (0..10).for_each(|_| stage.nap());
            server.post(1).unwrap();
        },
    );
}

fn closing_ends_a_future(stage: &Stage) {
    let mut channel: Channel<u64> = stage.channel();
    if stage.is_client() {
        stage.block_on(async {
            let failed = channel.send_async(1).await.unwrap_err();
            assert_eq!(failed.error(), Error::Closed);
            assert_eq!(failed.into_message(), Some(1));
            assert_eq!(channel.recv_async().await, Err(Error::Closed));
            assert_eq!(channel.wait_async().await, Err(Error::Closed));
            let failed = channel.call_async(2).await.unwrap_err();
            assert_eq!(failed.into_message(), Some(2));
        });
    } else {
        stage.nap();
    }
}

fn a_source_that_is_always_ready_does_not_defeat_a_timeout(stage: &Stage) {
    stage.play(
        |client| {
            stage.block_on(async {
                let endless = async {
                    loop {
                        uicom::ready(&mut client.room()).await;
                    }
                };
                assert_eq!(
                    stage.timeout(BRIEFLY, endless).await,
                    Err::<(), _>(Error::TimedOut)
                );
                let end = stage.now() + BRIEFLY;
                let at_once = || uicom::platform::timeout(stage.pd.platform(), end, async {});
                while at_once().await.is_ok() {}
                assert!(stage.now() >= end);
            });
        },
        |_| {},
    );
}
