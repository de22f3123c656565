//! Reading the fields and variants that were added to an extensible type.
//!
//! Each travels as its [key](super::Part::key), its length and its value. So a reader can skip one
//! that it lacks, and never takes one for another, even if two versions have grown apart.

use super::Decoder;
use crate::Error;

/// The start of an added field or variant, as the peer wrote it.
#[derive(Clone, Copy, Debug)]
pub struct Added {
    key: u64,
    len: usize,
}

impl Added {
    /// Reads it.
    #[inline(always)]
    pub fn next(input: &mut Decoder<'_>) -> Result<Self, Error> {
        let (key, len) = (input.take(8)?, input.take(4)? as usize);
        Ok(Self { key, len })
    }

    /// Whether it has the name of the part with this key.
    #[inline(always)]
    pub fn is_named(self, key: u64) -> bool {
        self.key >> 32 == key >> 32
    }

    /// Has `decode` read the value, if it has the type of the part with this key.
    #[inline(always)]
    pub fn read<'a, T>(
        self,
        key: u64,
        input: &mut Decoder<'a>,
        decode: impl FnOnce(&mut Decoder<'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.key != key {
            return Err(Error::TypeMismatch);
        }
        let start = input.position();
        let value = decode(input)?;
        match input.position() - start == self.len {
            true => Ok(value),
            false => Err(Error::Malformed),
        }
    }

    /// Passes over the value.
    #[inline(always)]
    pub fn skip(self, input: &mut Decoder<'_>) -> Result<(), Error> {
        input.advance(self.len).map(drop)
    }
}
