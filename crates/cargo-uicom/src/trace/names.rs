//! Reading the names that records point to, from a program's file.

use std::collections::HashMap;
use std::rc::Rc;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol};
use uicom::internal::trace::ANCHOR;

/// A longer name is cut to this many bytes.
const MAX_LEN: u64 = 200;

pub(super) struct Names<'a> {
    /// The bytes that are loaded, by their distance from the anchor.
    segments: Vec<(i64, &'a [u8])>,
    known: HashMap<u64, Rc<str>>,
}

impl<'a> Names<'a> {
    pub(super) fn of(program: &'a [u8], is_linux: bool) -> Self {
        let segments = || {
            let elf = ElfFile64::<Endianness>::parse(program).ok()?;
            let anchor = match is_linux {
                true => elf.symbol_by_name(ANCHOR)?.address(),
                false => 0,
            };
            let loaded = elf.segments().filter_map(|segment| {
                let distance = segment.address().wrapping_sub(anchor) as i64;
                Some((distance, segment.data().ok()?))
            });
            Some(loaded.collect())
        };
        Self::new(segments().unwrap_or_default())
    }

    pub(super) fn new(segments: Vec<(i64, &'a [u8])>) -> Self {
        let known = HashMap::new();
        Self { segments, known }
    }

    /// The name that `word` stands for, fit for a terminal; `?` if the program has no such bytes.
    pub(super) fn get(&mut self, word: u64) -> Rc<str> {
        let distance = i64::from(word as i32);
        let len = (word.wrapping_sub(distance as u64) >> 32).min(MAX_LEN) as usize;
        let read = || {
            let bytes = self.segments.iter().find_map(|&(start, bytes)| {
                let offset = usize::try_from(distance.checked_sub(start)?).ok()?;
                bytes.get(offset..)?.get(..len)
            });
            let text = String::from_utf8_lossy(bytes.unwrap_or(b"?"));
            text.replace(char::is_control, " ").into()
        };
        self.known.entry(word).or_insert_with(read).clone()
    }
}
