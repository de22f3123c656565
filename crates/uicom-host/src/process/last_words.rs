//! Telling the supervisor why this process ends: an error, a panic or a fault.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, panic, ptr};

use super::program;
use crate::protocol::{Access, LastWords, Request, Signal};
use crate::runtime::OF_PROCESS;
use crate::signal_stack::SignalStack;

/// Faults, and the signal with which the supervisor asks where a domain is.
const SIGNALS: [c_int; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGQUIT,
];
/// The most of a message that is passed on, in bytes.
const MAX_TEXT: usize = 8 << 10;

/// Ends the process as the return of `main` does: well, or with this error.
pub fn exit(error: Option<&str>) -> ! {
    error.inspect(|&text| say(LastWords::Failed(prefix(text))));
    std::process::exit(error.is_some().into())
}

pub(super) fn install() {
    // A signal's handler must not be the first to ask.
    program::backtrace();
    // A leak checker would report it if it were forgotten.
    static STACK: OnceLock<Option<SignalStack>> = OnceLock::new();
    STACK.get_or_init(SignalStack::new);
    panic::set_hook(Box::new(|info| {
        let place = info.location().map(|place| format!("{place}: "));
        let text = place.unwrap_or_default() + info.payload_as_str().unwrap_or("Box<dyn Any>");
        say(LastWords::Panicked(prefix(&text), program::backtrace()));
        // SAFETY: it only ends the process. Nothing may unwind, since on seL4 nothing is dropped.
        unsafe { libc::_exit(101) }
    }));
    for number in SIGNALS {
        // SAFETY: zeros are a valid action, and the handler is fit to run at any time.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(number, ptr::null(), &raw mut action);
            // A sanitizer's own handler has more to say.
            if [libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction) {
                action.sa_sigaction = on_signal as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
                libc::sigaction(number, &raw const action, ptr::null_mut());
            }
        }
    }
}

fn prefix(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}

/// It takes no lock and allocates nothing, since another thread or this one may be in a request.
fn say(words: LastWords<'_>) {
    if let Some(runtime) = OF_PROCESS.get() {
        (runtime.client).tell(&Request::LastWords(words), &mut [0; MAX_TEXT + 1024]);
    }
}

extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that has `SA_SIGINFO`.
    let (code, address, context) =
        unsafe { ((*info).si_code, (*info).si_addr() as u64, &*context.cast()) };
    let signal = Signal {
        number,
        code,
        address,
        access: access_of(context, address),
    };
    say(LastWords::Signalled(signal, program::backtrace()));
    // SAFETY: the default action is back, so this ends the process once the handler returns.
    unsafe { libc::raise(number) };
}

#[cfg(target_arch = "x86_64")]
fn access_of(context: &libc::ucontext_t, address: u64) -> Access {
    // Bits of a page fault's error code.
    const WRITE: u64 = 1 << 1;
    const FETCH: u64 = 1 << 4;

    let register = |number: c_int| context.uc_mcontext.gregs[number as usize] as u64;
    match register(libc::REG_ERR) {
        error if error & FETCH != 0 => Access::Jump,
        // A large frame touches each of its pages in turn.
        _ if address.abs_diff(register(libc::REG_RSP)) <= 4096 => Access::Push,
        error if error & WRITE != 0 => Access::Write,
        _ => Access::Read,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn access_of(_: &libc::ucontext_t, _: u64) -> Access {
    Access::Unknown
}
