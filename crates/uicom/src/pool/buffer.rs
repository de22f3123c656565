//! One buffer, while this member holds it.

use core::fmt;
use core::ops::{Bound, Range, RangeBounds};

use super::ledger::{Name, Row, Visit};
use super::written::Data;
use super::{Pool, PoolParts};
use crate::{Error, copy};

/// A range of bytes in a [`Pool`]. Sending it hands it over, and dropping it frees it.
///
/// It is a [`Message`](crate::Message) of 16 bytes, however large it is, and can go to any other
/// member of its pool. Every member can write the pool's memory at any time, so bytes are copied in
/// and out and never borrowed: read a field once, then check it.
///
/// Bytes that no holder has written since it was allocated read as zeros.
///
/// A buffer can be *void*, as the default one is. It is then empty, and reading or writing it fails
/// with [`Error::VoidBuffer`].
///
/// Its memory starts on a 64-byte boundary, and offsets count from the start of its range.
///
/// ```
/// fn strip_tag(packet: &mut uicom::Buffer) -> Result<u32, uicom::Error> {
///     let mut tag = [0; 4];
///     packet.read_bytes(0, &mut tag)?;
///     packet.narrow(tag.len()..)?;
///     Ok(u32::from_be_bytes(tag))
/// }
/// ```
///
/// # Sending
///
/// | If | Then |
/// |---|---|
/// | The peer is no member of its pool | The send fails with `NotAMember` |
/// | The peer is at its `max_borrowed` | The send fails with `BorrowLimit` |
/// | A channel's send fails before the message is in the ring | `SendError` gives the buffer back, whatever the receiver does meanwhile |
/// | A hand-written `encode` panics | The buffers stay with the message, and are dropped with it |
/// | A call fails before it is sent | The buffer is dropped, unless the method takes `&Buffer` |
/// | A method, or `await_call`, answers with a buffer that its caller may not have | The buffer is dropped, and the call fails with `Abandoned` |
/// | Nobody will read the message: a late answer, the result of a dropped call, a refused request, an event after unsubscribing | The receiver frees the buffer when it passes over the message |
/// | The receiver closes its end, or dies, with the message in the ring | The buffer is freed, so a message that comes back in an error holds a void one |
/// | The sender closes its end, or dies | The buffer still arrives |
#[derive(Default)]
pub struct Buffer(pub(super) Option<Held>);

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub(super) pool: Pool,
    /// Ours, in the pool's ledgers.
    pub(super) row: Row<'static>,
    pub(super) visit: Visit,
    /// Within the pool's buffer size.
    pub(super) span: Span,
}

/// A range of bytes as a descriptor holds it: its start in the low half, and its length above.
#[derive(Clone, Copy)]
pub(super) struct Span(pub(super) u64);

impl Span {
    #[inline(always)]
    pub(super) fn new(range: Range<usize>) -> Self {
        Self(((range.end - range.start) as u64) << 32 | range.start as u64)
    }

    #[inline(always)]
    fn start(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    fn len(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    pub(super) fn end(self) -> usize {
        self.start().saturating_add(self.len())
    }
}

impl Held {
    #[inline(always)]
    pub(super) fn name(self) -> Name {
        self.visit.name(self.pool.0.number)
    }

    #[inline(always)]
    fn data(self) -> Data<'static> {
        let size = self.pool.buffer_size();
        Data {
            words: self.pool.0.data,
            base: PoolParts::data_size(self.visit.index() as usize, size),
            size,
        }
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.span.start()..self.span.end()
    }

    #[inline(always)]
    fn phys_addr(self) -> Option<u64> {
        Some(self.pool.0.phys_addr? + (self.data().base + self.range().start) as u64)
    }
}

impl Buffer {
    #[inline]
    fn held(&self) -> Option<Held> {
        self.0.filter(|held| held.row.holds(held.visit))
    }

    /// Whether it has no memory: it has been sent by reference, or was void when it was sent here,
    /// or some earlier holder has since denied passing it on.
    #[inline]
    pub fn is_void(&self) -> bool {
        self.held().is_none()
    }

