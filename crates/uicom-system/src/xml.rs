//! From the bytes of a system file to an XML tree of bounded size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use quick_xml::events::Event;
use roxmltree::{Document, Error};
use uicom_plan::system::MAX_PDS;

use crate::diagnostic::{Checked, Diagnostic, Diagnostics, Span};
use crate::source::Source;

pub(crate) const MAX_BYTES: usize = 2 << 20;
/// Few enough that any list in a system has 16-bit indices.
pub(crate) const MAX_ELEMENTS: usize = 30_000;
/// `<system>`, a chain of as many children as there can be, and the last one's image.
pub(crate) const MAX_DEPTH: usize = MAX_PDS + 2;
pub(crate) const MAX_ATTRIBUTES: usize = 32;

impl Source {
    pub(crate) fn load(path: &Path) -> Result<Self, Diagnostics> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Diagnostics::whole_file(format_args!("cannot read {}: {error}", path.display()))
            })?;
        Self::from_bytes(path, &bytes)
    }

    pub(crate) fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostics> {
        if bytes.len() > MAX_BYTES {
            return Err(Diagnostics::whole_file(format_args!(
                "{} is larger than {} MiB, the limit for a system file",
                path.display(),
                MAX_BYTES >> 20
            )));
        }
        match str::from_utf8(bytes) {
            Ok(text) => Ok(Self::new(path, text)),
            Err(error) => {
                let mut source = Self::new(
                    path,
                    &String::from_utf8_lossy(&bytes[..error.valid_up_to()]),
                );
                let at = source.text.len();
                source.text.push(char::REPLACEMENT_CHARACTER);
                let error = Diagnostic::error(at..source.text.len(), "this is not UTF-8 text")
                    .help("save the file as UTF-8");
                Err(Diagnostics::new(&source, &[error]))
            }
        }
    }

    pub(crate) fn parse(&self) -> Checked<Document<'_>> {
        self.check_limits()?;
        Document::parse(&self.text).map_err(|error| self.malformed(&error))
    }

    /// Building the tree takes stack for each level, and quadratic time in an element's attributes.
    /// So this comes first, with a reader that has neither cost.
    fn check_limits(&self) -> Checked<()> {
        let mut reader = quick_xml::Reader::from_str(&self.text);
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_unmatched_ends = true;
        reader.config_mut().allow_dangling_amp = true;
        let (mut depth, mut elements) = (0usize, 0);
        loop {
            let here = self.char_at(reader.buffer_position() as usize);
            let (tag, opens) = match reader.read_event() {
                Ok(Event::Start(tag)) => (tag, 1),
                Ok(Event::Empty(tag)) => (tag, 0),
                Ok(Event::End(_)) => {
                    depth = depth.saturating_sub(1);
                    continue;
                }
                Ok(Event::Eof) => return Ok(()),
                Ok(_) => continue,
                Err(error) => {
                    return Err(Diagnostic::error(here, format!("malformed XML: {error}")));
                }
            };
            let limit = if elements == MAX_ELEMENTS {
                format!("a system file may have at most {MAX_ELEMENTS} elements")
            } else if depth == MAX_DEPTH {
                format!("elements may nest at most {MAX_DEPTH} deep")
            } else if tag
                .attributes()
                .with_checks(false)
                .nth(MAX_ATTRIBUTES)
                .is_some()
            {
                format!("an element may have at most {MAX_ATTRIBUTES} attributes")
            } else {
                (depth, elements) = (depth + opens, elements + 1);
                continue;
            };
            return Err(Diagnostic::error(here, limit));
        }
    }

    fn malformed(&self, error: &Error) -> Diagnostic {
        let last = self.text.trim_end().char_indices().next_back();
        let end = last.map_or(0, |(at, _)| at);
        let at = match error {
            Error::NoRootNode => {
                return Diagnostic::error(self.char_at(end), "the file has no <system> element");
            }
            Error::DtdDetected => {
                let at = self.text.find("<!DOCTYPE").unwrap_or(0);
                return Diagnostic::error(self.char_at(at), "a system file cannot have a DOCTYPE");
            }
            Error::UnclosedRootNode | Error::UnexpectedEndOfStream => end,
            _ => self.offset_of(error.pos()).min(end),
        };
        if matches!(error, Error::UnknownToken(_)) && !self.text[self.char_at(at)].starts_with('<')
        {
            return Diagnostic::error(self.char_at(at), "there cannot be text outside <system>")
                .help("a comment goes between <!-- and -->");
        }
        let cause = error
            .to_string()
            .replace(&format!(" at {}", error.pos()), "");
        let cause: String = cause.chars().take(200).collect();
        Diagnostic::error(self.char_at(at), format!("malformed XML: {cause}"))
    }

    fn offset_of(&self, position: roxmltree::TextPos) -> usize {
        let lines = self.text.split_inclusive('\n');
        let line: usize = lines.take(position.row as usize - 1).map(str::len).sum();
        let columns = self.text[line..].chars().take(position.col as usize - 1);
        line + columns.map(char::len_utf8).sum::<usize>()
    }

    fn char_at(&self, at: usize) -> Span {
        let at = self.text.floor_char_boundary(at);
        at..at + self.text[at..].chars().next().map_or(0, char::len_utf8)
    }
}
