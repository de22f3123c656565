//! [`Message`] for the types of `alloc`. Each travels as the borrowed type that it matches, if any.

extern crate alloc;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use super::in_place::fill_items;
use super::primitives::holding;
use super::slices::{COUNT_SIZE, sequence};
use super::{Decoder, Encoder, Message, Shape};
use crate::Error;

/// Up to this many times a message's size is reserved on its word alone. Any more must be earned by
/// items that have been decoded.
const TRUST_FACTOR: usize = 4;

/// What a collection takes from the heap, as a count of blocks and the size of each.
type Blocks = (usize, usize);

/// Has `encode` write a collection, if its receiver may allocate it and go down into it.
#[inline]
fn encode_nested(
    output: &mut Encoder<'_>,
    (count, size): Blocks,
    waiting: usize,
    encode: impl FnOnce(&mut Encoder<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    output.allocate(count, size)?;
    output.usage.descend(waiting).ok_or(Error::TooLarge)?;
    let result = encode(output);
    output.usage.ascend(waiting);
    result
}

#[inline]
fn decode_nested<'a, T>(
    input: &mut Decoder<'a>,
    waiting: usize,
    decode: impl FnOnce(&mut Decoder<'a>) -> Result<T, Error>,
) -> Result<T, Error> {
    input.usage.descend(waiting).ok_or(Error::OutOfResources)?;
    let result = decode(input);
    input.usage.ascend(waiting);
    result
}

/// Reads how many `T`s follow, if the rest of the message could hold so many.
#[inline]
fn decode_count<'a, T: Message<'a>>(input: &mut Decoder<'a>) -> Result<usize, Error> {
    let least_size = const {
        match (T::PLAIN, T::SHAPE.max_size()) {
            (Some(_), _) => size_of::<T>(),
            (None, Some(0)) => 0,
            (None, _) => 1,
        }
    };
    let count = input.take(COUNT_SIZE)? as usize;
    let unread = input.claimed_len().saturating_sub(input.position());
    match count.saturating_mul(least_size) <= unread {
        true => Ok(count),
        false => Err(Error::Malformed),
    }
}

/// Makes room for exactly `count` more items, and gives it.
#[inline]
fn reserve<'v, T>(
    input: &mut Decoder<'_>,
    items: &'v mut Vec<T>,
    count: usize,
) -> Result<&'v mut [MaybeUninit<T>], Error> {
    input.allocate(count, size_of::<T>())?;
    (items.try_reserve_exact(count)).or(Err(Error::OutOfResources))?;
    Ok(&mut items.spare_capacity_mut()[..count])
}

#[inline]
fn decode_items<'a, T: Message<'a>>(
    input: &mut Decoder<'a>,
    count: usize,
) -> Result<Vec<T>, Error> {
    decode_nested(input, 0, |input| {
        let mut items = Vec::<T>::new();
        while items.len() < count {
            let trusted = (TRUST_FACTOR * input.claimed_len()).saturating_sub(input.usage.heap);
            let more = match T::PLAIN {
                Some(_) => count,
                None => (trusted / size_of::<T>().max(1)).max(items.len()),
            };
            let more = more.clamp(1, count - items.len());
            let room = reserve(input, &mut items, more)?;
            fill_items(input, room)?;
            // SAFETY: so many more have been written.
            unsafe { items.set_len(items.len() + more) };
            // What an earlier message left in the slot must earn this one no more room.
            if input.position() > input.claimed_len() {
                return Err(Error::Malformed);
            }
        }
        Ok(items)
    })
}

#[inline]
fn encode_slice<'a, T: Message<'a>>(items: &[T], output: &mut Encoder<'_>) -> Result<(), Error> {
    encode_nested(output, (items.len(), size_of::<T>()), 0, |output| {
        output.write_counted(COUNT_SIZE, items)
    })
}

#[inline]
fn encode_text(text: &str, output: &mut Encoder<'_>) -> Result<(), Error> {
    output.allocate(text.len(), 1)?;
    text.encode(output)
}

impl<'a, T: Message<'a>> Message<'a> for Vec<T> {
    const SHAPE: Shape = sequence::<T>();

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_slice(self, output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let count = decode_count::<T>(input)?;
        decode_items(input, count)
    }
}

impl<'a, T: Message<'a>> Message<'a> for Box<[T]> {
    const SHAPE: Shape = sequence::<T>();

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_slice(self, output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        Vec::decode(input).map(Vec::into_boxed_slice)
    }
}

