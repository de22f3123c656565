//! The lines that a supervisor prints, which are the same on every platform.

use core::fmt::Arguments;
use core::iter;

use crate::protocol::{Level, Refusal};
use crate::report::Record;
use crate::system::ProtectionDomain;

/// The most frames of a backtrace.
pub const MAX_FRAMES: usize = 32;
/// The most lines of a panic's message or an error. The rest shares the last.
const MAX_LINES: usize = 32;
/// The most bytes that one record of a log can make the supervisor spend on repeating the sender's name.
const MAX_PREFIX_BYTES: usize = 2048;

/// Where a supervisor writes.
pub trait Console {
    /// Prints one whole line, passed through [`Text`](crate::report::Text).
    fn line(&self, text: Arguments);

    /// Prints a record on a line of its own.
    fn record(&self, record: Record);

    /// The system's [`build`](crate::System::build).
    fn build(&self) -> Option<u64> {
        None
    }

    /// Prints a line of the supervisor's own.
    fn say(&self, text: Arguments) {
        self.line(format_args!("uicom: {text}"));
    }

    /// Prints a record of a domain's log, under its name.
    fn log(&self, name: &str, level: Level, text: &str) {
        let level = match level {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info => "",
            Level::Debug => "debug: ",
            Level::Trace => "trace: ",
        };
        let most_lines = MAX_PREFIX_BYTES / (name.len() + level.len() + "[] ".len());
        let text = text.strip_suffix('\n').unwrap_or(text);
        for line in text.splitn(most_lines, '\n') {
            let line = line.trim_end_matches('\r');
            self.line(format_args!("[{name}] {level}{line}"));
        }
    }

    /// Answers [`Request::Report`](crate::protocol::Request::Report).
    fn report(&self, body: &str) -> Result<(), Refusal> {
        let record = Record::parse_body(body).filter(Record::allowed_from_pd);
        record.map(|it| self.record(it)).ok_or(Refusal::Invalid)
    }

    /// Says who asked for what, since the asker may not.
    fn not_granted(&self, name: &str, what: Arguments) -> Refusal {
        self.say(format_args!(
            "{name} asked for {what}, which the system file does not grant it"
        ));
        Refusal::NotGranted
    }

    /// Says that `name` has cut `peer` off.
    fn say_cut_off(&self, name: &str, peer: &str, service: &str) {
        self.say(format_args!(
            "{name} has cut {peer} off from service {service:?} for misbehaving"
        ));
    }

    /// Says that a domain has not fed its watchdog.
    fn say_hung(&self, pd: &ProtectionDomain) {
        let (name, time) = (&pd.name, pd.supervision.watchdog.unwrap_or_default());
        self.say(format_args!(
            "{name} hung: it has not fed its watchdog for {time:?}"
        ));
    }

    /// Says that a domain did `what`, such as `panicked`, with its message.
    fn last_words(&self, name: &str, what: &str, text: &str) {
        let mut lines = text.trim_end().splitn(MAX_LINES, '\n');
        let first = lines.next().unwrap_or_default();
        self.say(format_args!("{name} {what}: {first}"));
        lines.for_each(|line| self.say(format_args!("  {line}")));
    }

    /// Prints a backtrace, from its program counter outwards.
    fn backtrace(&self, pd: &str, addresses: impl Iterator<Item = u64>) {
        if let Some(id) = self.build() {
            self.record(Record::Build { id });
        }
        for (depth, address) in (0..).zip(addresses) {
            self.record(Record::Frame { pd, depth, address });
        }
    }
}

/// Follows a chain of frame pointers, which may be damaged or circular. `read` gives the word at an
/// address of the stack, where a frame pointer leads to the next one and then a return address.
pub fn return_addresses(
    mut frame: u64,
    read: impl Fn(u64) -> Option<u64>,
) -> impl Iterator<Item = u64> {
    let step = move || {
        let address = read(frame.checked_add(8)?)?;
        frame = read(frame)?;
        (address != 0).then_some(address)
    };
    iter::from_fn(step).take(MAX_FRAMES - 1)
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn walk(stack: &[u64], frame: u64) -> Vec<u64> {
        return_addresses(frame, |address| stack.get(address as usize / 8).copied()).collect()
    }

    #[test]
    fn a_chain_ends_where_it_leaves_the_stack() {
        assert_eq!(walk(&[16, 0xa, 999, 0xb], 0), [0xa, 0xb]);
        assert_eq!(walk(&[16, 0xa], u64::MAX), []);
    }

    #[test]
    fn a_circular_chain_ends() {
        assert_eq!(walk(&[0, 0xa], 0), [0xa; MAX_FRAMES - 1]);
    }
}
