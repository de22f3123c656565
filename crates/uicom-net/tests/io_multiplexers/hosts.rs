//! A client's stack, with hosts that ask for something and then cannot be reached.

use std::net::Ipv4Addr;

use smoltcp::socket::{AnySocket, tcp};
use smoltcp::wire::{IpProtocol, TcpPacket, UdpPacket};
use uicom_net::Echo;

use crate::eventually;
use crate::wire::{PORT, PRESENT, SERVER, Wire, packet_in};

/// One answers no ARP request, and there is no route to the other.
const UNREACHABLE: [Ipv4Addr; 2] = [Ipv4Addr::new(10, 0, 0, 3), Ipv4Addr::new(192, 0, 2, 1)];

/// An echo server that has one TCP socket.
fn echo_server() -> Wire {
    Wire::new(|mut stack| {
        let mut echo = Echo::new(&mut stack, PORT, 1);
        let sockets = stack.sockets_mut().iter_mut();
        for socket in sockets.filter_map(|(_, socket)| tcp::Socket::downcast_mut(socket)) {
            socket.set_timeout(Some(smoltcp::time::Duration::from_millis(100)));
        }
        stack.run(|stack| echo.poll(stack))
    })
}

/// Sends a SYN or a datagram.
fn ask(wire: &mut Wire, src_addr: Ipv4Addr, protocol: IpProtocol) {
    const LEN: u8 = 20;
    let mut bytes = [0; LEN as usize];
    if protocol == IpProtocol::Tcp {
        let mut segment = TcpPacket::new_unchecked(&mut bytes);
        segment.set_src_port(1000);
        segment.set_dst_port(PORT);
        segment.set_header_len(LEN);
        segment.set_syn(true);
        segment.fill_checksum(&src_addr.into(), &SERVER.into());
    } else {
        let mut datagram = UdpPacket::new_unchecked(&mut bytes);
        datagram.set_src_port(1000);
        datagram.set_dst_port(PORT);
        datagram.set_len(LEN.into());
    }
    wire.send_packet(src_addr, protocol, &bytes);
}

/// Whether a SYN or a datagram has come back.
fn is_answered(wire: &mut Wire) -> bool {
    let frames = std::iter::from_fn(|| wire.from_server.try_recv().ok());
    frames.filter_map(packet_in).any(|mut packet| {
        packet.next_header() == IpProtocol::Udp
            || TcpPacket::new_unchecked(packet.payload_mut()).syn()
    })
}

fn recovers(protocol: IpProtocol) {
    for host in UNREACHABLE {
        let mut wire = echo_server();
        ask(&mut wire, host, protocol);
        eventually(|| {
            ask(&mut wire, PRESENT, protocol);
            is_answered(&mut wire)
        });
    }
}

#[test]
fn a_socket_listens_again_though_its_reset_cannot_be_sent() {
    recovers(IpProtocol::Tcp);
}

#[test]
fn an_echo_that_cannot_be_sent_does_not_stop_the_rest_for_good() {
    recovers(IpProtocol::Udp);
}
