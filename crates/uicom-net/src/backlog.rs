//! The SYNs that wait for a socket.
//!
//! smoltcp gives a SYN to the first socket that listens, even if another has its connection, and
//! refuses it if none does. So those for a server's port are held here, for the server to pass on.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use smoltcp::time::Instant;
use smoltcp::wire::{
    EthernetFrame, EthernetProtocol, IpEndpoint, IpProtocol, Ipv4Packet, TcpPacket,
};

/// How many SYNs can wait for one port. More are dropped, and their senders try again.
const CAPACITY: usize = 128;

pub(crate) struct Syn {
    pub(crate) local: IpEndpoint,
    pub(crate) remote: IpEndpoint,
    pub(crate) arrived: Instant,
    pub(crate) frame: Vec<u8>,
}

/// A queue for each port that has a server.
#[derive(Default)]
pub(crate) struct Backlogs(Vec<(u16, VecDeque<Syn>)>);

impl Backlogs {
    /// The queue of `port`, whose SYNs are held from the first call on.
    pub(crate) fn of(&mut self, port: u16) -> &mut VecDeque<Syn> {
        let index = self.position(port).unwrap_or_else(|| {
            self.0.push((port, VecDeque::new()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    /// Takes `frame` if it is a SYN for a server, and says whether it was.
    pub(crate) fn divert(&mut self, frame: &[u8], arrived: Instant) -> bool {
        let Some((local, remote)) = endpoints_of_syn(frame) else {
            return false;
        };
        let Some(index) = self.position(local.port) else {
            return false;
        };
        let (queue, mut copy) = (&mut self.0[index].1, Vec::new());
        if queue.len() < CAPACITY
            && !queue
                .iter()
                .any(|syn| (syn.local, syn.remote) == (local, remote))
            && queue.try_reserve(1).is_ok()
            && copy.try_reserve_exact(frame.len()).is_ok()
        {
            copy.extend_from_slice(frame);
            queue.push_back(Syn {
                local,
                remote,
                arrived,
                frame: copy,
            });
        }
        true
    }

    fn position(&self, port: u16) -> Option<usize> {
        self.0.iter().position(|(served, _)| *served == port)
    }
}

/// The destination and the source, if `frame` is an intact request for a connection.
fn endpoints_of_syn(frame: &[u8]) -> Option<(IpEndpoint, IpEndpoint)> {
    let frame = EthernetFrame::new_checked(frame).ok()?;
    let packet = Ipv4Packet::new_checked(frame.payload()).ok()?;
    if frame.ethertype() != EthernetProtocol::Ipv4 || packet.next_header() != IpProtocol::Tcp {
        return None;
    }
    let segment = TcpPacket::new_checked(packet.payload()).ok()?;
    let local = IpEndpoint::new(packet.dst_addr().into(), segment.dst_port());
    let remote = IpEndpoint::new(packet.src_addr().into(), segment.src_port());
    let is_syn = segment.syn() && !segment.ack();
    (is_syn && packet.verify_checksum() && segment.verify_checksum(&remote.addr, &local.addr))
        .then_some((local, remote))
}
