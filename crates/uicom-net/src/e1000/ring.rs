//! A ring of descriptors, and the buffers that the card has through them.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::fence;

use uicom::Buffer;
use uicom_pd::{Error, Region};

use super::registers::{Registers, RingRegisters};

/// A descriptor is a buffer's address, and then a word of details.
pub(super) const DESCRIPTOR_SIZE: usize = 16;
/// In the details of either kind of descriptor: the card has finished with it.
const DONE: u64 = 1 << 32;

/// It owns each buffer for as long as the card may touch it. Up to `N` descriptors need no heap.
pub(super) struct Ring<const N: usize> {
    registers: Registers,
    own: RingRegisters,
    descriptors: Region,
    /// The buffer of each descriptor is in one of these: the second, unless that is empty.
    few: [Buffer; N],
    many: Vec<Buffer>,
    /// One less than the number of descriptors, which is a power of two.
    mask: usize,
    /// The first descriptor that the card has, and how many.
    oldest: usize,
    lent: usize,
    /// Whether the card has yet to hear of some.
    unannounced: bool,
}

impl<const N: usize> Ring<N> {
    /// Gives the card an empty ring that fills `memory`, which has room for a power of two of
    /// descriptors. It has only `N` if the heap has no room to keep track of more.
    pub(super) fn new(
        registers: Registers,
        own: RingRegisters,
        memory: Region,
    ) -> Result<Self, Error> {
        let (mut count, mut many) = (memory.size() / DESCRIPTOR_SIZE, Vec::new());
        if count > N && many.try_reserve_exact(count).is_ok() {
            many.resize_with(count, Buffer::default);
        } else if count > N {
            let heap = count * size_of::<Buffer>();
            log::warn!("using {N} descriptors, since {count} need {heap} bytes of heap");
            count = N;
        }
        let descriptors = memory.slice(0, count * DESCRIPTOR_SIZE)?;
        let address = (descriptors.phys_addr())
            .filter(|address| address % DESCRIPTOR_SIZE as u64 == 0)
            .ok_or("the e1000's descriptors need a contiguous region, aligned to 16 bytes")?;
        descriptors.write(0, 0_u64)?;
        registers.write(own.base_low, address as u32);
        registers.write(own.base_high, (address >> 32) as u32);
        registers.write(own.len, descriptors.size() as u32);
        registers.write(own.head, 0);
        registers.write(own.tail, 0);
        Ok(Self {
            registers,
            own,
            descriptors,
            few: core::array::from_fn(|_| Buffer::default()),
            many,
            mask: count - 1,
            oldest: 0,
            lent: 0,
            unannounced: false,
        })
    }

    /// One descriptor stays unused, or a full ring would look empty.
    pub(super) fn room(&self) -> usize {
        self.mask - self.lent
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lent == 0
    }

    /// `address` is the buffer's, and there must be room.
    #[inline]
    pub(super) fn lend(&mut self, address: u64, buffer: Buffer, details: u64) {
        assert!(self.room() > 0);
        let at = self.tail() * DESCRIPTOR_SIZE;
        (self.descriptors.write(at, address))
            .and_then(|()| self.descriptors.write(at + 8, details))
            .expect("the region was checked");
        *self.buffer(self.tail()) = buffer;
        self.lent += 1;
        self.unannounced = true;
    }

    /// Tells the card of all that has been lent.
    #[inline]
    pub(super) fn announce(&mut self) {
        if core::mem::take(&mut self.unannounced) {
            // Or the card could read a descriptor, or a frame, before it is written.
            fence(Release);
            self.registers.write(self.own.tail, self.tail() as u32);
        }
    }

    /// The details of the oldest descriptor, if the card has finished with it.
    #[inline]
    pub(super) fn finished(&self) -> Option<u64> {
        let details = self.descriptors.read(self.oldest * DESCRIPTOR_SIZE + 8);
        (details.ok()).filter(|details: &u64| !self.is_empty() && details & DONE != 0)
    }

    #[inline]
    pub(super) fn take_finished(&mut self) -> Option<(Buffer, u64)> {
        let details = self.finished()?;
        // Or the frame could be read as it was before the card wrote it.
        fence(Acquire);
        let buffer = core::mem::take(self.buffer(self.oldest));
        self.oldest = (self.oldest + 1) & self.mask;
        self.lent -= 1;
        Some((buffer, details))
    }

    #[inline]
    fn buffer(&mut self, descriptor: usize) -> &mut Buffer {
        (self.many.get_mut(descriptor)).unwrap_or_else(|| &mut self.few[descriptor])
    }

    fn tail(&self) -> usize {
        (self.oldest + self.lent) & self.mask
    }
}
