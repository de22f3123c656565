//! Bytes that a server reads where the client wrote them.

use core::fmt;
use core::mem::MaybeUninit;

use super::slices::COUNT_SIZE;
use super::{Decoder, Encoder, Message, Shape};
use crate::ring::Body;
use crate::{Error, copy};

/// Few enough bytes to be copied with no loop or call.
const PIECE: usize = 128;

/// A byte string that a method reads in pieces, straight from the ring.
///
/// A `&[u8]` argument is first copied whole to private memory. A `Lease` is not, which suits a method
/// that scans the bytes once, wants only some, or has a place of its own for them. The two are one
/// type on the wire, so either end can change from one to the other.
///
/// ```
/// use uicom::Lease;
///
/// #[uicom::service]
/// trait Checksum {
///     fn sum(&mut self, bytes: Lease<'_>) -> u64;
/// }
///
/// impl Checksum for () {
///     fn sum(&mut self, bytes: Lease<'_>) -> u64 {
///         let mut sum = 0;
///         bytes.for_each_piece(|piece| sum += piece.iter().map(|&byte| u64::from(byte)).sum::<u64>());
///         sum
///     }
/// }
///
/// fn call(client: &mut ChecksumClient, bytes: &[u8]) -> Result<u64, uicom::CallError> {
///     client.sum(bytes.into())
/// }
/// ```
///
/// Its length is fixed, but a hostile client can change the bytes between two reads. So read a part
/// once, and check that copy.
///
/// The call keeps its slot until the method returns. As a result, or as an argument of an `async`
/// method or of one that runs as a task, it is copied as a slice is.
#[derive(Clone, Copy)]
pub struct Lease<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Private(&'a [u8]),
    /// The `len` bytes from offset `at`, which lie within the body.
    Shared {
        body: Body<'a>,
        at: usize,
        len: usize,
    },
}

// SAFETY: it only reads, a shared slice or atomics.
unsafe impl Send for Lease<'_> {}
// SAFETY: as above.
unsafe impl Sync for Lease<'_> {}

impl Lease<'_> {
    /// Its length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            Source::Private(bytes) => bytes.len(),
            Source::Shared { len, .. } => len,
        }
    }

    /// Whether that is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `bytes` from `offset`, or fails with [`Error::OutOfRange`].
    #[inline]
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let end = offset.checked_add(bytes.len());
        let end = (end.filter(|&end| end <= self.len())).ok_or(Error::OutOfRange)?;
        match self.0 {
            Source::Private(all) => bytes.copy_from_slice(&all[offset..end]),
            Source::Shared { body, at, .. } => copy::read_bytes(body.words(), at + offset, bytes),
        }
        Ok(())
    }

    /// Passes `each` all the bytes, in order. The length of every piece but the last is a multiple
    /// of 64.
    #[inline]
    pub fn for_each_piece(&self, mut each: impl FnMut(&[u8])) {
        let (start, at, len) = match self.0 {
            Source::Private(bytes) => return each(bytes),
            Source::Shared { body, at, len } => (body.start(), at, len),
        };
        let whole = len - len % PIECE;
        for offset in (0..whole).step_by(PIECE) {
            let mut piece = MaybeUninit::<[u8; PIECE]>::uninit();
            // SAFETY: those bytes lie within the body, and fill the piece.
            each(unsafe {
                copy::read_value(start, at + offset, piece.as_mut_ptr());
                piece.assume_init_ref()
            });
        }
        if whole < len {
            let piece = &mut [MaybeUninit::<u8>::uninit(); PIECE][..len - whole];
            // SAFETY: as above.
            each(unsafe {
                copy::read(start, at + whole, piece.as_mut_ptr().cast(), piece.len());
                piece.assume_init_ref()
            });
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Lease<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(Source::Private(bytes.as_ref()))
    }
}

impl<'a: 'b, 'b> Message<'a> for Lease<'b> {
    const SHAPE: Shape = <&[u8]>::SHAPE;

    #[inline(always)]
    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        match self.0 {
            Source::Private(bytes) => bytes.encode(output),
            Source::Shared { .. } => pass_on(*self, output),
        }
    }

    /// Where the slot cannot be kept, as for a result, it is copied as a `&[u8]` is.
    #[inline(always)]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Error> {
        let len = input.take(COUNT_SIZE)? as usize;
        Ok(Self(match input.lease() {
            Some(body) => Source::Shared {
                body,
                at: input.advance(len)?,
                len,
            },
            None => Source::Private(input.borrow_bytes(len)?),
        }))
    }
}

fn pass_on(lease: Lease<'_>, output: &mut Encoder<'_>) -> Result<(), Error> {
    let mut written = output.write_count(COUNT_SIZE, lease.len());
    lease.for_each_piece(|piece| written = written.and_then(|()| output.write_bytes(piece)));
    written
}

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lease({} bytes)", self.len())
    }
}
