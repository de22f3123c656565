//! How a request reaches the root task.

use sel4_abi::cap::Endpoint;
use sel4_abi::ipc_buffer;
use uicom_plan::protocol::{REQUEST_LABEL, Request};

use super::context::Context;
use super::{critical, slots};

/// Sends the first `length` of `words`, which encode `request`, and replaces them with the reply.
pub(crate) fn exchange(request: &Request, words: &mut [u64], length: usize) {
    using_ipc_buffer(|| {
        let root: Endpoint = slots::named(request.slot());
        root.call(REQUEST_LABEL, &words[..length]).read_into(words);
    });
}

/// Tells the root that there is something in the log.
pub(crate) fn notify_supervisor() {
    slots::LOG.signal();
}

/// Runs `f` with the thread's IPC buffer to itself, and spoils no message of interrupted code.
pub(crate) fn using_ipc_buffer<R>(f: impl FnOnce() -> R) -> R {
    match Context::current() {
        Context::Main => critical::with(f),
        Context::Interrupt => ipc_buffer::preserving(f),
        Context::Second => f(),
    }
}
