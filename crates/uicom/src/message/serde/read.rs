//! Serde's `Deserializer`, over a private copy of the value's bytes.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, Visitor};

use super::{Failure, tag};
use crate::Error;
use crate::message::Decoder;

const MALFORMED: Failure = Failure(Error::Malformed);
const MISMATCH: Failure = Failure(Error::TypeMismatch);

pub(super) struct Reader<'d, 'a> {
    /// Those that are left.
    pub(super) bytes: &'a [u8],
    /// It keeps count of the heap and the nesting.
    pub(super) input: &'d mut Decoder<'a>,
}

/// The inside of a sequence or a map.
struct Items<'r, 'd, 'a> {
    reader: &'r mut Reader<'d, 'a>,
    /// Whether they may be going to the heap, as a struct's or a tuple's do not.
    is_collection: bool,
}

impl<'a> Reader<'_, 'a> {
    fn take(&mut self, len: u128) -> Result<&'a [u8], Failure> {
        let len = usize::try_from(len).or(Err(MALFORMED))?;
        self.bytes.split_off(..len).ok_or(MALFORMED)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Failure> {
        self.take(N as u128)?.try_into().or(Err(MALFORMED))
    }

    fn peek(&self) -> Result<u8, Failure> {
        self.bytes.first().copied().ok_or(MALFORMED)
    }

    /// The number that belongs to a tag that has just been read.
    fn number(&mut self, tag: u8) -> Result<u128, Failure> {
        match tag & tag::NUMBER_BITS {
            number @ ..=tag::MAX_INLINE => Ok(number.into()),
            bits => {
                let bytes = self.take((bits - tag::MAX_INLINE).into())?.iter();
                Ok(bytes.rfold(0, |number, &byte| number << 8 | u128::from(byte)))
            }
        }
    }

    fn counted(&mut self, tag: u8) -> Result<&'a [u8], Failure> {
        let len = self.number(tag)?;
        self.take(len)
    }

    fn text(&mut self, tag: u8) -> Result<&'a str, Failure> {
        str::from_utf8(self.counted(tag)?).or(Err(MALFORMED))
    }

    fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        (self.input.usage.descend(size_of::<T>())).ok_or(Error::OutOfResources)?;
        let result = read(self);
        self.input.usage.ascend(size_of::<T>());
        result
    }

    /// Has `read` take all the items of a sequence or a map whose tag has been read.
    fn items<T>(
        &mut self,
        is_collection: bool,
        read: impl FnOnce(Items<'_, '_, 'a>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let value = self.nested(|reader| {
            read(Items {
                reader,
                is_collection,
            })
        })?;
        match self.array()? {
            [tag::END] => Ok(value),
            _ => Err(MISMATCH),
        }
    }

    fn any<V: Visitor<'a>>(
        &mut self,
        visitor: V,
        is_collection: bool,
    ) -> Result<V::Value, Failure> {
        let [tag] = self.array()?;
        match (tag, tag & !tag::NUMBER_BITS) {
            (_, tag::UNSIGNED) => match self.number(tag)? {
                number if number <= u64::MAX.into() => visitor.visit_u64(number as u64),
                number => visitor.visit_u128(number),
            },
            (_, tag::NEGATIVE) => match !i128::try_from(self.number(tag)?).or(Err(MALFORMED))? {
                number if number >= i64::MIN.into() => visitor.visit_i64(number as i64),
                number => visitor.visit_i128(number),
            },
            (_, tag::BYTES) => visitor.visit_borrowed_bytes(self.counted(tag)?),
            (_, tag::TEXT) => visitor.visit_borrowed_str(self.text(tag)?),
            (tag::UNIT, _) => visitor.visit_unit(),
            (tag::FALSE | tag::TRUE, _) => visitor.visit_bool(tag == tag::TRUE),
            (tag::F32, _) => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            (tag::F64, _) => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            (tag::NONE, _) => visitor.visit_none(),
            (tag::SOME, _) => self.nested(|reader| visitor.visit_some(reader)),
            (tag::SEQUENCE, _) => self.items(is_collection, |items| visitor.visit_seq(items)),
            (tag::MAP, _) => self.items(is_collection, |items| visitor.visit_map(items)),
            _ => Err(MALFORMED),
        }
    }
}

impl<'a> de::Deserializer<'a> for &mut Reader<'_, 'a> {
    type Error = Failure;

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        option unit unit_struct seq map identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.any(visitor, true)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.nested(|reader| visitor.visit_newtype_struct(reader))
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Failure> {
        self.any(visitor, false)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.any(visitor, false)
    }

    /// Serde would also take a sequence for a struct, and match its fields by position.
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.array()? {
            [tag::MAP] => self.items(false, |items| visitor.visit_map(items)),
            _ => Err(MISMATCH),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.array()? {
            [tag::MAP] => self.items(false, |map| {
                visitor.visit_enum(MapAccessDeserializer::new(map))
            }),
            [tag] if tag & !tag::NUMBER_BITS == tag::TEXT => {
                visitor.visit_enum(BorrowedStrDeserializer::new(self.text(tag)?))
            }
            _ => Err(MISMATCH),
        }
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, '_, 'a> {
    type Error = Failure;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Failure> {
        match self.reader.peek()? {
            tag::END => Ok(None),
            _ => de::MapAccess::next_value_seed(self, seed).map(Some),
        }
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, '_, 'a> {
    type Error = Failure;

    fn next_key_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Failure> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<T::Value, Failure> {
        if self.is_collection {
            self.reader.input.allocate(1, size_of::<T::Value>())?;
        }
        seed.deserialize(&mut *self.reader)
    }
}
