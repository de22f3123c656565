//! Types that travel exactly as they lie in memory, so that many can be moved in one copy.

use core::fmt;
use core::marker::PhantomData;

/// Proves that `T`'s encoding is its bytes in memory, that it has some and no padding, and that any
/// bytes are a value of it.
///
/// `Message` is a safe trait, so a mere flag in it could lie.
pub struct Plain<T>(PhantomData<fn(T) -> T>);

impl Plain<u8> {
    pub(super) const BYTE: Self = Self(PhantomData);
}

impl<T> Plain<T> {
    /// For a number, if it takes `wire_size` bytes in memory too.
    ///
    /// # Safety
    ///
    /// `T` must be an integer or a float.
    pub(super) const unsafe fn number(wire_size: usize) -> Option<Self> {
        Self::provided(size_of::<T>() == wire_size)
    }

    /// For a struct or a tuple, if its fields are plain and the compiler has kept them in order.
    /// Each is given as its offset, its size and whether it is plain.
    ///
    /// # Safety
    ///
    /// They must be all of `T`'s fields, in the order of the wire, and any values of them must make
    /// a `T`.
    pub const unsafe fn of_fields(mut fields: &[(usize, usize, bool)]) -> Option<Self> {
        let mut end = 0;
        while let [(offset, size, is_plain), rest @ ..] = fields {
            if !*is_plain || *offset != end {
                return None;
            }
            (end, fields) = (end + *size, rest);
        }
        Self::provided(end == size_of::<T>())
    }

    pub(super) const fn array<const N: usize>(item: Option<Self>) -> Option<Plain<[T; N]>> {
        Plain::provided(item.is_some())
    }

    const fn provided(holds: bool) -> Option<Self> {
        match holds && size_of::<T>() > 0 {
            true => Some(Self(PhantomData)),
            false => None,
        }
    }
}

impl<T> Clone for Plain<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Plain<T> {}

impl<T> fmt::Debug for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Plain")
    }
}
