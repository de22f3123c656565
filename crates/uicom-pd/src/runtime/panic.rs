//! Reports a panic to the supervisor, which prints it with a backtrace.

use core::fmt;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use uicom_plan::protocol::Request;

use crate::arch::this_frame;
use crate::sys::{Backend, Domain};
use crate::text::text;

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    static PANICKING: AtomicBool = AtomicBool::new(false);

    let (domain, frame) = (Domain::current(), this_frame());
    // No handler may run on whatever the panic has left half done.
    domain.without_handlers(|| {
        let message = fmt::from_fn(|f| {
            if PANICKING.swap(true, Relaxed) {
                return f.write_str("formatting a panic's message panicked");
            }
            if let Some(place) = info.location() {
                write!(f, "{place}: ")?;
            }
            write!(f, "{}", info.message())
        });
        let text = text(format_args!("{message}"));
        domain.end(&Request::Panic { text: &text, frame })
    })
}
