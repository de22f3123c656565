//! [`Message`] for the ranges of `core::ops`.

use core::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use super::primitives::{converted, holding};
use super::{Decoder, Encoder, Message, Shape};
use crate::Error;

/// The shape of a range that has so many ends.
const fn shape<'a, T: Message<'a>>(name: &'static str, ends: usize) -> Shape {
    let shape = Shape::named(name).then(T::SHAPE.repeated(ends));
    shape.generic(name, holding::<T>(), None)
}

macro_rules! ranges {
    ($($range:ident { $($end:ident),* })*) => {$(
        impl<'a, T: Message<'a>> Message<'a> for $range<T> {
            const SHAPE: Shape = shape::<T>(stringify!($range), [$(stringify!($end)),*].len());

            #[inline]
            fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
                $(self.$end.encode(output)?;)*
                Ok(())
            }

            #[inline]
            fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
                Ok(Self { $($end: T::decode(input)?),* })
            }
        }
    )*};
}

ranges! {
    Range { start, end }
    RangeFrom { start }
    RangeTo { end }
    RangeToInclusive { end }
}

converted! {
    RangeFull as (), "RangeFull", drop, |()| Some(..);
}

impl<'a, T: Message<'a>> Message<'a> for RangeInclusive<T> {
    const SHAPE: Shape = shape::<T>("RangeInclusive", 2);

    /// One that has been iterated to its end is refused: it would arrive with its last item again.
    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        let Bound::Included(end) = self.end_bound() else {
            return Err(Error::Malformed);
        };
        self.start().encode(output)?;
        end.encode(output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        Ok(T::decode(input)?..=T::decode(input)?)
    }
}

impl<'a, T: Message<'a>> Message<'a> for Bound<T> {
    const SHAPE: Shape =
        (Shape::named("Bound").bytes(1).then(T::SHAPE)).generic("Bound", holding::<T>(), None);

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        let (tag, value) = match self {
            Self::Included(value) => (0, value),
            Self::Excluded(value) => (1, value),
            Self::Unbounded => return 2u8.encode(output),
        };
        u8::encode(&tag, output)?;
        value.encode(output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        match u8::decode(input)? {
            0 => T::decode(input).map(Self::Included),
            1 => T::decode(input).map(Self::Excluded),
            2 => Ok(Self::Unbounded),
            _ => Err(Error::Malformed),
        }
    }
}
