//! A domain's way to its broker.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use uicom_plan::protocol::Refusal::NotGranted;

use crate::broker::{Broker, Caller};
use crate::memory::Segment;
use crate::protocol::{Refusal, Request};
use crate::socket::{MAX_PACKET, Socket};
use crate::sync::lock;

pub(crate) enum Client {
    /// The broker is in this process.
    Local(Arc<Mutex<Broker>>, Caller),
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
        match self {
            Self::Local(broker, caller) => {
                let reply = lock(broker).answer(*caller, request);
                Ok((
                    decode(&reply.bytes)?,
                    Attached::Mapped(reply.memory.into_iter()),
                ))
            }
            Self::Remote(socket, buffer) => {
                let mut buffer = lock(buffer);
                // Only a name can be too long, and then nothing has it.
                let bytes = postcard::to_slice(&request, &mut buffer).or(Err(NotGranted))?;
                socket.send(bytes, &[]).or(Err(Refusal::Ended))?;
                match socket.receive(&mut buffer) {
                    Ok(([], _)) | Err(_) => Err(Refusal::Ended),
                    Ok((bytes, files)) => Ok((decode(bytes)?, Attached::Files(files.into_iter()))),
                }
            }
        }
    }
}
