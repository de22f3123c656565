//! Reading a message out of its slot.

use core::fmt;
use core::mem::MaybeUninit;

use super::plain::Plain;
use crate::handle::Common;
use crate::ring::{Arrival, Body, Kind};
use crate::{Error, copy};

/// Where [`Message::decode`](super::Message::decode) reads.
pub struct Decoder<'a> {
    body: Body<'a>,
    /// No more than the body's capacity. It never goes back, so no byte is decoded twice.
    position: u32,
    /// What is left of the scratch memory, which is ours for `'a`.
    scratch: *mut [u8],
    sender: &'a Common,
    leasing: Leasing,
    #[cfg(feature = "alloc")]
    claimed_len: usize,
    #[cfg(any(feature = "alloc", feature = "serde"))]
    pub(super) usage: super::usage::Usage,
}

/// Whether a [`Lease`](super::Lease) may go on reading the message's slot once it is decoded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leasing {
    Refused,
    /// It may, and none does so far.
    Offered,
    /// One does, so the slot must not be handed back while it lives.
    Taken,
}

impl<'a> Decoder<'a> {
    /// Has `decode` read a message, all of it. Borrowed values are copied to `scratch`.
    ///
    /// Reading stops at the slot's end, and the claimed length is compared only afterwards. What
    /// lies between the two is the peer's to write anyway.
    #[inline(always)]
    pub(crate) fn run<T>(
        sender: &'a Common,
        arrival: Arrival<'a>,
        scratch: &'a mut [u8],
        decode: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let claimed_len = arrival.header.claimed_len();
        let mut input = Self::new(sender, arrival.body, scratch, Leasing::Refused, claimed_len);
        let value = decode(&mut input)?;
        if input.position() != claimed_len {
            return Err(Error::Malformed);
        }
        Ok(value)
    }

    /// The same, for a message that must be of this kind. That too is compared only afterwards.
    ///
    /// The caller may offer a lease, and then learns whether it was taken.
    #[inline(always)]
    pub(crate) fn run_as<T>(
        kind: Kind,
        leasing: &mut Leasing,
        sender: &'a Common,
        arrival: Arrival<'a>,
        scratch: &'a mut [u8],
        decode: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let claimed_len = arrival.header.claimed_len();
        let mut input = Self::new(sender, arrival.body, scratch, *leasing, claimed_len);
        let value = decode(&mut input)?;
        if !arrival.header.claims(kind, input.position()) {
            core::hint::cold_path();
            return Err(Error::Malformed);
        }
        *leasing = input.leasing;
        Ok(value)
    }

    /// Has `decode` read from the start of `body`, and says how many bytes it took.
    #[inline(always)]
    pub(crate) fn measure<T>(
        sender: &'a Common,
        body: Body<'a>,
        scratch: &'a mut [u8],
        decode: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<(T, usize), Error> {
        let mut input = Self::new(sender, body, scratch, Leasing::Refused, body.capacity());
        let value = decode(&mut input)?;
        Ok((value, input.position()))
    }

    #[inline(always)]
    fn new(
        sender: &'a Common,
        body: Body<'a>,
        scratch: &'a mut [u8],
        leasing: Leasing,
        #[cfg_attr(not(feature = "alloc"), expect(unused_variables))] claimed_len: usize,
    ) -> Self {
        Self {
            body,
            position: 0,
            scratch,
            sender,
            leasing,
            #[cfg(feature = "alloc")]
            claimed_len,
            #[cfg(any(feature = "alloc", feature = "serde"))]
            usage: Default::default(),
        }
    }

    /// The body, if a value may go on reading it.
    #[inline(always)]
    pub(super) fn lease(&mut self) -> Option<Body<'a>> {
        (self.leasing != Leasing::Refused).then(|| {
            self.leasing = Leasing::Taken;
            self.body
        })
    }

