//! The `log` macros, in pieces that a back end can carry.

use core::fmt::{self, Write};

use log::{LevelFilter, Log, Metadata, Record};
use uicom_plan::protocol::Level;

use crate::sys::{Backend, Domain};
use crate::text::{Text, fill};

pub(super) fn init() {
    // Nothing has run yet that could have set another.
    let _ = log::set_logger(&Logger);
    log::set_max_level(LevelFilter::Info);
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let level = match record.level() {
            log::Level::Error => Level::Error,
            log::Level::Warn => Level::Warn,
            log::Level::Info => Level::Info,
            log::Level::Debug => Level::Debug,
            log::Level::Trace => Level::Trace,
        };
        in_pieces(*record.args(), |text| Domain::current().log(level, text));
    }

    fn flush(&self) {
        Domain::current().flush_log();
    }
}

/// Formats `arguments` in pieces that each fit a record, and end with a line where they can.
fn in_pieces(arguments: fmt::Arguments, emit: impl FnMut(&str)) {
    let mut pieces = Pieces {
        text: Text::new(),
        emit,
    };
    // What was formatted before a `Display` failed is still worth seeing.
    let _ = pieces.write_fmt(arguments);
    (pieces.emit)(&pieces.text);
}

struct Pieces<F> {
    text: Text,
    emit: F,
}

impl<F: FnMut(&str)> Write for Pieces<F> {
    fn write_str(&mut self, mut rest: &str) -> fmt::Result {
        loop {
            rest = fill(&mut self.text, rest);
            if rest.is_empty() {
                return Ok(());
            }
            let end = self.text.rfind('\n').map_or(self.text.len(), |at| at + 1);
            (self.emit)(&self.text[..end]);
            self.text.drain(..end);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    fn pieces(text: &str) -> Vec<String> {
        let mut pieces = Vec::new();
        in_pieces(format_args!("{text}"), |piece| pieces.push(piece.into()));
        pieces
    }

    #[test]
    fn a_long_message_is_split_between_lines() {
        let text = "a line of text\n".repeat(200);
        let pieces = pieces(&text);
        assert!(pieces.len() > 1);
        assert!(pieces.iter().all(|piece| piece.ends_with('\n')));
        assert_eq!(pieces.concat(), text);
    }

    #[test]
    fn a_long_line_loses_nothing() {
        let text = "€".repeat(1000);
        assert_eq!(pieces(&text).concat(), text);
    }
}
