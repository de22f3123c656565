//! How values cross a connection.
//!
//! Values are packed, little-endian, with no padding. They are written straight into the ring and
//! read straight out of it, each word once, so a peer that rewrites a message changes which value
//! is read and never makes an invalid one.
//!
//! | Type | Bytes |
//! |---|---|
//! | integers, floats | their own size; 8 for `usize` and `isize` |
//! | `bool`, `char`, `Duration` | 1, 4, 12 |
//! | tuples, arrays, structs | the fields, in order |
//! | `Option`, `Result`, enums | the variant's position in 1 byte (2 past 256 variants), then its fields |
//! | `&str`, `&[u8]` | the length in 4 bytes, then the bytes |
//! | [`Buffer`](crate::Buffer) | 16 |
//! | `heapless` collections | the length in the 1, 2 or 4 bytes that the capacity needs, then the items |

mod collections;
pub(crate) mod copy;
pub(crate) mod in_place;
mod primitives;
mod shape;
mod wire;

pub use shape::Shape;
#[doc(hidden)]
pub use shape::{Form, Part};
pub use wire::{Decoder, Encoder};

use core::mem::MaybeUninit;

use self::in_place::{Decoded, fill, is_large, reader};
use crate::Error;

/// A type that can be sent. Derive it for your own structs and enums.
///
/// `'a` is the lifetime of what a decoded value borrows. That is a private copy, never the shared
/// memory.
///
/// Write it by hand for a type that has fewer values than its fields do, since a peer can send any:
///
/// ```
/// use uicom::message::{Decoder, Encoder, Shape};
/// use uicom::{Error, Message};
///
/// struct Percent(u8);
///
/// impl<'a> Message<'a> for Percent {
///     const SHAPE: Shape = Shape::named("percent").then(u8::SHAPE);
///
///     fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
///         self.0.encode(output)
///     }
///
///     fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
///         match u8::decode(input)? {
///             number @ ..=100 => Ok(Self(number)),
///             _ => Err(Error::Malformed),
///         }
///     }
/// }
/// ```
///
/// An implementation that is wrong gives errors or wrong values, and never undefined behaviour.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent in a message",
    note = "add `#[derive(uicom::Message)]` to a type of your own",
    note = "for `String` or `Vec`, use `&str`, `&[u8]` or a `heapless` collection"
)]
pub trait Message<'a>: Sized {
    /// The structure of the encoding, and a bound on its size. Types with equal shapes must read
    /// each other's bytes as the same value. Build it from the shapes of the values that it writes.
    const SHAPE: Shape;

    /// Writes the value, or fails with [`Error::TooLarge`].
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error>;

    /// Reads a value from bytes that may be anything, or fails with [`Error::Malformed`].
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error>;

    // The rest is not API. It keeps large values from being copied, and moves numbers in bulk.

    /// Like `decode`, into `room`.
    #[doc(hidden)]
    #[inline(always)]
    fn decode_to<'r>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<Self>,
    ) -> Result<Decoded<'r, Self>, Error> {
        if const { is_large::<Self>() } {
            Self::decode_large(input, room)
        } else {
            Decoded::new(
                room,
                #[inline(always)]
                || Self::decode(input),
            )
        }
    }

    /// The same, for a large type. One that has parts decodes each in its place.
    #[doc(hidden)]
    #[inline]
    fn decode_large<'r>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<Self>,
    ) -> Result<Decoded<'r, Self>, Error> {
        Decoded::new(room, || Self::decode(input))
    }

    #[doc(hidden)]
    #[inline]
    fn encode_slice(items: &[Self], output: &mut Encoder<'_>) -> Result<(), Error> {
        items.iter().try_for_each(|item| item.encode(output))
    }

    /// Writes an array, which bytes can do faster than a slice.
    #[doc(hidden)]
    #[inline]
    fn encode_array<const N: usize>(
        items: &[Self; N],
        output: &mut Encoder<'_>,
    ) -> Result<(), Error> {
        Self::encode_slice(items, output)
    }

    /// Adds `len` items to an empty vector.
    #[doc(hidden)]
    #[inline]
    fn decode_vec<const N: usize, L: heapless::LenType>(
        input: &mut Decoder<'a>,
        items: &mut heapless::Vec<Self, N, L>,
        len: usize,
    ) -> Result<(), Error> {
        for _ in 0..len {
            let room = items.spare_capacity_mut().first_mut();
            fill(input, room.ok_or(Error::Malformed)?, reader())?;
            // SAFETY: the next item has just been written.
            unsafe { items.set_len(items.len() + 1) };
        }
        Ok(())
    }

    #[doc(hidden)]
    #[inline]
    fn decode_array<const N: usize>(input: &mut Decoder<'a>) -> Result<[Self; N], Error> {
        let mut items = heapless::Vec::<Self, N>::new();
        Self::decode_vec(input, &mut items, N)?;
        items.into_array().or(Err(Error::Malformed))
    }

    #[doc(hidden)]
    #[inline]
    fn decode_large_array<'r, const N: usize>(
        input: &mut Decoder<'a>,
        room: &'r mut MaybeUninit<[Self; N]>,
    ) -> Result<Decoded<'r, [Self; N]>, Error> {
        in_place::array(input, room)
    }
}

/// A [`Message`] that borrows nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent in a message that borrows nothing",
    note = "add `#[derive(uicom::Message)]` to a type of your own",
    note = "for strings and slices, use a `heapless` collection"
)]
pub trait OwnedMessage: for<'a> Message<'a> {}

impl<T: for<'a> Message<'a>> OwnedMessage for T {}
