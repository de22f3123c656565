//! Notifications and protected calls, both ways, with `c/peer.c`.

use uicom_pd::microkit::{Channel, Handler, MessageInfo};
use uicom_pd::{Error, Pd};
use uicom_test::Suite;

const C: Channel = Channel::new(0);
const DOUBLE: u64 = 1;
const LAST_REPLY: u64 = 2;
const CRASH: u64 = 3;

pub(crate) fn test(pd: Pd) -> Result<(), Error> {
    let mut suite = Suite::new(pd);
    suite.run("c_answers_a_call_of_any_length_with_label_zero", || {
        let words: [u64; MessageInfo::MAX_COUNT] = core::array::from_fn(|index| index as u64 + 1);
        for count in [0, 1, 4, 5, words.len()] {
            let reply = C.pp_call(&MessageInfo::new(DOUBLE, &words[..count])?)?;
            assert_eq!(reply.label(), 0);
            assert_eq!(reply.words(), &words.map(|word| 2 * word)[..count]);
        }
        Ok::<_, Error>(())
    });
    suite.run("c_is_notified_calls_us_and_notifies", || {
        C.notify()?;
        C.wait()?;
        let reply = C.pp_call(&MessageInfo::new(LAST_REPLY, &[])?)?;
        assert_eq!((reply.label(), reply.words()), (6, &[21][..]));
        Ok::<_, Error>(())
    });
    // Its fault is the run's verdict.
    C.pp_call(&MessageInfo::new(CRASH, &[])?)?;
    Ok(())
}

pub(crate) struct Callee;

impl Handler for Callee {
    type Error = Error;

    fn protected(&mut self, _: Channel, message: &MessageInfo) -> Result<MessageInfo, Error> {
        Ok(MessageInfo::new(
            message.label() + 1,
            &[message.words()[0] + 1],
        )?)
    }
}
