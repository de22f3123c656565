//! [`Message`] for the types of `core`.

use core::mem::{MaybeUninit, offset_of};
use core::num::NonZero;
use core::time::Duration;

use super::in_place::{Decoded, Fields, variant};
use super::{Decoder, Encoder, Message, Part, Shape};
use crate::Error;

/// The parts of a generic type that holds values of `T`.
pub(super) const fn holding<'a, T: Message<'a>>() -> &'static [Part] {
    <(T,)>::SHAPE.parts()
}

/// Numbers of up to 8 bytes, each with the unsigned type of its size.
macro_rules! numbers {
    ($($number:ident as $bits:ident),*) => {$(
        impl<'a> Message<'a> for $number {
            const SHAPE: Shape = Shape::named(stringify!($number))
                .bytes(size_of::<Self>())
                .called(stringify!($number));

            #[inline]
            fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
                output.put($bits::from_ne_bytes(self.to_ne_bytes()).into(), size_of::<Self>())
            }

            #[inline]
            fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
                let bits = input.take(size_of::<Self>())? as $bits;
                Ok(Self::from_ne_bytes(bits.to_ne_bytes()))
            }

            #[inline(always)]
            fn decode_array<const N: usize>(input: &mut Decoder<'a>) -> Result<[Self; N], Error> {
                let mut items = [Self::default(); N];
                for item in &mut items {
                    *item = Self::decode(input)?;
                }
                Ok(items)
            }
        }
    )*};
}

numbers!(u16 as u16, u32 as u32, u64 as u64, f32 as u32, f64 as u64);
numbers!(i8 as u8, i16 as u16, i32 as u32, i64 as u64);

impl<'a> Message<'a> for u8 {
    const SHAPE: Shape = Shape::named("u8").bytes(1).called("u8");

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        output.put((*self).into(), 1)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        Ok(input.take(1)? as Self)
    }

    #[inline]
    fn encode_slice(items: &[Self], output: &mut Encoder<'_>) -> Result<(), Error> {
        output.write_bytes(items)
    }

    #[inline]
    fn decode_vec<const N: usize, L: heapless::LenType>(
        input: &mut Decoder<'a>,
        items: &mut heapless::Vec<Self, N, L>,
        len: usize,
    ) -> Result<(), Error> {
        items.resize(len, 0).or(Err(Error::Malformed))?;
        input.read_bytes(items)
    }

    #[inline(always)]
    fn decode_large_array<'r, const N: usize>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<[Self; N]>,
    ) -> Result<Decoded<'r, [Self; N]>, Error> {
        let mut items = Decoded::new(room, || Ok([0; N]))?;
        input.read_array(&mut *items)?;
        Ok(items)
    }

    #[inline(always)]
    fn decode_array<const N: usize>(input: &mut Decoder<'a>) -> Result<[Self; N], Error> {
        let mut items = [0; N];
        input.read_array(&mut items)?;
        Ok(items)
    }

    #[inline(always)]
    fn encode_array<const N: usize>(
        items: &[Self; N],
        output: &mut Encoder<'_>,
    ) -> Result<(), Error> {
        output.write_array(items)
    }
}

/// Types that travel as another, some of whose values they may lack.
macro_rules! converted {
    ($($type:ty as $wire:ty, $name:literal, $to:expr, $from:expr;)*) => {$(
        impl<'a> Message<'a> for $type {
            const SHAPE: Shape = Shape::named($name).then(<$wire>::SHAPE).called(stringify!($type));

            #[inline]
            fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
                let to: fn(Self) -> $wire = $to;
                to(*self).encode(output)
            }

            #[inline]
            fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
                let from: fn($wire) -> Option<Self> = $from;
                from(Message::decode(input)?).ok_or(Error::Malformed)
            }
        }
    )*};
}

converted! {
    bool as u8, "bool", u8::from, |byte| (byte < 2).then_some(byte == 1);
    char as u32, "char", u32::from, char::from_u32;
    usize as u64, "usize", |number| number as u64, |number| number.try_into().ok();
    isize as i64, "isize", |number| number as i64, |number| number.try_into().ok();
    u128 as [u8; 16], "u128", u128::to_le_bytes, |bytes| Some(u128::from_le_bytes(bytes));
    i128 as [u8; 16], "i128", i128::to_le_bytes, |bytes| Some(i128::from_le_bytes(bytes));
    NonZero<u8> as u8, "NonZero", NonZero::get, NonZero::new;
    NonZero<u16> as u16, "NonZero", NonZero::get, NonZero::new;
    NonZero<u32> as u32, "NonZero", NonZero::get, NonZero::new;
    NonZero<u64> as u64, "NonZero", NonZero::get, NonZero::new;
    NonZero<usize> as usize, "NonZero", NonZero::get, NonZero::new;
    Duration as (u64, u32), "Duration",
        |duration| (duration.as_secs(), duration.subsec_nanos()),
        |(seconds, nanos)| (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos));
}

