//! [`Message`] for borrowed text and slices.

use super::primitives::holding;
use super::{Decoder, Encoder, Message, Shape};
use crate::Error;

/// The bytes that hold a length for which the type sets no limit.
pub(super) const COUNT_SIZE: usize = 4;

/// An integer or a float of up to 64 bits. A slice of them is a [`Message`].
#[diagnostic::on_unimplemented(
    message = "a slice of `{Self}` cannot be sent in a message",
    note = "only slices of numbers can; use a `heapless::Vec`, or a `Vec` with uicom's `alloc` feature"
)]
pub trait Number: for<'a> Message<'a> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl sealed::Sealed for $number {}
        impl Number for $number {}
    )*};
}

numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
#[cfg(target_pointer_width = "64")]
numbers!(usize isize);

/// The shape of any number of `T`s, whether they are borrowed or owned.
pub(super) const fn sequence<'a, T: Message<'a>>() -> Shape {
    match T::SHAPE.hash() == u8::SHAPE.hash() {
        true => Shape::named("bytes").unbounded().called("[u8]"),
        false => (Shape::named("sequence").then(T::SHAPE).unbounded()).generic(
            "Vec",
            holding::<T>(),
            None,
        ),
    }
}

impl<'a: 'b, 'b, T: Number + 'static> Message<'a> for &'b [T] {
    const SHAPE: Shape = sequence::<T>();

    #[inline(always)]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        output.write_counted::<T>(COUNT_SIZE, self)
    }

    #[inline(always)]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let count = input.take(COUNT_SIZE)? as usize;
        input.borrow_plain(count, const { <T as Message>::PLAIN.unwrap() })
    }
}

impl<'a: 'b, 'b> Message<'a> for &'b str {
    const SHAPE: Shape = Shape::named("str").unbounded().called("str");

    #[inline(always)]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.as_bytes().encode(output)
    }

    #[inline(always)]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let len = input.take(COUNT_SIZE)? as usize;
        input.borrow_text(len)
    }
}
