//! The bytes of a record.
//!
//! The assembler takes constants as numbers only, so a record is cut into chunks of [`CHUNK`] bytes:
//! a hash of the record (8 bytes), [`VERSION`], the chunk's index, and the next part of this:
//!
//! | | Is |
//! |---|---|
//! | record | its [`Usage`] (1), then as texts the trait's module, the trait, the method and its style, then the key (8), the size (8), and parts: the arguments, and last the result or the message |
//! | parts | a count (4), then for each a text for its name, whether it is added (1), and a shape |
//! | shape | the hash's low half (4), its [`Form`] (1), a text for its name, the capacity plus one or zero (4), and parts |
//! | text | a length (1), and UTF-8 |

use crate::message::{Form, Part};

/// The name of the section.
pub const SECTION: &str = ".uicom.interfaces";
/// Changes with the format.
pub const VERSION: u8 = 1;
/// The size of a chunk.
pub const CHUNK: usize = 256;
/// The bytes before a chunk's part of its record.
pub const CHUNK_HEADER: usize = 10;

/// A record that would be longer leaves out the inner levels of its types.
const MAX_LEN: usize = 32 * (CHUNK - CHUNK_HEADER);

/// What a program does with a method or a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It calls the method.
    Calls,
    /// It serves the method.
    Serves,
    /// It subscribes to a topic of the type.
    Subscribes,
    /// It publishes such a topic.
    Publishes,
    /// It sends the type over a channel.
    Sends,
    /// It receives the type from one.
    Receives,
}

/// A method, as the macro describes it.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its name in the trait.
    pub name: &'static str,
    /// Whether it has a result or events, or is one-way.
    pub style: &'static str,
    /// What names it, and its types, in a call.
    pub key: u64,
    /// The `max_message` that it needs; 0 if there is no bound.
    pub size: usize,
    /// Its arguments, and then its result.
    pub parts: &'static [Part],
}

pub(super) struct Record {
    bytes: [u8; MAX_LEN],
    /// Past [`MAX_LEN`] if it did not fit.
    len: usize,
    hash: u64,
}

impl Record {
    pub(super) const fn new(
        usage: u8,
        [module, interface]: [&str; 2],
        signature: Signature,
    ) -> Self {
        let mut levels = 32;
        loop {
            let mut record = Self {
                bytes: [0; MAX_LEN],
                len: 0,
                hash: 0xcbf2_9ce4_8422_2325,
            };
            record.number(usage as u64, 1);
            record.text(module);
            record.text(interface);
            record.text(signature.name);
            record.text(signature.style);
            record.number(signature.key, 8);
            record.number(signature.size as u64, 8);
            record.parts(signature.parts, levels);
            if record.len <= MAX_LEN {
                return record;
            }
            levels /= 2;
        }
    }

    const fn parts(&mut self, parts: &[Part], levels: u32) {
        let (count, mut index) = (if levels == 0 { 0 } else { parts.len() }, 0);
        self.number(count as u64, 4);
        while index < count && self.len <= MAX_LEN {
            let Part {
                name,
                shape,
                is_added,
            } = parts[index];
            let capacity = match shape.count() {
                Some(count) => count.saturating_add(1),
                None => 0,
            };
            self.text(name);
            self.number(is_added as u64, 1);
            self.number(shape.hash(), 4);
            let is_cut = levels == 1 && !shape.parts().is_empty();
            self.number(if is_cut { Form::Opaque } else { shape.form() } as u64, 1);
            self.text(if is_cut { ".." } else { shape.name() });
            self.number(capacity as u64, 4);
            self.parts(shape.parts(), levels - 1);
            index += 1;
        }
    }

    const fn text(&mut self, text: &str) {
        let (len, mut index) = (text.floor_char_boundary(u8::MAX as usize), 0);
        self.number(len as u64, 1);
        while index < len {
            self.byte(text.as_bytes()[index]);
            index += 1;
        }
    }

    const fn number(&mut self, mut number: u64, mut len: usize) {
        while len > 0 {
            self.byte(number as u8);
            (number, len) = (number >> 8, len - 1);
        }
    }

    const fn byte(&mut self, byte: u8) {
        if self.len < MAX_LEN {
            self.bytes[self.len] = byte;
        }
        self.len += 1;
        // FNV-1a.
        self.hash = (self.hash ^ byte as u64).wrapping_mul(0x100_0000_01b3);
    }

    pub(super) const fn has_chunk(&self, index: usize) -> bool {
        index * (CHUNK - CHUNK_HEADER) < self.len
    }

    /// The sixteen bytes at this position of the chunk with this index.
    pub(super) const fn sixteen(&self, index: usize, position: usize) -> u128 {
        let (mut bytes, mut at) = ([0; 16], 0);
        while at < 16 {
            bytes[at] = match 16 * position + at {
                offset @ ..8 => self.hash.to_le_bytes()[offset],
                8 => VERSION,
                9 => index as u8,
                offset => self.bytes[index * (CHUNK - CHUNK_HEADER) + offset - CHUNK_HEADER],
            };
            at += 1;
        }
        u128::from_le_bytes(bytes)
    }
}
