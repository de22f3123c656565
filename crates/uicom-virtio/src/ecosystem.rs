//! What the drivers of the crate `virtio-drivers` need: its `Transport` and `Hal` traits.

use core::ptr::NonNull;

use uicom_pd::{AccessError, Error, Region, Shared};
use virtio_drivers::transport::{self, DeviceStatus, DeviceType, InterruptStatus};
use virtio_drivers::{BufferDirection, PAGE_SIZE, PhysAddr};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::registers::*;
use crate::transport::Transport;

const MAX_PAGES: usize = 4096;

static MEMORY: Shared<Option<Pages>> = Shared::new(None);

/// Gives the drivers of `virtio-drivers` their memory, from one contiguous region.
///
/// A device cannot reach a stack or a heap, so each buffer of a request is copied through whole
/// pages of the region. If those run out, the driver panics.
///
/// ```no_run
/// use uicom_virtio::{DeviceType, Hal, Transport};
/// use virtio_drivers::device::rng::VirtIORng;
///
/// # fn run(pd: uicom_pd::Pd) -> Result<(), Box<dyn std::error::Error>> {
/// // SAFETY: nothing else uses this region.
/// unsafe { Hal::init(pd.region("dma")?)? };
/// let transport = Transport::new(pd.device("entropy")?, DeviceType::Entropy)?;
/// VirtIORng::<Hal, _>::new(transport)?.request_entropy(&mut [0; 32])?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub enum Hal {}

struct Pages {
    region: Region,
    phys_addr: u64,
    is_taken: [bool; MAX_PAGES],
}

impl Hal {
    /// Takes up to 16 MiB of `region`. Call it once, before making a driver.
    ///
    /// # Safety
    ///
    /// From now on, only those drivers and their devices may touch the region, in any domain.
    #[allow(unsafe_code, reason = "the drivers make references to the memory")]
    pub unsafe fn init(region: Region) -> Result<(), Error> {
        let suits = |start: &u64| start.is_multiple_of(PAGE_SIZE as u64) && region.is_writable();
        let phys_addr = (region.phys_addr().filter(suits))
            .ok_or("virtio's region must be contiguous, writable and aligned to a page")?;
        MEMORY.lock(|memory| match memory {
            Some(_) => Err("virtio has its region already".into()),
            None => {
                *memory = Some(Pages {
                    region,
                    phys_addr,
                    is_taken: [false; _],
                });
                Ok(())
            }
        })
    }
}

fn with_pages<R>(f: impl FnOnce(&mut Pages) -> R) -> R {
    MEMORY.lock(|memory| f(memory.as_mut().expect("`Hal::init` has not been called")))
}

impl Pages {
    /// The physical address of `len` bytes that were free.
    fn take(&mut self, len: usize) -> Option<u64> {
        let count = len.div_ceil(PAGE_SIZE).max(1);
        let pages = &mut self.is_taken[..MAX_PAGES.min(self.region.size() / PAGE_SIZE)];
        let first = pages.windows(count).position(|run| !run.contains(&true))?;
        pages[first..][..count].fill(true);
        Some(self.phys_addr + (first * PAGE_SIZE) as u64)
    }

    fn free(&mut self, address: u64, len: usize) {
        let first = (address - self.phys_addr) as usize / PAGE_SIZE;
        self.is_taken[first..][..len.div_ceil(PAGE_SIZE).max(1)].fill(false);
    }

    fn at(&self, address: u64, len: usize) -> NonNull<u8> {
        let part = self.region.slice((address - self.phys_addr) as usize, len);
        let pointer = part.ok().and_then(|it| NonNull::new(it.as_ptr().cast()));
        pointer.expect("the address is one that `take` gave")
    }
}

#[allow(unsafe_code, reason = "the trait deals in pointers")]
// SAFETY: `dma_alloc` gives zeroed, aligned pages of a region that is ours alone, each to one user.
unsafe impl virtio_drivers::Hal for Hal {
    fn dma_alloc(pages: usize, _: BufferDirection) -> (PhysAddr, NonNull<u8>) {
        let len = pages.saturating_mul(PAGE_SIZE);
        with_pages(|memory| {
            let Some(address) = memory.take(len) else {
                return (0, NonNull::dangling());
            };
            let start = memory.at(address, len);
            // SAFETY: these bytes are mapped, and have just become ours.
            unsafe { start.write_bytes(0, len) };
            (address, start)
        })
    }

    unsafe fn dma_dealloc(address: PhysAddr, _: NonNull<u8>, pages: usize) -> i32 {
        with_pages(|memory| memory.free(address, pages * PAGE_SIZE));
        0
    }

    unsafe fn mmio_phys_to_virt(_: PhysAddr, _: usize) -> NonNull<u8> {
        panic!("use `uicom_virtio::Transport`, which finds the registers itself")
    }

