//! `budget`, `period` and `passive` reach the kernel. If they did not, these tests would never end.

use core::time::Duration;

use uicom_pd::microkit::{Channel, Handler, MessageInfo};
use uicom_pd::{Error, Pd};
use uicom_test::Suite;

use crate::counter::CounterClient;

/// Longer than the budget that the passive domain has for an hour.
const WORK: Duration = Duration::from_secs(3);

pub(crate) fn test(pd: Pd) -> Result<(), Error> {
    let mut suite = Suite::new(pd);
    suite.run("a_hog_is_held_to_its_budget_and_gets_it_again", || {
        // The hog never waits and outranks us, so each change is a period in which it was stopped.
        let progress = pd.region("progress")?;
        for _ in 0..10 {
            let before = progress.read::<u64>(0)?;
            while progress.read::<u64>(0)? == before {}
        }
        Ok::<_, Error>(())
    });
    suite.run("a_passive_server_runs_on_its_callers_time", || {
        let reply = Channel::new(0).pp_call(&MessageInfo::new(1, &[])?)?;
        assert_eq!(reply.label(), 1);
        Ok::<_, Error>(())
    });
    suite.run("a_passive_domain_serves_a_service", || {
        let mut counter = CounterClient::new(pd.connect("counter")?);
        (0..100).for_each(|number| assert_eq!(counter.next(number), Ok(number + 1)));
        Ok::<_, Error>(())
    });
    Ok(())
}

pub(crate) fn hog(pd: Pd) -> Result<(), Error> {
    let progress = pd.region("progress")?;
    Ok((0u64..).try_for_each(|count| progress.write(0, count))?)
}

pub(crate) struct Worker(pub(crate) Pd);

impl Handler for Worker {
    type Error = Error;

    fn protected(&mut self, _: Channel, message: &MessageInfo) -> Result<MessageInfo, Error> {
        let end = self.0.now() + WORK;
        while self.0.now() < end {}
        Ok(MessageInfo::new(message.label(), &[])?)
    }
}