/// A tuple of these types, and of each shorter list. Those in brackets have been done.
macro_rules! tuples {
    (@one $($type:ident $value:ident $index:tt)*) => {
        impl<'a, $($type: Message<'a>),*> Message<'a> for ($($type,)*) {
            const SHAPE: Shape = Shape::named("tuple")
                $(.then($type::SHAPE))*
                .generic("tuple", &[$(Part::new("", $type::SHAPE)),*], None);

            #[inline]
            fn encode(&self, _output: &mut Encoder<'_>) -> Result<(), Error> {
                let ($($value,)*) = self;
                $($value.encode(_output)?;)*
                Ok(())
            }

            #[inline]
            fn decode(_input: &mut Decoder<'a>) -> Result<Self, Error> {
                Ok(($($type::decode(_input)?,)*))
            }

            #[inline]
            fn decode_large<'r>(
                _input: &mut Decoder<'a>,
                room: &'r mut MaybeUninit<Self>,
            ) -> Result<Decoded<'r, Self>, Error> {
                let fields = Fields::new(room);
                // SAFETY: these are all the fields, each at its own offset.
                unsafe {
                    $(let $value = fields.decode(offset_of!(Self, $index), _input, $type::decode_to)?;)*
                    Ok(fields.unite(($($value,)*)))
                }
            }
        }
    };
    ([$($done:tt)*]) => { tuples!(@one $($done)*); };
    ([$($done:tt)*] $type:ident $value:ident $index:tt $($rest:tt)*) => {
        tuples!(@one $($done)*);
        tuples!([$($done)* $type $value $index] $($rest)*);
    };
}

tuples!([] A a 0 B b 1 C c 2 D d 3 E e 4 F f 5 G g 6 H h 7 I i 8 J j 9 K k 10 L l 11);

impl<'a, T: Message<'a>, const N: usize> Message<'a> for [T; N] {
    const SHAPE: Shape =
        Shape::named("array")
            .then(T::SHAPE.repeated(N))
            .generic("array", holding::<T>(), Some(N));

    #[inline(always)]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        T::encode_array(self, output)
    }

    #[inline(always)]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        T::decode_array(input)
    }

    #[inline(always)]
    fn decode_large<'r>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<Self>,
    ) -> Result<Decoded<'r, Self>, Error> {
        T::decode_large_array(input, room)
    }
}

impl<'a, T: Message<'a>> Message<'a> for Option<T> {
    const SHAPE: Shape =
        Shape::named("Option")
            .bytes(1)
            .then(T::SHAPE)
            .generic("Option", holding::<T>(), None);

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.is_some().encode(output)?;
        self.as_ref().map_or(Ok(()), |value| value.encode(output))
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        bool::decode(input)?.then(|| T::decode(input)).transpose()
    }

    #[inline]
    fn decode_large<'r>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<Self>,
    ) -> Result<Decoded<'r, Self>, Error> {
        match bool::decode(input)? {
            false => Decoded::new(room, || Ok(None)),
            true => variant(input, room, Some),
        }
    }
}

impl<'a, T: Message<'a>, E: Message<'a>> Message<'a> for Result<T, E> {
    const SHAPE: Shape = Shape::named("Result")
        .bytes(1)
        .then(T::SHAPE.or(E::SHAPE))
        .generic("Result", <(T, E)>::SHAPE.parts(), None);

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.is_err().encode(output)?;
        match self {
            Ok(value) => value.encode(output),
            Err(error) => error.encode(output),
        }
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        Ok(match bool::decode(input)? {
            false => Ok(T::decode(input)?),
            true => Err(E::decode(input)?),
        })
    }

    #[inline]
    fn decode_large<'r>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<Self>,
    ) -> Result<Decoded<'r, Self>, Error> {
        match bool::decode(input)? {
            false => variant(input, room, Ok),
            true => variant(input, room, Err),
        }
    }
}

impl<'a: 'b, 'b> Message<'a> for &'b [u8] {
    const SHAPE: Shape = Shape::named("bytes").unbounded().called("[u8]");

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        let len = u32::try_from(self.len()).or(Err(Error::TooLarge))?;
        len.encode(output)?;
        output.write_bytes(self)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let len = u32::decode(input)?;
        input.borrow_bytes(len as usize)
    }
}

impl<'a: 'b, 'b> Message<'a> for &'b str {
    const SHAPE: Shape = Shape::named("str").unbounded().called("str");

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.as_bytes().encode(output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        str::from_utf8(<&[u8]>::decode(input)?).or(Err(Error::Malformed))
    }
}
