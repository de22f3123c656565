//! Requests to the root task.

use serde::Deserialize;
use uicom_plan::boot::Span;
use uicom_plan::protocol::{self, MAX_MESSAGE, Refusal, Request};
use uicom_plan::report::Record;

use crate::arch;
use crate::sys::backend::cause_of;
#[cfg(uicom_microkit)]
use crate::sys::microkit::transport;
#[cfg(not(uicom_microkit))]
use crate::sys::root::transport;
use crate::text::text;

/// Holds a request, and then its reply, from which the decoded value may borrow.
pub(crate) struct Exchange([u64; MAX_MESSAGE / 8]);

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
        transport::exchange(request, &mut self.0, length);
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

pub(crate) fn report(record: Record) {
    let body = text(format_args!("{}", record.body()));
    ask::<()>(&Request::Report(&body)).expect("only the root may write such a record");
}

pub(crate) fn io_ports(id: usize) -> Result<protocol::IoPorts, Refusal> {
    // An id that is too large stays so.
    ask(&Request::IoPorts(id.try_into().unwrap_or(u8::MAX)))
}

/// Has the timer's line ring once the counter has reached `ticks`, in place of any earlier alarm.
pub(super) fn set_alarm(ticks: u64) {
    #[cfg(uicom_microkit)]
    transport::set_alarm(ticks);
    #[cfg(not(uicom_microkit))]
    ask::<()>(&Request::Alarm(Some(ticks))).expect("the root refused an alarm");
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