    /// Its pool, unless it is void.
    #[inline]
    pub fn pool(&self) -> Option<Pool> {
        self.held().map(|held| held.pool)
    }

    /// The length of its range, in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.held().map_or(0, |held| held.span.len())
    }

    /// Whether that is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The physical address of its range, for a device to read or write. There is one if the pool
    /// is `contiguous`.
    ///
    /// A device sees the memory itself, so this zeroes what has not been written of the range. To
    /// spare that, narrow the buffer first, or use [`Buffer::phys_addr_uninit`].
    #[inline]
    pub fn phys_addr(&self) -> Option<u64> {
        let held = self.held()?;
        let (address, written) = (held.phys_addr()?, held.row.written());
        if !written.covers(&held.range()) {
            (held.row).set_written(written.fill_out(held.data(), held.range()));
        }
        Some(address)
    }

    /// Like [`Buffer::phys_addr`], for a device that only writes. It zeroes nothing, and what the
    /// device writes may read as zeros until [`Buffer::assume_written`] is called.
    #[inline]
    pub fn phys_addr_uninit(&self) -> Option<u64> {
        self.held()?.phys_addr()
    }

    /// Says that a device has written all of its range. Narrow it to what the device reports first.
    ///
    /// # Safety
    ///
    /// Every byte of the range must have been written since the buffer was allocated. Any other
    /// shows this holder, and later ones, what the memory held for an earlier use.
    #[inline]
    pub unsafe fn assume_written(&mut self) {
        if let Some(held) = self.held() {
            (held.row).set_written(held.row.written().join(held.data(), held.range()));
        }
    }

    /// Keeps only `range` of its bytes: `narrow(14..)` strips a header of 14.
    #[inline]
    pub fn narrow(&mut self, range: impl RangeBounds<usize>) -> Result<(), Error> {
        let mut held = self.held().ok_or(Error::VoidBuffer)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => held.span.len(),
        };
        if start > end || end > held.span.len() {
            return Err(Error::OutOfRange);
        }
        held.span = Span::new(held.span.start() + start..held.span.start() + end);
        self.0 = Some(held);
        Ok(())
    }

    /// Undoes all narrowing, here and at earlier holders, and gives where the range had started.
    #[inline]
    pub fn widen(&mut self) -> usize {
        self.0.as_mut().map_or(0, |held| {
            core::mem::replace(&mut held.span, Span::new(0..held.pool.buffer_size())).start()
        })
    }

    /// Fills `bytes` from `offset` in its range.
    #[inline]
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let (held, at) = self.locate(offset, bytes.len())?;
        held.row.written().read(held.data(), at, bytes);
        Ok(())
    }

    /// Copies `bytes` to `offset` in its range. If that leaves a gap between them and what has been
    /// written before, this zeroes the gap.
    #[inline]
    pub fn write_bytes(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let (held, at) = self.locate(offset, bytes.len())?;
        let data = held.data();
        (held.row).set_written(held.row.written().join(data, at..at + bytes.len()));
        copy::write_bytes(data.words, data.base + at, bytes);
        Ok(())
    }

    /// Copies `bytes` to the start of its range, and narrows it to them.
    #[inline]
    pub fn fill(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.write_bytes(0, bytes)?;
        self.narrow(..bytes.len())
    }

    /// Gives the byte of the whole buffer at which an access starts.
    #[inline]
    fn locate(&self, offset: usize, len: usize) -> Result<(Held, usize), Error> {
        let held = self.held().ok_or(Error::VoidBuffer)?;
        match offset.checked_add(len) {
            Some(end) if end <= held.span.len() => Ok((held, held.span.start() + offset)),
            _ => Err(Error::OutOfRange),
        }
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(held) = self.0 {
            held.row.release(held.visit);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.held() {
            Some(held) => write!(f, "Buffer({}, {:?})", held.visit.index(), held.range()),
            None => f.write_str("Buffer(void)"),
        }
    }
}
