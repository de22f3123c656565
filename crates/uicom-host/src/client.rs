//! A domain's way to its broker.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use uicom_plan::system::PdId;

use crate::broker::{FileBroker, OpenBroker};
use crate::memory::Segment;
use crate::protocol::{NOT_GRANTED, Refusal, Request};
use crate::socket::{MAX_PACKET, Socket};
use crate::sync::lock;

pub(crate) enum Client {
    /// The broker is in this process, and knows the domain by this number.
    Open(Arc<Mutex<OpenBroker>>, usize),
    /// The same, for the run of a domain that follows so many restarts.
    File(Arc<Mutex<FileBroker>>, PdId, u32),
    /// The lock is held from a request to its reply, which both pass through the buffer.
    Remote(Socket, Mutex<Vec<u8>>),
}

/// The memory that came with a reply, in order.
pub(crate) enum Attached {
    Mapped(std::vec::IntoIter<Segment>),
    Files(std::vec::IntoIter<OwnedFd>),
}

impl Attached {
    /// Within the broker's process, all memory is writable.
    pub(crate) fn next(&mut self, writable: bool) -> Result<Segment, Refusal> {
        let segment = match self {
            Self::Mapped(segments) => segments.next().map(Ok),
            Self::Files(files) => files.next().map(|file| Segment::map(&file, writable)),
        };
        Ok(segment.unwrap_or(Err(io::Error::from_raw_os_error(libc::EMFILE)))?)
    }
}

impl Client {
    pub(crate) fn over(socket: Socket) -> Self {
        Self::Remote(socket, Mutex::new(vec![0; MAX_PACKET]))
    }

    /// Sends a supervisor a request that is never answered. It takes no lock and allocates nothing.
    pub(crate) fn tell(&self, request: &Request<'_>, buffer: &mut [u8]) {
        if let (Self::Remote(socket, _), Ok(bytes)) = (self, postcard::to_slice(request, buffer)) {
            // If the supervisor has gone, this process is about to.
            let _ = socket.send(bytes, &[]);
        }
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T, Refusal> {
        self.ask_for_memory(request).map(|(value, _)| value)
    }

    pub(crate) fn ask_for_memory<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
    ) -> Result<(T, Attached), Refusal> {
        let decode = |bytes: &[u8]| -> Result<T, Refusal> {
            postcard::from_bytes(bytes).expect("the broker is from another version of uicom")
        };
        let reply = match self {
            Self::Open(broker, pd) => lock(broker).answer(*pd, request),
            Self::File(broker, pd, restarts) => lock(broker).answer(*pd, *restarts, request),
            Self::Remote(socket, buffer) => {
                let mut buffer = lock(buffer);
                // Only a name can be too long, and then nothing has it.
                let bytes = postcard::to_slice(&request, &mut buffer).or(Err(NOT_GRANTED))?;
                socket.send(bytes, &[]).or(Err(Refusal::Ended))?;
                return match socket.receive(&mut buffer) {
                    Ok(([], _)) | Err(_) => Err(Refusal::Ended),
                    Ok((bytes, files)) => Ok((decode(bytes)?, Attached::Files(files.into_iter()))),
                };
            }
        };
        Ok((
            decode(&reply.bytes)?,
            Attached::Mapped(reply.memory.into_iter()),
        ))
    }
}
