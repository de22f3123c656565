//! How a request reaches the supervisor.

use core::sync::atomic::Ordering::Release;

use uicom_plan::microkit::slot;
use uicom_plan::protocol::{REQUEST_LABEL, Request};

use super::state::{cap, mailbox, record};

/// Sends the first `length` of `words`, which encode a request, and replaces them with the reply.
pub(crate) fn exchange(_: &Request, words: &mut [u64], length: usize) {
    (cap(slot::PARENT).call(REQUEST_LABEL, &words[..length])).read_into(words);
}

/// Has the supervisor notify this domain once the counter has reached `ticks`. It does not wait.
pub(crate) fn set_alarm(ticks: u64) {
    mailbox().alarm.store(ticks.max(1), Release);
    cap(record().supervisor).signal();
}
