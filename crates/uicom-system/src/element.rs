//! Elements and attributes that know their place in the file, and read themselves as values.

use std::num::IntErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

use roxmltree::Node;

use crate::diagnostic::{Checked, Diagnostic, Span, quoted};

/// The longest value of an attribute, in bytes.
const MAX_VALUE_LEN: usize = 512;
/// The namespace of the `xsi:` attributes, by which an editor finds a file's schema.
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

#[derive(Clone, Copy)]
pub(crate) struct Element<'a>(Node<'a, 'a>);

impl<'a> Element<'a> {
    pub(crate) fn new(node: Node<'a, 'a>) -> Self {
        Self(node)
    }

    pub(crate) fn tag(self) -> &'a str {
        self.0.tag_name().name()
    }

    /// The name in the opening tag.
    pub(crate) fn span(self) -> Span {
        let start = self.0.range().start + 1;
        let rest = &self.0.document().input_text()[start..];
        let length = rest.find(|c: char| c.is_whitespace() || c == '/' || c == '>');
        start..start + length.unwrap_or(0)
    }

    /// The whole element, with its contents.
    pub(crate) fn extent(self) -> Span {
        self.0.range()
    }

    pub(crate) fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.span(), message)
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    /// This element and all within it, in the order of the file.
    pub(crate) fn descendants(self) -> impl Iterator<Item = Self> {
        self.0.descendants().filter(Node::is_element).map(Self)
    }

    pub(crate) fn all(self, tag: &'static str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.tag() == tag)
    }

    /// The protection domains within it, in the order that `System` has them.
    pub(crate) fn pds(self) -> impl Iterator<Item = Self> {
        (self.descendants()).filter(|element| element.tag() == "protection_domain")
    }

    pub(crate) fn attributes(self) -> impl Iterator<Item = Attribute<'a>> {
        self.0.attributes().map(Attribute)
    }

    /// The child with this tag, of which there may not be two.
    pub(crate) fn at_most_one(self, tag: &'static str) -> Checked<Option<Self>> {
        let mut all = self.all(tag);
        match (all.next(), all.next()) {
            (Some(first), Some(second)) => Err(second
                .error(format!("<{}> can have only one <{tag}>", self.tag()))
                .related(first.span(), "first declared here")),
            (only, _) => Ok(only),
        }
    }

    /// Refuses text, and any attribute or child that is not listed.
    pub(crate) fn allow(self, attributes: &[&str], children: &[&str]) -> Checked<()> {
        self.allow_and_tolerate(attributes, &[], children)
    }

    /// Like [`Element::allow`], but lets further attributes pass that no error should recommend.
    pub(crate) fn allow_and_tolerate(
        self,
        attributes: &[&str],
        tolerated: &[&str],
        children: &[&str],
    ) -> Checked<()> {
        let tag = self.tag();
        let is_root = self.0.parent_element().is_none();
        for attribute in self.0.attributes() {
            if is_root && attribute.namespace() == Some(SCHEMA_INSTANCE) {
                continue;
            }
            // With its prefix, so that `x:name` does not pass for `name`.
            let name = &self.0.document().input_text()[attribute.range_qname()];
            if !attributes.contains(&name) && !tolerated.contains(&name) {
                let message = format!("<{tag}> has no attribute {}", quoted(name));
                let error = Diagnostic::error(attribute.range_qname(), message);
                return Err(with_choices(error, name, attributes));
            }
            if attribute.value().len() > MAX_VALUE_LEN {
                let message = format!("a value may have at most {MAX_VALUE_LEN} bytes");
                return Err(Diagnostic::error(attribute.range_qname(), message));
            }
        }
        if let Some(child) = self.children().find(|c| !children.contains(&c.tag())) {
            let message = format!("<{tag}> cannot contain an element {}", quoted(child.tag()));
            return Err(with_choices(child.error(message), child.tag(), children));
        }
        let mut texts = self.0.children().filter(Node::is_text);
        match texts.find(|node| node.text().is_some_and(|text| !text.trim().is_empty())) {
            Some(node) => {
                let raw = &self.0.document().input_text()[node.range()];
                let start = node.range().end - raw.trim_start().len();
                let line = raw.trim().lines().next().unwrap_or_default();
                let message = format!("<{tag}> cannot contain text");
                Err(Diagnostic::error(start..start + line.len(), message)
                    .help("a comment goes between <!-- and -->"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn get(self, name: &str) -> Option<Attribute<'a>> {
        self.0.attribute_node(name).map(Attribute)
    }

    pub(crate) fn require(self, name: &str) -> Checked<Attribute<'a>> {
        let missing = || self.error(format!("<{}> needs the attribute {name:?}", self.tag()));
        self.get(name).ok_or_else(missing)
    }

    /// Reads an optional attribute with `read`.
    pub(crate) fn optional<T>(
        self,
        name: &str,
        read: impl FnOnce(Attribute<'a>) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.get(name).map(read).transpose()
    }

    pub(crate) fn flag(self, name: &str, default: bool) -> Checked<bool> {
        self.choice(name, &[("true", true), ("false", false)], default)
    }

    pub(crate) fn choice<T: Copy>(
        self,
        name: &str,
        choices: &[(&str, T)],
        default: T,
    ) -> Checked<T> {
        let Some(attribute) = self.get(name) else {
            return Ok(default);
        };
        let text = attribute.text();
        let chosen = choices.iter().find(|(word, _)| *word == text);
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            let error = attribute.error(format!("{name} cannot be {}", quoted(text)));
            with_choices(error, text, &words)
        })
    }
}

fn with_choices(error: Diagnostic, word: &str, choices: &[&str]) -> Diagnostic {
    if choices.is_empty() {
        return error;
    }
    let all = format!("the choices are: {}", choices.join(", "));
    error.help(all).suggest(word, choices.iter().copied())
}

#[derive(Clone, Copy)]
pub(crate) struct Attribute<'a>(roxmltree::Attribute<'a, 'a>);

impl<'a> Attribute<'a> {
    pub(crate) fn key(self) -> &'a str {
        self.0.name()
    }

    pub(crate) fn text(self) -> &'a str {
        self.0.value()
    }

    /// The value, without its quotes.
    pub(crate) fn span(self) -> Span {
        self.0.range_value()
    }

    /// The name and the value.
    pub(crate) fn extent(self) -> Span {
        self.0.range()
    }

    pub(crate) fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.span(), message)
    }

    pub(crate) fn warning(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(self.extent(), message)
    }

    /// A name, symbol or path: text that can stand in a line of a log.
    pub(crate) fn label(self) -> Checked<&'a str> {
        let (key, text) = (self.key(), self.text());
        if text.trim().is_empty() {
            Err(self.error(format!("{key} cannot be empty")))
        } else if text.contains(char::is_control) {
            Err(self.error(format!("{key} cannot contain a control character")))
        } else {
            Ok(text)
        }
    }

    pub(crate) fn number(self) -> Checked<u64> {
        self.parse(
            self.text(),
            "write a whole number, such as 4096 or 0x10_000",
        )
    }

    pub(crate) fn within<T>(self, range: RangeInclusive<T>) -> Checked<T>
    where
        T: TryFrom<u64> + PartialOrd + std::fmt::Display,
    {
        let number = self.number()?;
        let value = T::try_from(number)
            .ok()
            .filter(|value| range.contains(value));
        value.ok_or_else(|| {
            let (key, low, high) = (self.key(), range.start(), range.end());
            self.error(format!("{key} must be from {low} to {high}, not {number}"))
        })
    }

    /// A number that is a multiple of `page_size`.
    pub(crate) fn aligned(self, page_size: u64) -> Checked<u64> {
        match self.number()? {
            number if number.is_multiple_of(page_size) => Ok(number),
            number => Err(self.error(format!(
                "{} {number:#x} is not a multiple of the page size, {page_size:#x}",
                self.key()
            ))),
        }
    }

    /// A time with a unit, or in microseconds as Microkit's are.
    pub(crate) fn time(self) -> Checked<Duration> {
        const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
        let (digits, unit) = [("us", 1), ("ms", 1_000), ("s", 1_000_000)]
            .into_iter()
            .find_map(|(suffix, unit)| Some((self.text().trim().strip_suffix(suffix)?, unit)))
            .unwrap_or((self.text(), 1));
        let number = self.parse(
            digits,
            "write a whole number and a unit, such as 500us, 10ms or 1s",
        )?;
        match Duration::from_micros(number.saturating_mul(unit)) {
            time if time <= LONGEST => Ok(time),
            _ => Err(self.error(format!("{} must be at most a day", self.key()))),
        }
    }

    /// `digits`, which are part of the value, as a number.
    pub(crate) fn parse(self, digits: &str, help: &str) -> Checked<u64> {
        let digits = digits.trim().replace('_', "");
        let parsed = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        parsed.map_err(|error| {
            let (key, text) = (self.key(), quoted(self.text()));
            match error.kind() {
                IntErrorKind::PosOverflow => {
                    self.error(format!("{key} {text} does not fit in 64 bits"))
                }
                _ if digits.starts_with('-') => self.error(format!("{key} cannot be negative")),
                _ => self
                    .error(format!("{key} {text} is not a number"))
                    .help(help),
            }
        })
    }
}
