//! The stack's UDP sockets.
//!
//! A datagram that comes in goes straight to its socket's queue. One that goes out needs smoltcp
//! only to find its way: the next ones to that host copy its addresses, and skip smoltcp's queue.

use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};

use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::socket::udp::{self, SendError};
use smoltcp::storage::{PacketBuffer, PacketMetadata};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{
    ETHERNET_HEADER_LEN, EthernetFrame, IPV4_HEADER_LEN, Ipv4Packet, UDP_HEADER_LEN, UdpPacket,
};

use super::host::{Host, NEVER, set_of, try_vec};
use super::packet::{Flow, body_checksum, checksum, sum};
use super::wakers::Wakers;
use crate::{DropReason, MAX_FRAME, SocketError};

const ADDRESSING_LEN: usize = ETHERNET_HEADER_LEN + IPV4_HEADER_LEN;
/// The longest payload of a UDP datagram. There is no IP fragmentation.
pub const MAX_DATAGRAM: usize = MAX_FRAME - ADDRESSING_LEN - UDP_HEADER_LEN;
/// The datagrams that wait are dropped once none has left for this long. ARP asks each second.
const STALL: Duration = Duration::from_millis(1500);
/// How long a [`Path`] is used before smoltcp is asked again.
const PATH_LIFETIME: Duration = Duration::from_secs(1);
const PATHS: usize = 32;

pub(crate) struct Udp {
    /// In the order of their ports.
    sockets: Vec<Socket>,
    /// Indexed by the low bits of the destination.
    paths: [Option<Path>; PATHS],
    /// No socket has anything to send before this.
    pub(crate) due: Instant,
}

pub(crate) struct Socket {
    port: u16,
    received: PacketBuffer<'static, SocketAddrV4>,
    /// smoltcp's socket, which only sends.
    sender: SocketSet<'static>,
    /// How many datagrams wait in `sender`, and since when none has left it.
    unsent: usize,
    stalled_since: Instant,
    pub(crate) wakers: Wakers,
}

/// The Ethernet and IP headers with which smoltcp last sent to a host.
#[derive(Clone, Copy)]
struct Path {
    destination: Ipv4Addr,
    headers: [u8; ADDRESSING_LEN],
    expires: Instant,
}

impl Udp {
    pub(crate) fn new() -> Self {
        Self {
            sockets: Vec::new(),
            paths: [None; _],
            due: NEVER,
        }
    }

    /// Opens a socket that can queue this many datagrams of any length each way.
    pub(crate) fn bind(&mut self, port: u16, datagrams: usize) -> Result<(), SocketError> {
        fn queue<H>(datagrams: usize) -> Result<PacketBuffer<'static, H>, SocketError> {
            let headers = try_vec(datagrams, || PacketMetadata::EMPTY)?;
            let bytes = try_vec(datagrams.saturating_mul(MAX_DATAGRAM), || 0)?;
            Ok(PacketBuffer::new(headers, bytes))
        }
        let index = self.position(port).err().ok_or(SocketError::PortInUse)?;
        let mut sender = udp::Socket::new(queue(0)?, queue(datagrams)?);
        sender.bind(port).or(Err(SocketError::InvalidInput))?;
        let socket = Socket {
            port,
            received: queue(datagrams)?,
            sender: set_of(sender)?,
            unsent: 0,
            stalled_since: Instant::ZERO,
            wakers: Wakers::default(),
        };
        self.sockets.try_reserve(1)?;
        self.sockets.insert(index, socket);
        Ok(())
    }

    pub(crate) fn unbind(&mut self, host: &mut Host, port: u16) {
        let socket = self.sockets.remove(self.index(port));
        (0..socket.unsent).for_each(|_| host.count(DropReason::NoSocket));
    }

    pub(crate) fn is_bound(&self, port: u16) -> bool {
        self.position(port).is_ok()
    }

    #[inline]
    pub(crate) fn socket(&mut self, port: u16) -> &mut Socket {
        let index = self.index(port);
        &mut self.sockets[index]
    }

    /// Call it when an address, a route or a neighbour may have changed.
    pub(crate) fn forget_paths(&mut self) {
        self.paths = [None; _];
        if self.due != NEVER {
            self.due = Instant::ZERO;
        }
    }

    /// Takes the datagram in `frame` if it is for one of the sockets, and says whether it was.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        host: &mut Host,
        frame: &[u8],
        flow: Flow,
        payload: &[u8],
    ) -> bool {
        let (from, to) = (*flow.remote.ip(), *flow.local.ip());
        let Ok(index) = self.position(flow.local.port()) else {
            return false;
        };
        if !host.has_address(to) && !host.is_broadcast(to) {
            return false;
        }
        let socket = &mut self.sockets[index];
        if path_to(&self.paths, from, host.now).is_none() {
            if from.is_multicast() || host.is_broadcast(from) {
                host.count(DropReason::Malformed);
                return true;
            }
            // smoltcp has no room for it, but notes that the neighbour is still there.
            host.deliver(frame, &mut socket.sender);
        }
        match socket.received.enqueue(payload.len(), flow.remote) {
            Ok(room) => room.copy_from_slice(payload),
            Err(_) => host.count(DropReason::SocketFull),
        }
        socket.wakers.wake();
        true
    }

    /// Sends or queues a datagram from `port`. It gives `false` if the queue has no room.
    #[inline]
    pub(crate) fn send(
        &mut self,
        host: &mut Host,
        port: u16,
        payload: &[u8],
        to: SocketAddrV4,
    ) -> Result<bool, SocketError> {
        if payload.len() > MAX_DATAGRAM {
            return Err(SocketError::TooLarge);
        }
        let index = self.index(port);
        let socket = &mut self.sockets[index];
        if socket.unsent == 0
            && to.port() != 0
            && let Some(path) = path_to(&self.paths, *to.ip(), host.now)
            && host.outgoing.can_send()
        {
            let len = ADDRESSING_LEN + UDP_HEADER_LEN + payload.len();
            (host.outgoing).send(len, |frame| path.emit(frame, port, to.port(), payload));
            return Ok(true);
        }
        match socket.sender().send_slice(payload, (*to.ip(), to.port())) {
            Err(SendError::BufferFull) => return Ok(false),
            Err(SendError::Unaddressable) => return Err(SocketError::InvalidInput),
            Ok(()) if socket.unsent == 0 => socket.stalled_since = host.now,
            Ok(()) => {}
        }
        socket.unsent += 1;
        self.due = Instant::ZERO;
        Ok(true)
    }

    /// Sends what is queued, and says whether any queue has become shorter.
    pub(crate) fn transmit(&mut self, host: &mut Host) -> bool {
        let mut worked = false;
        self.due = NEVER;
        for socket in self.sockets.iter_mut().filter(|socket| socket.unsent > 0) {
            let before = socket.unsent;
            while host.dispatch(&mut socket.sender) {
                (socket.unsent, socket.stalled_since) = (socket.unsent - 1, host.now);
                if let Some(path) = Path::of(host.outgoing.last_frame(), host.now) {
                    self.paths[slot_of(path.destination)] = Some(path);
                }
            }
            // smoltcp never gives up on a host that cannot be reached, nor sends anything past it.
            let (due, limit) = (host.due(&socket.sender), socket.stalled_since + STALL);
            if due == NEVER || host.now >= limit && host.outgoing.can_send() {
                socket.discard_unsent(host);
            } else {
                self.due = self.due.min(due).min(limit);
            }
            if socket.unsent < before {
                socket.wakers.wake();
                worked = true;
            }
        }
        worked
    }

    #[inline]
    fn position(&self, port: u16) -> Result<usize, usize> {
        (self.sockets).binary_search_by_key(&port, |socket| socket.port)
    }

    #[inline]
    fn index(&self, port: u16) -> usize {
        self.position(port).expect("the socket is of this stack")
    }
}

