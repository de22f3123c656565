//! `block_on` sleeps, and loses no wake-up.

use alloc::sync::Arc;
use alloc::task::Wake;
use core::future::poll_fn;
use core::pin::pin;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use behaviour::role;
use uicom::Error::TimedOut;
use uicom_pd::{Pd, Shared};

use crate::{Outcome, peer};

behaviour::tests! {
    a_future_is_polled_only_when_something_rings,
    a_timeout_ends_a_future,
    a_waker_of_another_executor_is_woken,
    a_handler_can_wake_a_future,
}

fn a_future_is_polled_only_when_something_rings(pd: Pd) -> Outcome {
    let mut clock = peer(pd, "far", role::CLOCK)?;
    let (start, mut polls) = (pd.now(), 0);
    let mut call = pin!(clock.call_async(30_000));
    let answered = pd.block_on(poll_fn(|context| {
        polls += 1;
        call.as_mut().poll(context)
    }))??;
    assert!(answered >= start.as_nanos() + 30_000_000);
    // If the host holds this core up, the answer may be there at the first look.
    let least = if pd.steps().is_some() { 2 } else { 1 };
    assert!((least..10).contains(&polls), "{polls} polls");
    Ok(())
}

fn a_timeout_ends_a_future(pd: Pd) -> Outcome {
    let mut silent = peer(pd, "far", role::SILENT)?;
    let end = pd.now() + Duration::from_millis(5);
    assert_eq!(
        pd.block_on(pd.timeout(end, silent.recv_async()))?,
        Err(TimedOut)
    );
    assert!(pd.now() >= end);
    Ok(())
}

/// Polls `future` with a waker of its own, and only after that has been woken.
async fn only_when_woken<F: Future>(future: F) -> F::Output {
    struct Task(AtomicBool, Waker);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
            self.1.wake_by_ref();
        }
    }

    let outer = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let task = Arc::new(Task(AtomicBool::new(true), outer));
    let (waker, mut future) = (Waker::from(task.clone()), pin!(future));
    poll_fn(|_| match task.0.swap(false, Relaxed) {
        true => future.as_mut().poll(&mut Context::from_waker(&waker)),
        false => Poll::Pending,
    })
    .await
}

fn a_waker_of_another_executor_is_woken(pd: Pd) -> Outcome {
    let mut clock = peer(pd, "far", role::CLOCK)?;
    pd.block_on(only_when_woken(async {
        pd.sleep_async(Duration::from_millis(2)).await;
        clock.call_async(2000).await
    }))??;
    Ok(())
}

fn a_handler_can_wake_a_future(pd: Pd) -> Outcome {
    let mailbox = Shared::new((false, None::<Waker>));
    let mut clock = peer(pd, "far", role::CLOCK)?;
    clock.post(10_000)?;
    let mut handler = clock.on_message(|_, _| {
        let waker = mailbox.lock(|mailbox| core::mem::replace(mailbox, (true, None)).1);
        waker.into_iter().for_each(Waker::wake);
    });
    let delivered = poll_fn(|context| {
        mailbox.lock(|(delivered, waker)| {
            *waker = Some(context.waker().clone());
            if *delivered {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    });
    Ok(pd.with_handler(&mut handler, |_| pd.block_on(only_when_woken(delivered)))??)
}
