//! Reading what a program's ELF file records of its interfaces. `uicom`'s `record` has the format.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};
use uicom::internal::Form;
use uicom::internal::record::format::{CHUNK, CHUNK_HEADER, SECTION, Usage, VERSION};

/// Deeper than `uicom` writes, and shallow enough for the stack.
const MAX_LEVELS: u32 = 64;

/// The methods of one trait that a program calls, or serves; or one type of message.
#[derive(Clone, Debug)]
pub(super) struct Interface {
    pub(super) usage: Usage,
    pub(super) module: String,
    /// The trait's name; empty for a type of message.
    pub(super) name: String,
    /// For a type of message, one with no name, whose result is that type.
    pub(super) methods: Vec<Method>,
}

impl Interface {
    /// The key and the path of each method whose result the program may wait for.
    pub(super) fn awaited_calls(&self) -> impl Iterator<Item = (u64, String)> {
        let methods = self.methods.iter().filter(|_| self.usage == Usage::Calls);
        let awaited = methods.filter(|method| method.style == "result");
        awaited.map(|method| (method.key, format!("{}::{}", self.name, method.name)))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Method {
    pub(super) name: String,
    pub(super) style: String,
    pub(super) key: u64,
    /// The `max_message` that it needs; 0 if there is no bound.
    pub(super) size: u64,
    /// The arguments, and then the result.
    pub(super) parts: Vec<Part>,
}

/// An argument, a field, a variant, or what a generic type holds.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) is_added: bool,
    pub(super) hash: u32,
    pub(super) form: Form,
    pub(super) type_name: String,
    pub(super) capacity: Option<u32>,
    pub(super) parts: Vec<Part>,
}

/// Gives `None` if the records are damaged. A program that has none, such as one in C, has no
/// interface that is known, and what is no ELF file is left for the loader to refuse.
pub(super) fn read(program: &[u8]) -> Option<Vec<Interface>> {
    let Ok(elf) = object::File::parse(program) else {
        return Some(Vec::new());
    };
    let mut interfaces = Vec::new();
    for section in elf.sections().filter(|one| one.name() == Ok(SECTION)) {
        read_section(section.data().ok()?, &mut interfaces)?;
    }
    Some(interfaces)
}

pub(super) fn read_section(section: &[u8], interfaces: &mut Vec<Interface>) -> Option<()> {
    let (chunks, []) = section.as_chunks::<CHUNK>() else {
        return None;
    };
    // Each crate that uses a method has its own copy of the record.
    let mut records = BTreeMap::<_, BTreeMap<_, _>>::new();
    for chunk in chunks {
        if let ([hash @ .., VERSION, index], part) = chunk.split_first_chunk::<CHUNK_HEADER>()? {
            records.entry(hash).or_default().insert(index, part);
        }
    }
    for parts in records.into_values() {
        let bytes = Vec::from_iter(parts.into_values()).concat();
        let mut new = Bytes(&bytes).interface()?;
        let is_same = |known: &&mut Interface| {
            !new.name.is_empty()
                && (known.usage, &known.module, &known.name) == (new.usage, &new.module, &new.name)
        };
        match interfaces.iter_mut().find(is_same) {
            Some(known) => {
                known.methods.append(&mut new.methods);
                known.methods.sort_by(|a, b| a.name.cmp(&b.name));
            }
            None => interfaces.push(new),
        }
    }
    Some(())
}

struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn interface(&mut self) -> Option<Interface> {
        use Usage::{Calls, Publishes, Receives, Sends, Serves, Subscribes};
        let [number] = self.take()?;
        let usages = [Calls, Serves, Subscribes, Publishes, Sends, Receives];
        Some(Interface {
            usage: usages.into_iter().find(|&usage| usage as u8 == number)?,
            module: self.text()?,
            name: self.text()?,
            methods: vec![Method {
                name: self.text()?,
                style: self.text()?,
                key: u64::from_le_bytes(self.take()?),
                size: u64::from_le_bytes(self.take()?),
                parts: self.parts(MAX_LEVELS)?,
            }],
        })
    }

    fn parts(&mut self, levels: u32) -> Option<Vec<Part>> {
        let (count, levels) = (u32::from_le_bytes(self.take()?), levels.checked_sub(1)?);
        (0..count).map(|_| self.part(levels)).collect()
    }

    fn part(&mut self, levels: u32) -> Option<Part> {
        let forms = [Form::Opaque, Form::Struct, Form::Enum, Form::Generic];
        let form = |[number]: [u8; 1]| forms.into_iter().find(|&form| form as u8 == number);
        Some(Part {
            name: self.text()?,
            is_added: self.take()? != [0],
            hash: u32::from_le_bytes(self.take()?),
            form: form(self.take()?)?,
            type_name: self.text()?,
            capacity: u32::from_le_bytes(self.take()?).checked_sub(1),
            parts: self.parts(levels)?,
        })
    }

    fn text(&mut self) -> Option<String> {
        let [len] = self.take()?;
        let text = self.0.split_off(..usize::from(len))?;
        Some(str::from_utf8(text).ok()?.into())
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
