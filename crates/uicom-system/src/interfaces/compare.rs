//! Whether a client's methods are its server's, and in words where they differ.

use std::fmt;

use uicom::internal::Form;

use super::records::{Interface, Method, Part};

/// Where two ends disagree, and what each has there.
#[derive(Debug)]
pub(super) struct Difference {
    pub(super) place: String,
    pub(super) client: String,
    pub(super) server: String,
}

impl Interface {
    /// The first thing that this client needs, and would not get from `server`.
    pub(super) fn difference(&self, server: &Self) -> Option<Difference> {
        self.methods.iter().find_map(|ours| {
            let place = self.path_of(ours);
            match self.counterpart(ours, server) {
                Some(theirs) => ours.difference(theirs, place),
                None => Some(Difference::new(place, "this method", "no such method")),
            }
        })
    }

    /// The method of `server` that has the name on the wire of `ours`; for a message, its type.
    pub(super) fn counterpart<'a>(&self, ours: &Method, server: &'a Self) -> Option<&'a Method> {
        let candidates = server.methods.iter();
        let namesakes = candidates.filter(|one| self.name.is_empty() || one.id() == ours.id());
        namesakes.min_by_key(|one| one.key != ours.key)
    }

    /// What a message calls `method`.
    pub(super) fn path_of(&self, method: &Method) -> String {
        match (&self.name[..], method.parts.last()) {
            ("", Some(message)) => format!("`{message}`"),
            ("", None) => "a message".into(),
            (name, _) => format!("`{name}::{}`", method.name),
        }
    }

    /// The name that its author gave it, which a generic type or a number does not have.
    pub(super) fn own_name(&self) -> Option<&str> {
        if !self.name.is_empty() {
            return Some(&self.name);
        }
        let message = self.methods.first()?.parts.last()?;
        matches!(message.form, Form::Struct | Form::Enum).then_some(&message.type_name)
    }
}

impl Method {
    fn id(&self) -> u64 {
        self.key >> 32
    }

    /// The keys decide, as they do at run time, with the added parts that they leave out. The rest
    /// of a record only finds the words.
    fn difference(&self, theirs: &Self, place: String) -> Option<Difference> {
        if self.key == theirs.key {
            let mut pairs = self.parts.iter().zip(&theirs.parts).enumerate();
            return pairs.find_map(|(index, (a, b))| a.difference(b, &self.within(&place, index)));
        }
        if self.style != theirs.style {
            return Some(Difference::new(place, self.kind(), theirs.kind()));
        }
        let (ours, others) = (self.arguments(), theirs.arguments());
        let pairs = self.parts.iter().zip(&theirs.parts).enumerate();
        let in_a_type = pairs
            .filter(|_| ours.len() == others.len())
            .find_map(|(index, (a, b))| a.difference(b, &self.within(&place, index)));
        in_a_type.or_else(|| {
            let list = |parts| format!("the arguments `({})`", List(parts));
            Some(Difference::new(place, list(ours), list(others)))
        })
    }

    fn arguments(&self) -> &[Part] {
        self.parts.split_last().map_or(&[], |(_, rest)| rest)
    }

    fn kind(&self) -> &'static str {
        match &self.style[..] {
            "one-way" => "a one-way method",
            "events" => "a method with events",
            _ => "a method with a result",
        }
    }

    fn within(&self, place: &str, index: usize) -> String {
        match self.arguments().get(index) {
            Some(argument) => format!("{place}, argument `{}`", argument.label(index)),
            None if self.name.is_empty() => place.into(),
            None if self.style == "events" => format!("{place}, the events"),
            None => format!("{place}, the result"),
        }
    }
}

impl Part {
    fn difference(&self, theirs: &Self, place: &str) -> Option<Difference> {
        let [ours, others] = [self, theirs].map(Self::original_parts);
        let inside = |(index, (a, b)): (usize, (&Self, &Self))| {
            a.difference(b, &self.within(place, a, index))
        };
        let pairs = || ours.iter().copied().zip(others.iter().copied()).enumerate();
        if self.hash == theirs.hash {
            let added = self.parts.iter().filter(|part| part.is_added);
            let in_both = added.filter_map(|a| {
                let mut candidates = theirs.parts.iter();
                Some((a, candidates.find(|b| b.is_added && b.name == a.name)?))
            });
            return pairs().chain(in_both.enumerate()).find_map(inside);
        }
        let whole = || {
            let [a, b] = [self, theirs].map(|part| format!("`{part}`"));
            match a == b {
                true => Difference::new(place, a, format!("another {b}")),
                false => Difference::new(place, a, b),
            }
        };
        let is_alike = self.form == theirs.form
            && (self.form != Form::Generic
                || (&self.type_name, self.capacity, ours.len())
                    == (&theirs.type_name, theirs.capacity, others.len()));
        if !is_alike {
            return Some(whole());
        }
        let member = |part: Option<&&Self>, index| match part {
            Some(part) => format!("the {} `{}`", self.noun(), part.label(index)),
            None => format!("no {}", self.noun()),
        };
        let first = (0..ours.len().max(others.len())).find_map(|index| {
            match (ours.get(index), others.get(index)) {
                (Some(&a), Some(&b)) if a.name == b.name => inside((index, (a, b))),
                (a, b) => Some(Difference::new(
                    format!("{place}, position {}", index + 1),
                    member(a, index),
                    member(b, index),
                )),
            }
        });
        first.or_else(|| Some(whole()))
    }

    fn original_parts(&self) -> Vec<&Self> {
        self.parts.iter().filter(|part| !part.is_added).collect()
    }

    fn noun(&self) -> &'static str {
        match self.form {
            Form::Enum => "variant",
            _ => "field",
        }
    }

    fn label(&self, index: usize) -> String {
        match &self.name[..] {
            "" => index.to_string(),
            name => name.into(),
        }
    }

    fn within(&self, place: &str, part: &Self, index: usize) -> String {
        match self.form {
            Form::Generic if self.type_name != "tuple" => place.into(),
            _ => format!("{place}, {} `{}`", self.noun(), part.label(index)),
        }
    }
}

/// Its type, much as Rust writes it.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, parts) = (&self.type_name[..], List(&self.parts));
        match (self.form, name, self.capacity) {
            (Form::Generic, "tuple", _) => write!(f, "({parts})"),
            (Form::Generic, "array", Some(len)) => write!(f, "[{parts}; {len}]"),
            (Form::Generic, "String", Some(capacity)) => write!(f, "String<{capacity}>"),
            (Form::Generic, _, Some(capacity)) => write!(f, "{name}<{parts}, {capacity}>"),
            (Form::Generic, _, None) => write!(f, "{name}<{parts}>"),
            (Form::Struct, "", _) => write!(f, "{{ {parts} }}"),
            (_, "", _) => write!(f, "impl Message"),
            _ => f.write_str(name),
        }
    }
}

struct List<'a>(&'a [Part]);

impl fmt::Display for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|part| match &part.name[..] {
            "" => part.to_string(),
            name => format!("{name}: {part}"),
        });
        f.write_str(&Vec::from_iter(each).join(", "))
    }
}

impl Difference {
    fn new(place: impl Into<String>, client: impl Into<String>, server: impl Into<String>) -> Self {
        Self {
            place: place.into(),
            client: client.into(),
            server: server.into(),
        }
    }
}
