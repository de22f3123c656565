//! The text of a system file, and where it came from.

use std::path::{Path, PathBuf};

/// The text of a system file.
#[derive(Clone)]
pub(crate) struct Source {
    path: PathBuf,
    pub(crate) text: String,
    first_line: usize,
}

impl Source {
    pub(crate) fn new(path: &Path, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        // XML allows nothing before its declaration, but a blank line there means no harm.
        let (blank, text) = match text.trim_start() {
            rest if rest.starts_with("<?xml") => text.split_at(text.len() - rest.len()),
            _ => ("", text),
        };
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
            first_line: 1 + blank.matches('\n').count(),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The number, in the file, of the first line of the text.
    pub(crate) fn first_line(&self) -> usize {
        self.first_line
    }

    /// What a path in the file refers to.
    pub(crate) fn beside(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}
