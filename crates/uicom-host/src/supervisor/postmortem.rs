//! Says why a process ended, in the words that the root task would use.

use std::process::ExitStatus;

use uicom_plan::protocol::Ending;
use uicom_plan::supervision::Console;

use crate::protocol::{Access, LastWords, Signal, Trace};

/// The `si_code`s of SIGSEGV for an address that is not mapped, and for a forbidden access.
const UNMAPPED: i32 = 1;
const FORBIDDEN: i32 = 2;

/// Prints the cause, and gives the backtrace if there is one.
pub(super) fn report(
    console: &impl Console,
    name: &str,
    words: Option<LastWords<'_>>,
    status: ExitStatus,
) -> (Ending, Trace) {
    match words {
        None if status.success() => (Ending::Exited, [0; _]),
        Some(LastWords::Failed(error)) => {
            console.last_words(name, "returned an error", error);
            (Ending::Failed, [0; _])
        }
        Some(LastWords::Panicked(text, trace)) => {
            console.last_words(name, "panicked", text);
            (Ending::Panicked, trace)
        }
        Some(LastWords::Signalled(signal, trace)) => {
            let (cause, ending) = fault(signal, trace[0]).unzip();
            let cause = cause.unwrap_or_else(|| format!("its process ended with {status}"));
            console.say(format_args!("{name} faulted: {cause}"));
            (ending.unwrap_or(Ending::Faulted), trace)
        }
        None => {
            console.say(format_args!(
                "{name} faulted: its process ended with {status}"
            ));
            (Ending::Faulted, [0; _])
        }
    }
}

/// What an instruction at `ip` did, if that is what the signal is for.
fn fault(signal: Signal, ip: u64) -> Option<(String, Ending)> {
    let exception = |words: &str| Some((words.into(), Ending::Faulted));
    let (access, forbidden) = match (signal.number, signal.code, signal.access) {
        (libc::SIGSEGV, UNMAPPED | FORBIDDEN, access) => match access {
            Access::Push => return Some(("stack overflow".into(), Ending::StackOverflow)),
            Access::Jump => ("jump to", "non-executable"),
            Access::Write => ("write to", "read-only"),
            Access::Read => ("read of", "forbidden"),
            Access::Unknown => ("use of", "forbidden"),
        },
        (libc::SIGSEGV, 1.., _) => return exception("general protection fault"),
        (libc::SIGILL, 1.., _) => return exception("invalid instruction"),
        (libc::SIGFPE, 1.., _) => return exception("division error"),
        _ => return None,
    };
    let page = if signal.code == UNMAPPED {
        "unmapped"
    } else {
        forbidden
    };
    let address = signal.address;
    let cause = format!("{access} {page} address {address:#x}");
    Some((cause, Ending::MemoryFault { ip, address }))
}
