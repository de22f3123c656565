//! Telling the user what the tool is doing.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Writes a line to the standard error, laid out as Cargo's are.
pub(crate) fn status(verb: &str, what: impl Display) {
    // Progress is not worth failing for.
    let _ = writeln!(io::stderr(), "{verb:>12} {what}");
}

/// Announces a long step, and shows how long it has taken while `work` runs.
pub(crate) fn step<T>(verb: &str, what: &str, work: impl FnOnce() -> T) -> T {
    status(verb, what);
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let (start, terminal) = (Instant::now(), io::stderr().is_terminal());
            let period = Duration::from_secs(if terminal { 1 } else { 20 });
            let ending = if terminal { '\r' } else { '\n' };
            while finished.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let seconds = start.elapsed().as_secs();
                let _ = write!(io::stderr(), "{:>12} {seconds} s{ending}", "...");
            }
            if terminal {
                let _ = write!(io::stderr(), "\x1b[K");
            }
        });
        let _running = running;
        work()
    })
}

/// A failure that has been explained already.
#[derive(Debug)]
pub(crate) struct Reported;

impl Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see above")
    }
}

impl std::error::Error for Reported {}
