//! Serde's `Serializer`.

use core::fmt::{self, Write};

use serde::ser::{self, Serialize};

use super::{Failure, tag};
use crate::Error;
use crate::message::Encoder;

type Written = Result<(), Failure>;

pub(super) struct Writer<'e, 'a>(pub(super) &'e mut Encoder<'a>);

/// The inside of a sequence or a map, and how many are to be ended with it.
pub(super) struct Items<'e, 'a>(Writer<'e, 'a>, usize);

impl<'e, 'a> Writer<'e, 'a> {
    fn tag(&mut self, tag: u8) -> Written {
        Ok(self.0.put(tag.into(), 1)?)
    }

    fn tagged(&mut self, tag: u8, bytes: &[u8]) -> Written {
        self.tag(tag)?;
        Ok(self.0.write_bytes(bytes)?)
    }

    fn number(&mut self, tag: u8, number: u128) -> Written {
        if number <= tag::MAX_INLINE.into() {
            return self.tag(tag | number as u8);
        }
        let size = number.ilog2() as u8 / 8 + 1;
        let bytes = &number.to_le_bytes()[..size.into()];
        self.tagged(tag | (tag::MAX_INLINE + size), bytes)
    }

    fn counted(&mut self, tag: u8, bytes: &[u8]) -> Written {
        self.number(tag, bytes.len() as u128)?;
        Ok(self.0.write_bytes(bytes)?)
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Written {
        value.serialize(Writer(self.0))
    }

    fn descend(&mut self) -> Written {
        Ok(self.0.usage.descend(0).ok_or(Error::TooLarge)?)
    }

    fn nested(&mut self, value: &(impl Serialize + ?Sized)) -> Written {
        self.descend()?;
        self.value(value)?;
        self.0.usage.ascend(0);
        Ok(())
    }

    fn open(self, tag: u8) -> Result<Items<'e, 'a>, Failure> {
        Items(self, 0).open(tag)
    }

    fn open_variant(self, name: &str) -> Result<Items<'e, 'a>, Failure> {
        let mut map = self.open(tag::MAP)?;
        map.0.value(name)?;
        Ok(map)
    }
}

impl Items<'_, '_> {
    fn open(mut self, tag: u8) -> Result<Self, Failure> {
        self.0.descend()?;
        self.0.tag(tag)?;
        Ok(Self(self.0, self.1 + 1))
    }

    fn close(mut self) -> Written {
        (0..self.1).try_for_each(|_| {
            self.0.0.usage.ascend(0);
            self.0.tag(tag::END)
        })
    }
}

macro_rules! widened {
    ($wide:ident: $($method:ident $type:ty),*) => {$(
        fn $method(self, number: $type) -> Written {
            self.$wide(number.into())
        }
    )*};
}

impl<'e, 'a> ser::Serializer for Writer<'e, 'a> {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = Items<'e, 'a>;
    type SerializeTuple = Items<'e, 'a>;
    type SerializeTupleStruct = Items<'e, 'a>;
    type SerializeTupleVariant = Items<'e, 'a>;
    type SerializeMap = Items<'e, 'a>;
    type SerializeStruct = Items<'e, 'a>;
    type SerializeStructVariant = Items<'e, 'a>;

    widened!(serialize_u128: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    widened!(serialize_i128: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);

    fn serialize_u128(mut self, number: u128) -> Written {
        self.number(tag::UNSIGNED, number)
    }

    fn serialize_i128(mut self, number: i128) -> Written {
        match u128::try_from(number) {
            Ok(number) => self.number(tag::UNSIGNED, number),
            Err(_) => self.number(tag::NEGATIVE, !number as u128),
        }
    }

    fn serialize_f32(mut self, number: f32) -> Written {
        self.tagged(tag::F32, &number.to_le_bytes())
    }

    fn serialize_f64(mut self, number: f64) -> Written {
        self.tagged(tag::F64, &number.to_le_bytes())
    }

    fn serialize_bool(mut self, flag: bool) -> Written {
        self.tag(if flag { tag::TRUE } else { tag::FALSE })
    }

    fn serialize_char(self, letter: char) -> Written {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(mut self, text: &str) -> Written {
        self.counted(tag::TEXT, text.as_bytes())
    }

    /// With no heap to format into, the text goes straight to the slot, and its length afterwards.
    fn collect_str<T: fmt::Display + ?Sized>(mut self, text: &T) -> Written {
        struct Text<'e, 'a>(&'e mut Encoder<'a>);

        impl Write for Text<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.write_bytes(text.as_bytes()).or(Err(fmt::Error))
            }
        }

        self.tag(tag::TEXT | (tag::MAX_INLINE + 4))?;
        let write = |output: &mut _| write!(Text(output), "{text}").or(Err(Error::TooLarge));
        Ok(self.0.write_framed(write)?)
    }

    fn serialize_bytes(mut self, bytes: &[u8]) -> Written {
        self.counted(tag::BYTES, bytes)
    }

    fn serialize_none(mut self) -> Written {
        self.tag(tag::NONE)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Written {
        self.tag(tag::SOME)?;
        self.nested(value)
    }

    fn serialize_unit(mut self) -> Written {
        self.tag(tag::UNIT)
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Written {
        self.serialize_str(name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(mut self, _: &str, value: &T) -> Written {
        self.nested(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Written {
        let mut map = self.open_variant(name)?;
        map.0.value(value)?;
        map.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'e, 'a>, Failure> {
        self.open(tag::SEQUENCE)
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'e, 'a>, Failure> {
        self.open(tag::SEQUENCE)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Items<'e, 'a>, Failure> {
        self.open(tag::SEQUENCE)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Items<'e, 'a>, Failure> {
        self.open_variant(name)?.open(tag::SEQUENCE)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'e, 'a>, Failure> {
        self.open(tag::MAP)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Items<'e, 'a>, Failure> {
        self.open(tag::MAP)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Items<'e, 'a>, Failure> {
        self.open_variant(name)?.open(tag::MAP)
    }
}

/// Each of these traits writes its arguments one after the other.
macro_rules! items {
    ($($trait:ident { $($method:ident($($name:ident)?)),* })*) => {$(
        impl ser::$trait for Items<'_, '_> {
            type Ok = ();
            type Error = Failure;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Written {
                $(self.0.value($name)?;)?
                self.0.value(value)
            })*

            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

items! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
