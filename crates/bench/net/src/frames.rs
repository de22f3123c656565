//! What the wire sends.

use core::net::Ipv4Addr;

use uicom_net::smoltcp::phy::ChecksumCapabilities;
use uicom_net::smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol,
    EthernetRepr, IpProtocol, Ipv4Packet, Ipv4Repr, TcpPacket, UdpPacket, UdpRepr,
};

use crate::{CLIENT, CLIENT_MAC, PORT};

const WIRE_MAC: EthernetAddress = EthernetAddress([2, 0, 0, 0, 0, 2]);
const WIRE: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);

pub(crate) const PAYLOAD: [u8; 64] = [0xa5; _];
/// Ethernet's, IP's and UDP's.
pub(crate) const HEADERS: usize = 14 + 20 + 8;
/// The length of a frame with a bare TCP header.
pub(crate) const SEGMENT: usize = 14 + 20 + 20;

/// It tells the client the wire's address.
pub(crate) fn arp_request() -> [u8; 42] {
    let request = ArpRepr::EthernetIpv4 {
        operation: ArpOperation::Request,
        source_hardware_addr: WIRE_MAC,
        source_protocol_addr: WIRE,
        target_hardware_addr: EthernetAddress([0; 6]),
        target_protocol_addr: CLIENT,
    };
    frame(EthernetProtocol::Arp, |body| {
        request.emit(&mut ArpPacket::new_unchecked(body))
    })
}

/// `N` is the length of the headers and the payload.
pub(crate) fn datagram<const N: usize>(payload: &[u8]) -> [u8; N] {
    let udp = UdpRepr {
        src_port: 1024,
        dst_port: PORT,
    };
    let ip = Ipv4Repr {
        src_addr: WIRE,
        dst_addr: CLIENT,
        next_header: IpProtocol::Udp,
        payload_len: udp.header_len() + payload.len(),
        hop_limit: 64,
    };
    frame(EthernetProtocol::Ipv4, |body| {
        let (mut packet, checksums) = (
            Ipv4Packet::new_unchecked(body),
            ChecksumCapabilities::default(),
        );
        ip.emit(&mut packet, &checksums);
        udp.emit(
            &mut UdpPacket::new_unchecked(packet.payload_mut()),
            &WIRE.into(),
            &CLIENT.into(),
            payload.len(),
            |room| room.copy_from_slice(payload),
            &checksums,
        );
    })
}

/// A SYN from `port`, or the ACK of the client's `answer` to that.
pub(crate) fn handshake(port: u16, answer: Option<&[u8; SEGMENT]>) -> [u8; SEGMENT] {
    let ip = Ipv4Repr {
        src_addr: WIRE,
        dst_addr: CLIENT,
        next_header: IpProtocol::Tcp,
        payload_len: 20,
        hop_limit: 64,
    };
    frame(EthernetProtocol::Ipv4, |body| {
        let mut packet = Ipv4Packet::new_unchecked(body);
        ip.emit(&mut packet, &ChecksumCapabilities::default());
        let mut segment = TcpPacket::new_unchecked(packet.payload_mut());
        segment.set_src_port(port);
        segment.set_dst_port(PORT);
        segment.set_header_len(20);
        segment.set_window_len(u16::MAX);
        segment.set_syn(answer.is_none());
        if let Some(answer) = answer.map(|it| TcpPacket::new_unchecked(&it[14 + 20..])) {
            assert!(answer.syn() && answer.dst_port() == port);
            segment.set_ack(true);
            segment.set_seq_number(answer.ack_number());
            segment.set_ack_number(answer.seq_number() + 1);
        }
        segment.fill_checksum(&WIRE.into(), &CLIENT.into());
    })
}

fn frame<const N: usize>(ethertype: EthernetProtocol, write: impl FnOnce(&mut [u8])) -> [u8; N] {
    let header = EthernetRepr {
        src_addr: WIRE_MAC,
        dst_addr: EthernetAddress(CLIENT_MAC),
        ethertype,
    };
    let mut frame = EthernetFrame::new_unchecked([0; N]);
    header.emit(&mut frame);
    write(frame.payload_mut());
    frame.into_inner()
}
