//! A driver that crashes when it is told to, with requests in flight.

use uicom::Source;
use uicom_block::{Drive, Error, Failure, Partition, Request, SECTOR_SIZE};
use uicom_pd::{Device, Pd, Region};
use uicom_virtio::{DeviceType, Hal, Transport};
use virtio_drivers::device::blk::VirtIOBlk;

const START: usize = 0x1000;
/// The size of the runner's partition.
pub(crate) const SIZE: usize = 0x8000;
/// What the driver of `virtio-drivers` writes to the disk's first sector.
const FOREIGN: [u8; SECTOR_SIZE] = [0xa5; _];

/// In the region `countdown`: how many requests to start before crashing, or 0 for never.
pub(crate) const COUNTDOWN: usize = 0;
/// There too: how many times the driver has been restarted, and whether it has a device.
pub(crate) const RESTARTS: usize = 4;
pub(crate) const HAS_DEVICE: usize = 8;

#[inline(never)]
pub(crate) fn run(pd: Pd) -> Result<(), Error> {
    let (orders, device) = (pd.region("countdown")?, pd.optional_device("disk")?);
    orders.write(RESTARTS, pd.restarts())?;
    orders.write(HAS_DEVICE, u8::from(device.is_some()))?;
    if let (Some(device), 0) = (device, pd.restarts()) {
        write_with_another_driver(device, pd.region("bounce")?)?;
    }
    assert!(!has_second_disk(pd), "one disk stands for two");
    let mut drive = uicom_block::open(pd, "disk")?;
    if device.is_some() && drive.first_sector()? != FOREIGN {
        log::error!("the two drivers disagree");
    }
    let partition = Partition::range("runner", START as u64..(START + SIZE) as u64);
    uicom_block::serve(pd.listen("block")?, Crashing { drive, orders }, [partition])
}

#[inline(never)]
fn has_second_disk(pd: Pd) -> bool {
    uicom_block::open(pd, "second").is_ok()
}

#[inline(never)]
fn write_with_another_driver(device: Device, memory: Region) -> Result<(), Error> {
    // SAFETY: only this domain maps the region, and only here.
    unsafe { Hal::init(memory)? };
    let transport = Transport::new(device, DeviceType::Block)?;
    let (mut driver, mut sector) = (
        VirtIOBlk::<Hal, _>::new(transport).unwrap(),
        [0; SECTOR_SIZE],
    );
    driver.write_blocks(0, &FOREIGN).unwrap();
    driver.read_blocks(0, &mut sector).unwrap();
    assert_eq!(FOREIGN, sector);
    log::info!("virtio-drivers found {} sectors", driver.capacity());
    Ok(())
}

struct Crashing<D> {
    drive: D,
    orders: Region,
}

impl<D: Drive> Drive for Crashing<D> {
    fn start(&mut self, request: Request) {
        self.drive.start(request);
        let left: u32 = self.orders.read(COUNTDOWN).unwrap();
        if left > 0 {
            self.orders.write(COUNTDOWN, left - 1).unwrap();
            assert!(left > 1, "it was told to crash");
        }
    }

    fn sectors(&self) -> u64 {
        self.drive.sectors()
    }

    fn first_sector(&mut self) -> Result<[u8; SECTOR_SIZE], Error> {
        self.drive.first_sector()
    }

    fn has_room(&self) -> bool {
        self.drive.has_room()
    }

    fn take_finished(&mut self) -> Option<(Request, Result<(), Failure>)> {
        self.drive.take_finished()
    }

    fn source(&mut self) -> Option<&mut dyn Source> {
        self.drive.source()
    }
}
