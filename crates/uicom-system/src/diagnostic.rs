//! Errors and warnings that point into a system file.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::source::Source;

/// The most errors, and the most warnings, that are shown for one file.
pub(crate) const MAX_SHOWN: usize = 20;
const MAX_SUGGESTION_WORK: usize = 1 << 20;

/// A range of bytes in a [`Source`].
pub(crate) type Span = Range<usize>;

/// The result of reading or checking one thing.
pub(crate) type Checked<T> = Result<T, Diagnostic>;

/// One error or warning.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    is_error: bool,
    message: String,
    span: Span,
    /// Another place that is part of the cause, with its label.
    related: Option<(Span, &'static str)>,
    help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn error(span: Span, message: impl Into<String>) -> Self {
        Self {
            is_error: true,
            message: message.into(),
            span,
            related: None,
            help: None,
        }
    }

    pub(crate) fn warning(span: Span, message: impl Into<String>) -> Self {
        Self::error(span, message).into_warning()
    }

    pub(crate) fn into_warning(mut self) -> Self {
        self.is_error = false;
        self
    }

    pub(crate) fn related(mut self, span: Span, label: &'static str) -> Self {
        self.related = Some((span, label));
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Makes the help the one of `known` that `word` seems to be a misspelling of, if there is one.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let word = word.to_lowercase();
        let slack = (word.len() / 3).max(1);
        let closest = known
            .into_iter()
            .filter(|name| name.len().abs_diff(word.len()) <= slack)
            // Each comparison is quadratic, and a huge file must still be refused quickly.
            .take(MAX_SUGGESTION_WORK / (word.len() + 1).pow(2))
            .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
            .filter(|&(distance, _)| distance <= slack)
            .min();
        match closest {
            Some((_, name)) => self.help(format!("did you mean {}?", quoted(name))),
            None => self,
        }
    }

    fn render(&self, source: &Source) -> String {
        let level = if self.is_error {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let related = self.related.clone();
        let snippet = Snippet::source(source.text())
            .path(source.path().to_string_lossy())
            .line_start(source.first_line())
            .annotation(AnnotationKind::Primary.span(self.span.clone()))
            .annotations(
                related.map(|(span, label)| AnnotationKind::Context.span(span).label(label)),
            );
        let group = level
            .primary_title(&self.message)
            .element(snippet)
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        // The renderer replaces only the 7-bit controls.
        let is_control = |c: char| c.is_control() && c != '\n';
        Renderer::plain()
            .render(&[group])
            .replace(is_control, "\u{fffd}")
    }
}

/// Text from the file, fit for a message: quoted, escaped and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Errors or warnings, laid out for a terminal. Each starts with its own `error:` or `warning:`.
#[derive(Debug)]
pub struct Diagnostics(String);

impl Diagnostics {
    pub(crate) fn new(source: &Source, list: &[Diagnostic]) -> Self {
        let mut shown: Vec<_> = list.iter().take(MAX_SHOWN).collect();
        shown.sort_by_key(|diagnostic| diagnostic.span.start);
        let mut text: String = shown
            .iter()
            .map(|one| one.render(source) + "\n\n")
            .collect();
        if list.len() > MAX_SHOWN {
            text += &format!("note: only the first {MAX_SHOWN} are shown\n\n");
        }
        Self(text)
    }

    /// An error about the file as a whole.
    pub(crate) fn whole_file(message: impl fmt::Display) -> Self {
        Self(format!("error: {message}\n\n"))
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diagnostics {}
