//! The driver of virtio's block device, which reads and writes clients' buffers directly.

use heapless::LinearMap;
use uicom::platform::Waiting;
use uicom::{Arm, Buffer, Select, Source};
use uicom_pd::microkit::Channel;
use uicom_pd::{Device, Region};
use uicom_virtio::{DeviceType, Queue, Segment, Transport};

use super::contract::{Drive, Operation, Request};
use crate::error::Error;
use crate::protocol::{Failure, SECTOR_SIZE};

/// The feature of a device that has a cache. Any other writes through.
const HAS_FLUSH: u64 = 1 << 9;
/// In the device's configuration.
const CAPACITY: usize = 0;

const DESCRIPTORS: usize = 64;
/// A request takes a descriptor each for its header, its data and its status.
const MAX_SEGMENTS: usize = 3;
type Requests = Queue<(), DESCRIPTORS>;

/// For each id of the queue there is a slot, with the header and then the status.
const SLOT_SIZE: usize = 32;
const HEADER_SIZE: usize = 16;
const STATUS_OK: u8 = 0;
/// After the slots, there is room for the first sector.
const FIRST_SECTOR: usize = DESCRIPTORS * SLOT_SIZE;

const HAS_ROOM: &str = "the server has seen that there is room";
const IN_RANGE: &str = "the region has a slot for each id";

pub(super) struct Virtio {
    /// First, so that the device has stopped when the buffers are freed.
    transport: Transport,
    interrupt: Channel,
    queue: Requests,
    /// By their ids. The queue would keep room for one with every descriptor.
    running: LinearMap<usize, Request, { DESCRIPTORS / MAX_SEGMENTS }>,
    slots: Region,
    slots_address: u64,
    sectors: u64,
    has_cache: bool,
    /// A request that did not need the device, or could not be given to it.
    settled: Option<(Request, Result<(), Failure>)>,
}

impl Virtio {
    pub(super) fn new(device: Device, memory: Region) -> Result<Self, Error> {
        const UNSUITABLE: &str = "the disk's queue needs a contiguous region of 8 KiB";
        let slots = memory.slice(Requests::SIZE, FIRST_SECTOR + SECTOR_SIZE);
        let slots = slots.map_err(|_| UNSUITABLE)?;
        let slots_address = slots.phys_addr().ok_or(UNSUITABLE)?;
        let mut transport = Transport::new(device, DeviceType::Block)?;
        let features = transport.negotiate(HAS_FLUSH)?;
        let queue = Queue::new(&mut transport, 0, memory)?;
        transport.start();
        Ok(Self {
            sectors: transport.config(CAPACITY)?,
            interrupt: transport.interrupt(),
            transport,
            queue,
            running: LinearMap::new(),
            slots,
            slots_address,
            has_cache: features & HAS_FLUSH != 0,
            settled: None,
        })
    }

    /// Gives the device a request whose data, unless it is a flush, is `len` bytes at `address`.
    fn submit(&mut self, request: Request, address: u64, len: usize) {
        let id = self.queue.next_id();
        let slot = id * SLOT_SIZE;
        let header = self.slots_address + slot as u64;
        let status = Segment::writable(header + HEADER_SIZE as u64, 1);
        let header = Segment::readable(header, HEADER_SIZE);
        let (kind, segments): (u64, &[Segment]) = match request.operation {
            Operation::Read => (0, &[header, Segment::writable(address, len), status]),
            Operation::Write => (1, &[header, Segment::readable(address, len), status]),
            Operation::Flush => (4, &[header, status]),
        };
        // The last word is the status, which must not read as a success until the device says so.
        for (index, word) in [kind, request.sector, u64::MAX].into_iter().enumerate() {
            self.slots.write(slot + 8 * index, word).expect(IN_RANGE);
        }
        self.running.insert(id, request).expect(HAS_ROOM);
        self.queue.push(segments, ()).expect(HAS_ROOM);
        self.queue.notify(&mut self.transport);
    }
}

impl Drive for Virtio {
    fn sectors(&self) -> u64 {
        self.sectors
    }

    fn first_sector(&mut self) -> Result<[u8; SECTOR_SIZE], Error> {
        let request = Request {
            operation: Operation::Read,
            sector: 0,
            buffer: Buffer::default(),
            tag: (0, 0),
        };
        let address = self.slots_address + FIRST_SECTOR as u64;
        self.submit(request, address, SECTOR_SIZE);
        loop {
            Select::new().ready(&mut [self])?;
            if let Some((_, outcome)) = self.take_finished() {
                let mut sector = [0; SECTOR_SIZE];
                self.slots.read_bytes(FIRST_SECTOR, &mut sector)?;
                return Ok(outcome.map(|()| sector)?);
            }
        }
    }

    fn has_room(&self) -> bool {
        self.settled.is_none() && !self.running.is_full()
    }

    fn start(&mut self, request: Request) {
        let len = request.buffer.len();
        match (request.operation, request.buffer.phys_addr()) {
            (Operation::Flush, _) if !self.has_cache => self.settled = Some((request, Ok(()))),
            (Operation::Flush, _) => self.submit(request, 0, 0),
            (_, Some(address)) => self.submit(request, address, len),
            (_, None) => self.settled = Some((request, Err(Failure::NotContiguous))),
        }
    }

    fn take_finished(&mut self) -> Option<(Request, Result<(), Failure>)> {
        self.settled.take().or_else(|| {
            let used = self.queue.pop()?;
            let status = self.slots.read(used.id * SLOT_SIZE + HEADER_SIZE);
            let outcome = (status == Ok(STATUS_OK)).then_some(()).ok_or(Failure::Io);
            Some((self.running.remove(&used.id)?, outcome))
        })
    }

    fn source(&mut self) -> Option<&mut dyn Source> {
        Some(self)
    }
}

/// It is ready by its queue, and the interrupt is only its doorbell.
impl Source for Virtio {
    fn is_ready(&mut self) -> bool {
        self.settled.is_some() || self.queue.has_used()
    }

    fn arm(&mut self, _: Arm) {
        self.transport.acknowledge();
    }

    fn waiting(&self) -> Waiting<'_> {
        self.interrupt.waiting()
    }
}
