//! Writing a message into its slot.

use core::fmt;

use super::Message;
use super::plain::Plain;
use crate::pool::{Route, Staged};
use crate::ring::Body;
use crate::{Error, copy};

/// Where [`Message::encode`] writes.
pub struct Encoder<'a> {
    body: Body<'a>,
    /// No more than the body's capacity.
    len: u32,
    route: Route<'a>,
    staged: Staged,
    #[cfg(any(feature = "alloc", feature = "serde"))]
    pub(super) usage: super::usage::Usage,
}

impl<'a> Encoder<'a> {
    /// Has `encode` fill `body`, and gives the length. The message must then be sent, since its
    /// buffers have been passed on.
    #[inline(always)]
    pub(crate) fn run(
        body: Body<'a>,
        route: Route<'a>,
        encode: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let (len, staged) = Self::draft(body, route, encode)?;
        staged.commit(route);
        Ok(len)
    }

    /// The same, for a message that may yet not be sent.
    #[inline(always)]
    pub(crate) fn draft(
        body: Body<'a>,
        route: Route<'a>,
        encode: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(usize, Staged), Error> {
        let mut output = Self {
            body,
            len: 0,
            route,
            staged: Staged::default(),
            #[cfg(any(feature = "alloc", feature = "serde"))]
            usage: Default::default(),
        };
        encode(&mut output)?;
        Ok((output.len as usize, output.staged))
    }

    #[inline]
    pub(crate) fn route(&self) -> Route<'a> {
        self.route
    }

    #[inline(always)]
    pub(crate) fn staged(&mut self) -> &mut Staged {
        &mut self.staged
    }

    /// Takes the next `size` bytes of the body, and gives their offset.
    #[inline(always)]
    fn advance(&mut self, size: usize) -> Result<usize, Error> {
        let at = self.len;
        self.len = self.body.end_of(at, size).ok_or(Error::TooLarge)?;
        Ok(at as usize)
    }

    /// Writes the lowest `size` bytes of `value`: 1, 2, 4 or 8.
    #[inline(always)]
    pub(crate) fn put(&mut self, value: u64, size: usize) -> Result<(), Error> {
        let at = self.advance(size)?;
        // SAFETY: `advance` has found those bytes within the body.
        unsafe { copy::store(self.body.start(), at, size, value) };
        Ok(())
    }

    /// Writes `bytes` as they are, with no length.
    #[inline]
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let at = self.advance(bytes.len())?;
        // SAFETY: `advance` has found those bytes within the body.
        unsafe { copy::write(self.body.start(), at, bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Writes a value as it lies in memory.
    #[inline(always)]
    pub(super) fn write_plain<T>(&mut self, value: &T, _: Plain<T>) -> Result<(), Error> {
        let at = self.advance(size_of::<T>())?;
        // SAFETY: `advance` has found those bytes within the body, and a plain type has no padding.
        unsafe { copy::write_value(self.body.start(), at, value) };
        Ok(())
    }

    /// Writes how many `items` there are, in `count_size` bytes, and then the items.
    #[inline(always)]
    pub(super) fn write_counted<'m, T: Message<'m>>(
        &mut self,
        count_size: usize,
        items: &[T],
    ) -> Result<(), Error> {
        if const { T::PLAIN.is_none() } {
            self.write_count(count_size, items.len())?;
            return items.iter().try_for_each(|item| item.encode(self));
        }
        let size = size_of_val(items);
        let at = self.advance(count_size + size)?;
        // SAFETY: `advance` has found room for both within the body, and a plain type has no padding.
        // The count goes last, since a receiver that spins may be watching its cache line.
        unsafe {
            let start = self.body.start();
            copy::write(start, at + count_size, items.as_ptr().cast(), size);
            copy::store(start, at, count_size, items.len() as u64);
        }
        Ok(())
    }

    /// Writes a collection's length, in `size` bytes.
    #[inline(always)]
    pub(super) fn write_count(&mut self, size: usize, count: usize) -> Result<(), Error> {
        self.put(u32::try_from(count).or(Err(Error::TooLarge))?.into(), size)
    }

    /// Writes a field or a variant that the peer may lack: its key, its length, then its value.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_added(
        &mut self,
        key: u64,
        encode: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.put(key, 8)?;
        self.write_framed(encode)
    }

    /// Has `encode` write any number of bytes, after their length.
    #[inline(always)]
    pub(super) fn write_framed(
        &mut self,
        encode: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (start, at) = (self.body.start(), self.advance(4)?);
        encode(self)?;
        // SAFETY: `advance` has found those bytes within the body.
        unsafe { copy::store(start, at, 4, u64::from(self.len) - at as u64 - 4) };
        Ok(())
    }

    /// Counts what the receiver will allocate.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(super) fn allocate(&mut self, count: usize, size: usize) -> Result<(), Error> {
        (self.usage.allocate(count, size, self.body.capacity())).ok_or(Error::TooLarge)
    }
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder")
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
