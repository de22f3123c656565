//! Requests to the root task.

use sel4_abi::cap::Endpoint;
use sel4_abi::{Word, ipc_buffer};
use serde::Deserialize;
use uicom_plan::boot::Span;
use uicom_plan::protocol::{self, MAX_MESSAGE, REQUEST_LABEL, Refusal, Request};

use super::context::Context;
use super::critical;
use super::slots;
use crate::arch;
use crate::sys::backend::cause_of;

/// Holds a request, and then its reply, from which the decoded value may borrow.
pub(crate) struct Exchange([Word; MAX_MESSAGE / 8]);

impl Exchange {
    pub(crate) fn new() -> Self {
        Self([0; _])
    }

    pub(crate) fn ask<'a, T: Deserialize<'a>>(
        &'a mut self,
        request: &Request,
    ) -> Result<T, Refusal> {
        // Only a name can be too long, and then no system file grants it.
        let length = protocol::encode(request, self.bytes()).ok_or(Refusal::NotGranted)?;
        using_ipc_buffer(|| {
            let root: Endpoint = slots::named(request.slot());
            let reply = root.call(REQUEST_LABEL, &self.0[..length]);
            reply.read_into(&mut self.0);
        });
        protocol::decode(self.bytes()).expect("the root task is from another version of uicom")
    }

    fn bytes(&mut self) -> &mut [u8; MAX_MESSAGE] {
        // SAFETY: the arrays have one size, and any bytes are valid in both.
        unsafe { &mut *(&raw mut self.0).cast() }
    }
}

/// Makes a request whose reply borrows nothing.
pub(crate) fn ask<T: for<'a> Deserialize<'a>>(request: &Request) -> Result<T, Refusal> {
    Exchange::new().ask(request)
}

/// Makes a request that ends this domain.
pub(crate) fn end(request: &Request) -> ! {
    let _ = ask::<()>(request);
    arch::trap()
}

/// Runs `f` with the thread's IPC buffer to itself, and spoils no message of interrupted code.
pub(crate) fn using_ipc_buffer<R>(f: impl FnOnce() -> R) -> R {
    match Context::current() {
        Context::Main => critical::with(f),
        Context::Interrupt => ipc_buffer::preserving(f),
        Context::Second => f(),
    }
}

/// Maps zeroed pages between unmapped ones.
pub fn map_stack(bytes: usize) -> Result<Span, uicom::Error> {
    ask(&Request::MapStack(bytes as u64)).map_err(cause_of)
}

/// Frees what [`map_stack`] gave.
///
/// # Safety
///
/// Nothing may touch that memory again.
pub unsafe fn unmap_stack(stack: Span) {
    ask::<()>(&Request::UnmapStack(stack.start)).expect("the root mapped no such stack");
}