    /// The message's length as the peer gives it, if the body can hold so much.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(super) fn claimed_len(&self) -> usize {
        self.claimed_len.min(self.body.capacity())
    }

    /// Counts what is about to be allocated.
    #[cfg(any(feature = "alloc", feature = "serde"))]
    #[inline]
    pub(super) fn allocate(&mut self, count: usize, size: usize) -> Result<(), Error> {
        (self.usage.allocate(count, size, self.body.capacity())).ok_or(Error::OutOfResources)
    }

    #[inline]
    pub(crate) fn sender(&self) -> &'a Common {
        self.sender
    }

    #[inline(always)]
    pub(super) fn position(&self) -> usize {
        self.position as usize
    }

    /// Passes the next `size` bytes of the body, and gives their offset.
    #[inline(always)]
    pub(super) fn advance(&mut self, size: usize) -> Result<usize, Error> {
        let at = self.position;
        self.position = self.body.end_of(at, size).ok_or(Error::Malformed)?;
        Ok(at as usize)
    }

    /// Reads a number of `size` bytes: 1, 2, 4 or 8.
    #[inline(always)]
    pub(crate) fn take(&mut self, size: usize) -> Result<u64, Error> {
        let at = self.advance(size)?;
        // SAFETY: `advance` has found those bytes within the body.
        Ok(unsafe { copy::load(self.body.start(), at, size) })
    }

    /// Fills `bytes`.
    #[inline]
    pub fn read_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Error> {
        // SAFETY: any bytes may be written there.
        unsafe { self.read_raw(bytes.as_mut_ptr(), bytes.len()) }.map(drop)
    }

    /// Copies `len` bytes to the connection's private memory, and lends them.
    #[inline]
    pub fn borrow_bytes(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.borrow_plain(len, Plain::BYTE)
    }

    /// Says true only if every byte is ASCII.
    ///
    /// # Safety
    ///
    /// `to` must have room for `len` bytes.
    #[inline(always)]
    unsafe fn read_raw(&mut self, to: *mut u8, len: usize) -> Result<bool, Error> {
        let at = self.advance(len)?;
        // SAFETY: `advance` has found those bytes within the body.
        Ok(unsafe { copy::read(self.body.start(), at, to, len) })
    }

    /// Fills `room` with a value that travels as it lies in memory.
    #[inline(always)]
    pub(super) fn read_plain<T>(
        &mut self,
        room: &mut MaybeUninit<T>,
        _: Plain<T>,
    ) -> Result<(), Error> {
        let at = self.advance(size_of::<T>())?;
        // SAFETY: `advance` has found those bytes within the body.
        unsafe { copy::read_value(self.body.start(), at, room.as_mut_ptr()) };
        Ok(())
    }

    /// The same, for several.
    #[inline(always)]
    pub(super) fn read_plain_items<T>(
        &mut self,
        room: &mut [MaybeUninit<T>],
        _: Plain<T>,
    ) -> Result<(), Error> {
        // SAFETY: any bytes may be written there.
        unsafe { self.read_raw(room.as_mut_ptr().cast(), size_of_val(room)) }.map(drop)
    }

    /// Fills `room`, and succeeds only if it then holds UTF-8.
    #[inline(always)]
    pub(super) fn read_text<'r>(
        &mut self,
        room: &'r mut [MaybeUninit<u8>],
    ) -> Result<&'r str, Error> {
        // SAFETY: any bytes may be written there. All are, and what is checked is that private copy.
        unsafe {
            let is_ascii = self.read_raw(room.as_mut_ptr().cast(), room.len())?;
            let bytes = room.assume_init_ref();
            match is_ascii || is_text(bytes) {
                true => Ok(str::from_utf8_unchecked(bytes)),
                false => Err(Error::Malformed),
            }
        }
    }

    /// Like [`Decoder::borrow_bytes`], for text.
    #[inline(always)]
    pub(super) fn borrow_text(&mut self, len: usize) -> Result<&'a str, Error> {
        let room = self.scratch_for(len)?;
        self.read_text(room)
    }

    /// Like [`Decoder::borrow_bytes`], for `count` items.
    #[inline(always)]
    pub(super) fn borrow_plain<T>(
        &mut self,
        count: usize,
        plain: Plain<T>,
    ) -> Result<&'a [T], Error> {
        let room = self.scratch_for(count)?;
        self.read_plain_items(room, plain)?;
        // SAFETY: it has been filled, and any bytes are a value of a plain type.
        Ok(unsafe { room.assume_init_ref() })
    }

    /// Takes room for `count` items from the scratch memory, which is as large as the body.
    ///
    /// Aligning them skips up to 7 bytes, and only after an earlier slice. The lengths of the two
    /// take 8 bytes of the body and none here, so what fitted there fits.
    #[inline(always)]
    fn scratch_for<T>(&mut self, count: usize) -> Result<&'a mut [MaybeUninit<T>], Error> {
        let (start, left) = (self.scratch.cast::<u8>(), self.scratch.len());
        let skipped = start.addr().wrapping_neg() % align_of::<T>();
        let size = (count.checked_mul(size_of::<T>()))
            .and_then(|size| size.checked_add(skipped))
            .filter(|&size| size <= left)
            .ok_or(Error::Malformed)?;
        // SAFETY: past the skipped bytes it is aligned and has room for them, and that part is never
        // lent again. The callers write only initialised bytes.
        unsafe {
            self.scratch = core::ptr::slice_from_raw_parts_mut(start.add(size), left - size);
            Ok(core::slice::from_raw_parts_mut(
                start.add(skipped).cast(),
                count,
            ))
        }
    }
}

/// Whether `bytes` are UTF-8. Most text is ASCII, for which this is much quicker than `core`'s check.
#[inline(never)]
fn is_text(bytes: &[u8]) -> bool {
    let is_ascii = bytes.last_chunk::<16>().is_some_and(|&last| {
        let mut seen = last;
        for chunk in bytes.as_chunks::<16>().0 {
            seen = core::array::from_fn(|index| seen[index] | chunk[index]);
        }
        seen.is_ascii()
    });
    is_ascii || str::from_utf8(bytes).is_ok()
}

impl fmt::Debug for Decoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
