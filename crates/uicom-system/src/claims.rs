//! Things that only one element may claim. A second claim is an error that shows both.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;
use std::ops::Range;

use crate::diagnostic::{Checked, Diagnostic, Span, quoted};
use crate::element::Attribute;

/// Keys, each with the place that claimed it.
pub(crate) struct Unique<K>(BTreeMap<K, Span>);

impl<K> Default for Unique<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Unique<K> {
    pub(crate) fn claim(&mut self, key: K, span: Span, what: impl Display) -> Checked<()> {
        match self.0.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(span);
                Ok(())
            }
            Entry::Occupied(entry) => {
                // Elements are not read in the order of the file.
                let mut both = [entry.get().clone(), span];
                both.sort_by_key(|span| span.start);
                let [first, second] = both;
                Err(
                    Diagnostic::error(second, format!("{what} is declared twice"))
                        .related(first, "first declared here"),
                )
            }
        }
    }
}

/// Ranges that do not overlap, by their start.
#[derive(Default)]
pub(crate) struct Disjoint(BTreeMap<u64, (u64, Span)>);

impl Disjoint {
    /// `range` is not empty.
    pub(crate) fn claim(&mut self, range: Range<u64>, span: Span, what: &str) -> Checked<()> {
        match self.0.range(..range.end).next_back() {
            Some((start, (end, other))) if *end > range.start => {
                let message = format!("{what} {range:#x?} overlap {:#x?}", start..end);
                Err(Diagnostic::error(span, message).related(other.clone(), "first declared here"))
            }
            _ => {
                self.0.insert(range.start, (range.end, span));
                Ok(())
            }
        }
    }
}

/// The names of one kind of thing.
pub(crate) struct Names<'a, Id> {
    kind: &'static str,
    places: Unique<&'a str>,
    ids: BTreeMap<&'a str, Id>,
}

impl<'a, Id: Copy> Names<'a, Id> {
    pub(crate) fn new(kind: &'static str) -> Self {
        Self {
            kind,
            places: Unique::default(),
            ids: BTreeMap::new(),
        }
    }

    pub(crate) fn declare(&mut self, attribute: Attribute<'a>, id: Id) -> Checked<String> {
        let name = attribute.label()?;
        let what = format_args!("{} {}", self.kind, quoted(name));
        self.places.claim(name, attribute.span(), what)?;
        self.ids.insert(name, id);
        Ok(name.to_owned())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// `user` says what refers to the name, such as `service "kv"`.
    pub(crate) fn resolve(&self, attribute: Attribute<'_>, user: impl Display) -> Checked<Id> {
        let name = attribute.text();
        self.ids.get(name).copied().ok_or_else(|| {
            attribute
                .error(format!(
                    "{user} names an unknown {} {}",
                    self.kind,
                    quoted(name)
                ))
                .suggest(name, self.ids.keys().copied())
        })
    }
}
