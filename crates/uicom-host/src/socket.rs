//! The socket between a process and its broker. One packet is one request or one reply.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Signal, set_parent_process_death_signal};
use uicom::platform::PoolParts;

use crate::memory::Segment;

/// Tells a child which descriptor is its socket, and that socket's inode.
const VARIABLE: &str = "UICOM_BROKER";
/// The longest packet, in bytes.
pub(crate) const MAX_PACKET: usize = 16 << 10;
/// A pool's data and ledgers.
const MAX_FILES: usize = 1 + PoolParts::MAX_MEMBERS;

pub(crate) struct Socket(OwnedFd);

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Socket {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let (near, far) = net::socketpair(family, SocketType::SEQPACKET, flags, None)?;
        Ok((Self(near), Self(far)))
    }

    /// Starts a process that inherits the other end of the socket that this gives.
    ///
    /// The kernel kills it when the calling thread ends, however that comes about.
    pub(crate) fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let (near, Self(far)) = Self::pair()?;
        let (parent, inode) = (std::process::id(), rustix::fs::fstat(&far)?.st_ino);
        command.env(VARIABLE, format!("{}:{inode}", far.as_raw_fd()));
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            match parent_id() == parent {
                true => Ok(fcntl_setfd(&far, FdFlags::empty())?),
                false => Err(io::ErrorKind::Interrupted.into()),
            }
        };
        // SAFETY: the closure makes three system calls and does not allocate, so it is safe after
        // a fork.
        unsafe { command.pre_exec(prepare) };
        Ok((near, command.spawn()?))
    }

    /// What [`Socket::spawn`] gave this process. Only the first call finds it.
    pub(crate) fn inherited() -> Option<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);

        let variable = std::env::var(VARIABLE).ok()?;
        let (number, inode) = variable.split_once(':')?;
        let (number, inode): (i32, u64) = (number.parse().ok()?, inode.parse().ok()?);
        // A child of a domain has the variable too, but some other file under that number.
        let file = std::fs::read_link(format!("/proc/self/fd/{number}")).ok()?;
        if file.as_os_str() != format!("socket:[{inode}]").as_str() || TAKEN.swap(true, Relaxed) {
            return None;
        }
        // SAFETY: it is open, the parent passed it for this purpose alone, and it is taken once.
        let socket = unsafe { OwnedFd::from_raw_fd(number) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC).ok()?;
        Some(Self(socket))
    }

    /// Never waits: each side sends one packet and then reads, so there is room unless the other
    /// has broken that rule. Without `memory` it allocates nothing.
    pub(crate) fn send(&self, bytes: &[u8], memory: &[Segment]) -> io::Result<()> {
        let files = Vec::from_iter(memory.iter().filter_map(Segment::file));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&files));
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        retry_on_intr(|| net::sendmsg(self, &[IoSlice::new(bytes)], &mut control, flags))?;
        Ok(())
    }

    /// Waits for a packet. An empty one means that the other side has gone.
    pub(crate) fn receive<'a>(&self, buffer: &'a mut [u8]) -> io::Result<(&'a [u8], Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = loop {
            let data = &mut [IoSliceMut::new(buffer)];
            match net::recvmsg(self, data, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A reset is reported once, ahead of the last packets of a process that has died.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                result => break result?,
            }
        };
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(attached) = message {
                files.extend(attached);
            }
        }
        // The process has run out of descriptors. Whoever needs one of these finds it missing.
        if received.flags.contains(ReturnFlags::CTRUNC) {
            files.clear();
        }
        Ok((&buffer[..received.bytes], files))
    }
}