impl Socket {
    /// Takes the oldest datagram, and gives its sender and its payload.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<(SocketAddrV4, &[u8])> {
        let (sender, payload) = self.received.dequeue().ok()?;
        Some((sender, payload))
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.unsent > 0
    }

    fn sender(&mut self) -> &mut udp::Socket<'static> {
        self.sender.get_mut(SocketHandle::default())
    }

    fn discard_unsent(&mut self, host: &mut Host) {
        (0..self.unsent).for_each(|_| host.count(DropReason::Unreachable));
        self.unsent = 0;
        let (port, sender) = (self.port, self.sender());
        sender.close();
        sender.bind(port).expect("it was bound there before");
    }
}

impl Path {
    /// That of `frame`, if it goes to one host.
    fn of(frame: &[u8], now: Instant) -> Option<Self> {
        let ethernet = EthernetFrame::new_unchecked(frame);
        ethernet.dst_addr().is_unicast().then_some(Self {
            destination: Ipv4Packet::new_unchecked(ethernet.payload()).dst_addr(),
            headers: *frame.first_chunk()?,
            expires: now + PATH_LIFETIME,
        })
    }

    #[inline]
    fn emit(&self, frame: &mut [u8], from: u16, to: u16, payload: &[u8]) {
        let (headers, body) = frame.split_at_mut(ADDRESSING_LEN);
        headers.copy_from_slice(&self.headers);
        let (header, len) = (&mut headers[ETHERNET_HEADER_LEN..], body.len() as u16);
        let mut packet = Ipv4Packet::new_unchecked(&mut *header);
        packet.set_total_len(IPV4_HEADER_LEN as u16 + len);
        packet.set_checksum(0);
        packet.set_checksum(checksum(sum(packet.as_ref())));
        body[UDP_HEADER_LEN..].copy_from_slice(payload);
        let mut datagram = UdpPacket::new_unchecked(body);
        datagram.set_src_port(from);
        datagram.set_dst_port(to);
        datagram.set_len(len);
        datagram.set_checksum(0);
        // 0 would say that there is no checksum.
        datagram.set_checksum(match body_checksum(header, datagram.as_ref()) {
            0 => 0xffff,
            checksum => checksum,
        });
    }
}

#[inline]
fn slot_of(destination: Ipv4Addr) -> usize {
    usize::from(destination.octets()[3]) % PATHS
}

#[inline]
fn path_to(paths: &[Option<Path>; PATHS], to: Ipv4Addr, now: Instant) -> Option<&Path> {
    (paths[slot_of(to)].as_ref()).filter(|path| path.destination == to && now < path.expires)
}
