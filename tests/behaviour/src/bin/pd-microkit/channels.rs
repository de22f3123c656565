//! Notifications and protected calls.

use core::hint::spin_loop;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use behaviour::{Chore, Outcome, label};
use uicom::Error::{TimedOut, TooLarge, WaitInHandler};
use uicom::{Progress, Select};
use uicom_pd::microkit::{Channel, Handler, MessageInfo};
use uicom_pd::{Error, Pd};

use crate::{PARTNER, assert_denied, call};

behaviour::tests! {
    a_notification_is_taken_once,
    a_channel_is_a_source_and_a_future,
    a_notification_preempts_a_busy_thread if PREEMPTS,
    the_event_loop_takes_the_lowest_id_first,
    a_protected_call_carries_every_word,
    every_label_is_the_callee_s_to_use,
    a_handler_cannot_make_a_protected_call,
    what_is_not_granted_is_named,
}

const REMOTE: Channel = Channel::new(2);
/// This end may not notify; the other has id 7.
const ONE_WAY: Channel = Channel::new(4);

fn a_notification_is_taken_once(_: Pd) -> Outcome {
    for channel in [PARTNER, REMOTE] {
        assert!(!channel.poll()?);
        channel.notify()?;
        channel.wait()?;
        let again = channel.wait_until(Duration::from_millis(2));
        assert_eq!(again, Err(TimedOut.into()));
        channel.notify()?;
        while !channel.poll()? {
            spin_loop();
        }
    }
    Ok(())
}

fn a_channel_is_a_source_and_a_future(pd: Pd) -> Outcome {
    let [mut partner, mut remote] = [PARTNER, REMOTE];
    remote.notify()?;
    assert_eq!(Select::new().ready(&mut [&mut partner, &mut remote])?, 1);
    assert_eq!((partner.poll()?, remote.poll()?), (false, true));
    remote.notify()?;
    pd.block_on(remote.wait_async())??;
    assert!(!remote.poll()?);
    Ok(())
}

fn a_notification_preempts_a_busy_thread(pd: Pd) -> Outcome {
    let rounds = AtomicU64::new(0);
    let mut handler = REMOTE.on_notified(|remote| {
        if rounds.fetch_add(1, Relaxed) < 99 {
            remote.notify().unwrap();
        }
    })?;
    pd.with_handler(&mut handler, |_| {
        REMOTE.notify()?;
        while rounds.load(Relaxed) < 100 {
            spin_loop();
        }
        Ok(())
    })?
}

fn the_event_loop_takes_the_lowest_id_first(pd: Pd) -> Outcome {
    struct Order(heapless::Vec<Channel, 3>);

    impl Handler for Order {
        type Error = Error;

        fn notified(&mut self, channel: Channel) -> Outcome {
            Ok(self.0.push(channel).or(Err("a notification came twice"))?)
        }

        fn is_done(&self) -> bool {
            self.0.is_full()
        }
    }

    call(REMOTE, label::NOTIFY, &[7])?;
    call(PARTNER, label::NOTIFY, &[11])?;
    call(REMOTE, label::NOTIFY, &[61])?;
    let mut order = Order(heapless::Vec::new());
    pd.run(&mut order)?;
    assert_eq!(order.0, [PARTNER, REMOTE, ONE_WAY]);
    Ok(())
}

fn a_protected_call_carries_every_word(_: Pd) -> Outcome {
    let words: [u64; 65] = core::array::from_fn(|index| !(index as u64));
    for (channel, callee_s_id) in [(PARTNER, 11), (REMOTE, 61)] {
        for count in [0, 4, 5, MessageInfo::MAX_COUNT] {
            let reply = call(channel, label::REVERSE, &words[..count])?;
            assert_eq!(reply.label(), callee_s_id);
            assert!(reply.words().iter().eq(words[..count].iter().rev()));
        }
    }
    assert_eq!(MessageInfo::new(0, &words), Err(TooLarge));
    Ok(())
}

fn every_label_is_the_callee_s_to_use(_: Pd) -> Outcome {
    for label in (0..12).chain([MessageInfo::MAX_LABEL]) {
        assert_eq!(call(PARTNER, label::LABEL, &[label])?.label(), label);
    }
    assert_eq!(
        MessageInfo::new(MessageInfo::MAX_LABEL + 1, &[]),
        Err(TooLarge)
    );
    Ok(())
}

fn a_handler_cannot_make_a_protected_call(pd: Pd) -> Outcome {
    let mut handler = Chore(pd, || {
        let refused = call(PARTNER, label::LABEL, &[0]).unwrap_err();
        assert_eq!(refused.error(), Some(WaitInHandler));
        Progress::Done
    });
    Ok(pd.with_handler(&mut handler, |handler| handler.join())??)
}

fn what_is_not_granted_is_named(pd: Pd) -> Outcome {
    let (absent, message) = (Channel::new(30), MessageInfo::default());
    assert_denied(absent.notify(), "notify channel 30");
    assert_denied(absent.wait(), "receive on channel 30");
    assert_denied(ONE_WAY.notify(), "notify channel 4");
    assert_denied(
        ONE_WAY.pp_call(&message),
        "make a protected call on channel 4",
    );
    assert_denied(pd.region("bored"), "use region \"bored\"");
    assert_denied(pd.connect("kv"), "connect to service \"kv\"");
    assert_denied(pd.listen("kv"), "listen on service \"kv\"");
    Ok(())
}