    unsafe fn share(buffer: NonNull<[u8]>, _: BufferDirection) -> PhysAddr {
        let len = buffer.len();
        with_pages(|memory| {
            let address = memory.take(len).expect("virtio's region is full");
            // In either direction, so that what the device leaves unwritten stays as it was.
            // SAFETY: the caller lends `buffer`, and the pages have just become ours.
            unsafe { memory.at(address, len).copy_from(buffer.cast(), len) };
            address
        })
    }

    unsafe fn unshare(address: PhysAddr, buffer: NonNull<[u8]>, direction: BufferDirection) {
        let len = buffer.len();
        with_pages(|memory| {
            if direction != BufferDirection::DriverToDevice {
                // SAFETY: the caller lends `buffer` for writing, and the device has finished.
                unsafe { memory.at(address, len).copy_to(buffer.cast(), len) };
            }
            memory.free(address, len);
        });
    }
}

impl transport::Transport for Transport {
    fn device_type(&self) -> DeviceType {
        let known = self.device.virtio().and_then(|id| id.try_into().ok());
        known.expect("its type was checked when it was made")
    }

    fn read_device_features(&mut self) -> u64 {
        // A table of indirect descriptors would be on the heap, and so cost a page for each request.
        const INDIRECT_DESCRIPTORS: u64 = 1 << 28;
        self.offered_features() & !INDIRECT_DESCRIPTORS
    }

    fn write_driver_features(&mut self, features: u64) {
        self.accept_features(features);
    }

    fn max_queue_size(&mut self, queue: u16) -> u32 {
        self.registers.write(QUEUE_SELECT, queue.into());
        self.registers.read(QUEUE_MAX_SIZE)
    }

    fn notify(&mut self, queue: u16) {
        let notifier = self.registers.notifier(queue);
        notifier.expect("the queue has been set up").notify();
    }

    fn get_status(&self) -> DeviceStatus {
        DeviceStatus::from_bits_truncate(self.registers.read(STATUS))
    }

    fn set_status(&mut self, status: DeviceStatus) {
        if status.is_empty() {
            self.reset().expect("cannot reset the device");
        } else {
            self.registers.write(STATUS, status.bits());
            // A reset may have taken this away.
            self.device.set_bus_master(true);
        }
    }

    fn set_guest_page_size(&mut self, _: u32) {}

    fn requires_legacy_layout(&self) -> bool {
        false
    }

    fn queue_set(&mut self, queue: u16, size: u32, descriptors: u64, available: u64, used: u64) {
        let enabled = self.enable_queue(queue, size, [descriptors, available, used]);
        enabled.expect("cannot set up the queue");
    }

    /// The driver is about to free the queue, and only a reset makes a device on PCI forget one.
    fn queue_unset(&mut self, _: u16) {
        self.set_status(DeviceStatus::empty());
    }

    fn queue_used(&mut self, queue: u16) -> bool {
        self.registers.write(QUEUE_SELECT, queue.into());
        self.registers.read(QUEUE_ENABLE) != 0
    }

    fn ack_interrupt(&mut self) -> InterruptStatus {
        let causes = InterruptStatus::from_bits_truncate(self.registers.take_causes());
        self.acknowledge();
        match self.has_msix() {
            // The device then need not record the cause.
            true => causes | InterruptStatus::QUEUE_INTERRUPT,
            false => causes,
        }
    }

    fn read_config_generation(&self) -> u32 {
        self.registers.read(CONFIG_GENERATION)
    }

    fn read_config_space<T: FromBytes + IntoBytes>(
        &self,
        offset: usize,
    ) -> virtio_drivers::Result<T> {
        let (config, mut value) = (&self.registers.config, T::new_zeroed());
        let fields = value.as_mut_bytes().chunks_mut(width::<T>());
        for (field, at) in fields.zip((offset..).step_by(width::<T>())) {
            let word = match field.len() {
                1 => config.read::<u8>(at).map(u32::from),
                2 => config.read::<u16>(at).map(u32::from),
                _ => config.read(at),
            };
            field.copy_from_slice(&word.map_err(too_small)?.to_le_bytes()[..field.len()]);
        }
        Ok(value)
    }

    fn write_config_space<T: IntoBytes + Immutable>(
        &mut self,
        offset: usize,
        value: T,
    ) -> virtio_drivers::Result {
        let config = &self.registers.config;
        let fields = value.as_bytes().chunks(width::<T>());
        for (field, at) in fields.zip((offset..).step_by(width::<T>())) {
            let written = match *field {
                [a, b, c, d] => config.write(at, u32::from_le_bytes([a, b, c, d])),
                [a, b] => config.write(at, u16::from_le_bytes([a, b])),
                _ => config.write(at, field[0]),
            };
            written.map_err(too_small)?;
        }
        Ok(())
    }
}

/// How many bytes of a `T` to move in one access.
fn width<T>() -> usize {
    align_of::<T>().min(4)
}

fn too_small(_: AccessError) -> virtio_drivers::Error {
    virtio_drivers::Error::ConfigSpaceTooSmall
}
