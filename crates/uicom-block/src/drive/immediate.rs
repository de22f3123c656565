//! Disks that finish each request as it starts, by copying.

use uicom::Source;
use uicom_pd::Region;

use super::contract::{Drive, Operation, Request};
use crate::error::Error;
use crate::protocol::{Failure, SECTOR_SIZE};

/// How many bytes are copied at a time.
const PIECE: usize = 4096;

pub(super) enum Medium {
    Ram(Region),
    #[cfg(not(any(uicom_sel4, uicom_microkit)))]
    File(super::file::File),
}

impl Medium {
    fn size(&self) -> u64 {
        match self {
            Self::Ram(region) => region.size() as u64,
            #[cfg(not(any(uicom_sel4, uicom_microkit)))]
            Self::File(file) => file.size,
        }
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        match self {
            Self::Ram(region) => (region.read_bytes(offset as usize, bytes)).or(Err(Failure::Io)),
            #[cfg(not(any(uicom_sel4, uicom_microkit)))]
            Self::File(file) => file.read(offset, bytes),
        }
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        match self {
            Self::Ram(region) => (region.write_bytes(offset as usize, bytes)).or(Err(Failure::Io)),
            #[cfg(not(any(uicom_sel4, uicom_microkit)))]
            Self::File(file) => file.write(offset, bytes),
        }
    }

    fn flush(&self) -> Result<(), Failure> {
        match self {
            Self::Ram(_) => Ok(()),
            #[cfg(not(any(uicom_sel4, uicom_microkit)))]
            Self::File(file) => file.flush(),
        }
    }
}

pub(super) struct Immediate {
    medium: Medium,
    finished: Option<(Request, Result<(), Failure>)>,
}

impl Immediate {
    pub(super) fn new(medium: Medium) -> Self {
        let finished = None;
        Self { medium, finished }
    }

    fn run(&self, request: &mut Request) -> Result<(), Failure> {
        if request.operation == Operation::Flush {
            return self.medium.flush();
        }
        let (buffer, mut piece) = (&mut request.buffer, [0; PIECE]);
        let len = buffer.len();
        for at in (0..len).step_by(PIECE) {
            let offset = request.sector * SECTOR_SIZE as u64 + at as u64;
            let piece = &mut piece[..PIECE.min(len - at)];
            if request.operation == Operation::Read {
                self.medium.read(offset, piece)?;
                buffer.write_bytes(at, piece).or(Err(Failure::Io))?;
            } else {
                buffer.read_bytes(at, piece).or(Err(Failure::Io))?;
                self.medium.write(offset, piece)?;
            }
        }
        Ok(())
    }
}

impl Drive for Immediate {
    fn sectors(&self) -> u64 {
        self.medium.size() / SECTOR_SIZE as u64
    }

    fn first_sector(&mut self) -> Result<[u8; SECTOR_SIZE], Error> {
        let mut sector = [0; SECTOR_SIZE];
        self.medium.read(0, &mut sector)?;
        Ok(sector)
    }

    fn has_room(&self) -> bool {
        self.finished.is_none()
    }

    fn start(&mut self, mut request: Request) {
        let outcome = self.run(&mut request);
        self.finished = Some((request, outcome));
    }

    fn take_finished(&mut self) -> Option<(Request, Result<(), Failure>)> {
        self.finished.take()
    }

    fn source(&mut self) -> Option<&mut dyn Source> {
        None
    }
}
