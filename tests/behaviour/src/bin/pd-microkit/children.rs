//! A parent watches, stops and restarts its child.

use behaviour::{Outcome, label};
use uicom::Error::PeerCrashed;
use uicom_pd::microkit::{Channel, Child, Ending, Handler};
use uicom_pd::{Error, Pd};

use crate::{assert_denied, call};

behaviour::tests! {
    the_event_loop_hears_of_a_panic,
    a_stopped_child_answers_no_call,
    a_second_event_loop_panics,
    a_call_fails_with_the_event_loop_that_took_it,
    a_child_that_is_not_there_is_named,
}

const CHILD: Child = Child::new(5);
const TO_CHILD: Channel = Channel::new(3);

fn restarts() -> Result<u64, Error> {
    Ok(call(TO_CHILD, label::RESTARTS, &[])?.label())
}

fn the_event_loop_hears_of_a_panic(pd: Pd) -> Outcome {
    struct Parent(Option<(Child, Ending)>);

    impl Handler for Parent {
        type Error = Error;

        /// An earlier test may have left the clock's interrupt pending.
        fn notified(&mut self, _: Channel) -> Outcome {
            Ok(())
        }

        fn fault(&mut self, child: Child, ending: Ending) -> Outcome {
            self.0 = Some((child, ending));
            Ok(child.restart()?)
        }

        fn is_done(&self) -> bool {
            self.0.is_some()
        }
    }

    let before = restarts()?;
    assert_eq!(CHILD.poll()?, None);
    let unanswered = call(TO_CHILD, label::PANIC, &[]).unwrap_err();
    assert_eq!(unanswered.error(), Some(PeerCrashed));
    let mut parent = Parent(None);
    pd.run(&mut parent)?;
    assert_eq!(parent.0, Some((CHILD, Ending::Panicked)));
    assert_eq!(restarts()?, before + 1);
    Ok(())
}

fn a_stopped_child_answers_no_call(_: Pd) -> Outcome {
    CHILD.stop()?;
    assert_eq!(restarts().unwrap_err().error(), Some(PeerCrashed));
    CHILD.restart()?;
    restarts().map(drop)
}

fn a_second_event_loop_panics(_: Pd) -> Outcome {
    let unanswered = call(TO_CHILD, label::NEST, &[]).unwrap_err();
    assert_eq!(unanswered.error(), Some(PeerCrashed));
    assert_eq!(CHILD.wait()?, Ending::Panicked);
    Ok(CHILD.restart()?)
}

fn a_call_fails_with_the_event_loop_that_took_it(_: Pd) -> Outcome {
    let before = restarts()?;
    let unanswered = call(TO_CHILD, label::FAIL, &[]).unwrap_err();
    assert_eq!(unanswered.error(), Some(PeerCrashed));
    assert_eq!(restarts()?, before);
    Ok(())
}

fn a_child_that_is_not_there_is_named(_: Pd) -> Outcome {
    assert_denied(Child::new(6).restart(), "restart child 6");
    assert_denied(Child::new(6).wait(), "watch child 6");
    Ok(())
}
