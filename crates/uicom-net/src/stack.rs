//! A client's TCP/IP stack, and the loop that drives it.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::fmt;
use core::net::Ipv4Addr;
use core::time::Duration;

use smoltcp::iface::{Config, Interface, PollResult, SocketSet};
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol,
    EthernetRepr, Ipv4Cidr,
};
use uicom::{Error, Instant};

use crate::backlog::{Backlogs, Syn};
use crate::idle::{CREDIT_RETRY, Idler};
use crate::link::{Device, Replay};
use crate::{Link, frames};

/// A smoltcp interface and its sockets, on a [`Link`]. Sockets live on the heap.
pub struct Stack {
    device: Device,
    idler: Idler,
    interface: Interface,
    sockets: SocketSet<'static>,
    /// The longest that the next wait may last, for the sake of a backlog.
    wait_limit: Option<Duration>,
}

impl Stack {
    /// A host at `address`, on a network with a prefix of `prefix_len` bits. It announces itself.
    ///
    /// `mac` must be what the receive multiplexer routes to it. TCP's sequence numbers are seeded
    /// from the clock, so they are not secret.
    ///
    /// # Panics
    ///
    /// If either address is not that of one host, or the prefix is longer than 32 bits.
    pub fn new(link: Link, mac: [u8; 6], address: Ipv4Addr, prefix_len: u8) -> Self {
        let (idler, mac) = (Idler::like(&link), EthernetAddress(mac));
        let (backlogs, now) = (Backlogs::default(), idler.now());
        let mut device = Device { link, backlogs };
        let mut config = Config::new(mac.into());
        config.random_seed = now.as_nanos();
        let mut interface = Interface::new(config, &mut device, timestamp(now));
        interface.update_ip_addrs(|all| all.extend([Ipv4Cidr::new(address, prefix_len).into()]));
        announce(&mut device.link, mac, address);
        Self {
            device,
            idler,
            interface,
            sockets: SocketSet::new(Vec::new()),
            wait_limit: None,
        }
    }

    /// The interface, to add a route.
    pub fn interface_mut(&mut self) -> &mut Interface {
        &mut self.interface
    }

    /// The sockets, to add or use one.
    pub fn sockets_mut(&mut self) -> &mut SocketSet<'static> {
        &mut self.sockets
    }

    /// Both at once, as connecting a socket needs them.
    ///
    /// ```
    /// use core::net::Ipv4Addr;
    /// use uicom_net::Stack;
    /// use uicom_net::smoltcp::{iface::SocketHandle, socket::tcp};
    ///
    /// fn connect(stack: &mut Stack, socket: SocketHandle) -> Result<(), tcp::ConnectError> {
    ///     let (interface, sockets) = stack.split_mut();
    ///     let socket = sockets.get_mut::<tcp::Socket>(socket);
    ///     socket.connect(interface.context(), (Ipv4Addr::new(10, 0, 2, 2), 80), 49152)
    /// }
    /// ```
    pub fn split_mut(&mut self) -> (&mut Interface, &mut SocketSet<'static>) {
        (&mut self.interface, &mut self.sockets)
    }

    pub(crate) fn now(&self) -> Instant {
        self.idler.now()
    }

    pub(crate) fn timestamp(&self) -> smoltcp::time::Instant {
        timestamp(self.now())
    }

    pub(crate) fn backlog(&mut self, port: u16) -> &mut VecDeque<Syn> {
        self.device.backlogs.of(port)
    }

    /// Gives smoltcp a SYN from a backlog. It refuses the connection if no socket listens.
    pub(crate) fn deliver(&mut self, syn: &Syn) {
        let now = self.timestamp();
        let mut device = Replay(&syn.frame, &mut self.device.link.outgoing);
        (self.interface).poll_ingress_single(now, &mut device, &mut self.sockets);
    }

    pub(crate) fn wake_within(&mut self, delay: Duration) {
        self.wait_limit = Some(self.wait_limit.map_or(delay, |limit| limit.min(delay)));
    }

    /// Moves frames, and calls `serve` whenever a socket may have changed. That must not wait for a
    /// socket, and says whether it did anything, in which case it is soon called again.
    pub fn run(&mut self, serve: impl FnMut(&mut Self) -> bool) -> Result<(), Error> {
        let Err(error) = self.serve(serve);
        frames::ending(error)
    }

    fn serve(&mut self, mut serve: impl FnMut(&mut Self) -> bool) -> Result<Infallible, Error> {
        loop {
            self.wait_limit = None;
            // Serving comes between the two, so that an answer carries its acknowledgement.
            if self.receive()? | serve(self) | self.transmit()? {
                self.idler.worked();
            } else {
                self.wait()?;
            }
        }
    }

    fn receive(&mut self) -> Result<bool, Error> {
        let count = self.device.link.incoming.fetch(self.idler.batch)?;
        let now = timestamp(self.idler.now());
        self.interface.poll_maintenance(now);
        for _ in 0..count {
            (self.interface).poll_ingress_single(now, &mut self.device, &mut self.sockets);
        }
        Ok(count > 0)
    }

    fn transmit(&mut self) -> Result<bool, Error> {
        let (now, mut changed) = (timestamp(self.idler.now()), false);
        while (self.interface).poll_egress(now, &mut self.device, &mut self.sockets)
            == PollResult::SocketStateChanged
        {
            changed = true;
        }
        Ok(self.device.link.outgoing.flush()? | changed)
    }

    fn wait(&mut self) -> Result<(), Error> {
        let (now, Link { outgoing, .. }) = (self.idler.now(), &mut self.device.link);
        let delay = self.interface.poll_delay(timestamp(now), &self.sockets);
        let delay = delay.map(|delay| Duration::from_micros(delay.total_micros()));
        // While nothing can be sent, smoltcp asks to be polled at once, for ever.
        let delay = match delay {
            _ if outgoing.outlet.wants_room => None,
            Some(delay) if !outgoing.has_credit() => Some(delay.max(CREDIT_RETRY)),
            delay => delay,
        };
        let alarm = delay
            .into_iter()
            .chain(self.wait_limit)
            .min()
            .map(|delay| now + delay);
        (self.idler).wait(&mut [&mut self.device.link], alarm)
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack")
            .field("addresses", &self.interface.ip_addrs())
            .finish_non_exhaustive()
    }
}

fn timestamp(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros((now.as_nanos() / 1000) as i64)
}

/// Queues a gratuitous ARP request, so that neighbours and switches learn where the host is.
fn announce(link: &mut Link, mac: EthernetAddress, address: Ipv4Addr) {
    let header = EthernetRepr {
        src_addr: mac,
        dst_addr: EthernetAddress::BROADCAST,
        ethertype: EthernetProtocol::Arp,
    };
    let request = ArpRepr::EthernetIpv4 {
        operation: ArpOperation::Request,
        source_hardware_addr: mac,
        source_protocol_addr: address,
        target_hardware_addr: EthernetAddress([0; 6]),
        target_protocol_addr: address,
    };
    link.outgoing
        .send(header.buffer_len() + request.buffer_len(), |bytes| {
            let mut frame = EthernetFrame::new_unchecked(bytes);
            header.emit(&mut frame);
            request.emit(&mut ArpPacket::new_unchecked(frame.payload_mut()));
        });
}