impl<'a> Message<'a> for String {
    const SHAPE: Shape = <&str>::SHAPE;

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_text(self, output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let (len, mut bytes) = (decode_count::<u8>(input)?, Vec::new());
        let room = reserve(input, &mut bytes, len)?;
        input.read_text(room)?;
        // SAFETY: so many have been written, and found to be UTF-8.
        unsafe {
            bytes.set_len(len);
            Ok(Self::from_utf8_unchecked(bytes))
        }
    }
}

impl<'a> Message<'a> for Box<str> {
    const SHAPE: Shape = <&str>::SHAPE;

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_text(self, output)
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        String::decode(input).map(String::into_boxed_str)
    }
}

impl<'a, T: Message<'a>> Message<'a> for Box<T> {
    const SHAPE: Shape = T::SHAPE.in_own_slot();

    #[inline]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_nested(output, (1, size_of::<T>()), 0, |output| {
            T::encode(self, output)
        })
    }

    /// By way of a vector, since `Box` has no stable way to fail for lack of memory.
    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let items = decode_items::<T>(input, 1)?.into_boxed_slice();
        // SAFETY: a slice of one item is laid out as the item is.
        Ok(unsafe { Self::from_raw(Box::into_raw(items).cast()) })
    }
}

/// The most that a B-tree of `len` entries takes. A node has room for 11 and, but for the root,
/// holds at least 5. The rest is its header, and its share of the edges of inner nodes.
fn nodes<Entry>(len: usize) -> Blocks {
    (len.div_ceil(5), 11 * size_of::<Entry>() + 48)
}

/// A B-tree has no way to fail for lack of memory, so this takes what one more entry might need, and
/// gives it back. That is a new node at each level and a new root, and as much again for the allocator's
/// own rounding.
fn check_room_to_insert<Entry>(len: usize) -> Result<(), Error> {
    let new_nodes = len.checked_ilog(6).map_or(1, |levels| levels as usize + 2);
    let inner_node = 11 * size_of::<Entry>() + align_of::<Entry>() + 14 * size_of::<usize>();
    let mut room = Vec::<u8>::new();
    let taken = room.try_reserve_exact((2 * new_nodes).saturating_mul(inner_node));
    // The compiler may otherwise leave out an allocation that nothing uses.
    core::hint::black_box(&mut room);
    taken.map_err(|_| Error::OutOfResources)
}

/// Decodes the entries of a B-tree. `insert` says whether the entry was new.
fn decode_entries<'a, T: Message<'a>>(
    input: &mut Decoder<'a>,
    mut insert: impl FnMut(T) -> bool,
) -> Result<(), Error> {
    let len = decode_count::<T>(input)?;
    let (count, size) = nodes::<T>(len);
    input.allocate(count, size)?;
    decode_nested(input, size_of::<T>(), |input| {
        for held in 0..len {
            let room = &mut MaybeUninit::uninit();
            let entry = T::decode_to(input, room)?;
            check_room_to_insert::<T>(held)?;
            if input.position() > input.claimed_len() || !insert(entry.take()) {
                return Err(Error::Malformed);
            }
        }
        Ok(())
    })
}

const fn tree<'a, T: Message<'a>>(name: &'static str) -> Shape {
    let shape = Shape::named(name).then(T::SHAPE).unbounded();
    shape.generic(name, holding::<T>(), None)
}

impl<'a, K: Message<'a> + Ord, V: Message<'a>> Message<'a> for BTreeMap<K, V> {
    const SHAPE: Shape = tree::<(K, V)>("BTreeMap");

    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        let blocks = nodes::<(K, V)>(self.len());
        encode_nested(output, blocks, size_of::<(K, V)>(), |output| {
            output.write_count(COUNT_SIZE, self.len())?;
            self.iter().try_for_each(|(key, value)| {
                key.encode(output)?;
                value.encode(output)
            })
        })
    }

    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let mut map = Self::new();
        decode_entries(input, |(key, value)| map.insert(key, value).is_none())?;
        Ok(map)
    }
}

impl<'a, T: Message<'a> + Ord> Message<'a> for BTreeSet<T> {
    const SHAPE: Shape = tree::<T>("BTreeSet");

    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        encode_nested(output, nodes::<T>(self.len()), size_of::<T>(), |output| {
            output.write_count(COUNT_SIZE, self.len())?;
            self.iter().try_for_each(|item| item.encode(output))
        })
    }

    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let mut set = Self::new();
        decode_entries(input, |item| set.insert(item))?;
        Ok(set)
    }
}
