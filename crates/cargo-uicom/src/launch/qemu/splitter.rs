//! Letting a guest reach some ports of the host's loopback address.
//!
//! QEMU's user network lets a guest reach either everything or nothing. So there is one of each
//! kind, and the tool stands between them and the guest. The open one gets only ARP and the packets
//! for those ports. The restricted one gets the rest, and refuses it as it always does.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use smoltcp::wire::{EthernetFrame, EthernetProtocol, IPV4_HEADER_LEN, IpProtocol, Ipv4Packet};

use crate::launch::relay::{Relay, read_frame, write_frame};
use crate::machine::{HOST_ADDRESS, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Guest,
    Restricted,
    Open,
}

/// Gives the relays to which QEMU is to connect the guest, the restricted network and the open one.
pub(super) fn relays(ports: &[Reach]) -> io::Result<[Relay; 3]> {
    let wires = Arc::new([const { Mutex::new(None::<TcpStream>) }; 3]);
    let start = |from: Side| {
        let (wires, ports) = (wires.clone(), ports.to_vec());
        Relay::start(
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            move |wire, _| {
                wire.set_nodelay(true)?;
                *wires[from as usize].lock().unwrap() = Some(wire.try_clone()?);
                let (mut wire, mut frame) = (BufReader::new(wire), Vec::new());
                loop {
                    read_frame(&mut wire, &mut frame)?;
                    for to in destinations(from, &frame, &ports) {
                        if let Some(wire) = &*wires[*to as usize].lock().unwrap() {
                            write_frame(wire, &frame)?;
                        }
                    }
                }
            },
        )
    };
    Ok([
        start(Side::Guest)?,
        start(Side::Restricted)?,
        start(Side::Open)?,
    ])
}

fn destinations(from: Side, frame: &[u8], ports: &[Reach]) -> &'static [Side] {
    let is_arp =
        EthernetFrame::new_checked(frame).is_ok_and(|it| it.ethertype() == EthernetProtocol::Arp);
    match from {
        Side::Restricted | Side::Open => &[Side::Guest],
        Side::Guest if is_arp => &[Side::Restricted, Side::Open],
        Side::Guest if port_of_host(frame).is_some_and(|it| ports.contains(&it)) => &[Side::Open],
        Side::Guest => &[Side::Restricted],
    }
}

/// The port of the host that `frame` is for, if nothing in it could make QEMU think otherwise.
fn port_of_host(frame: &[u8]) -> Option<Reach> {
    let frame = EthernetFrame::new_checked(frame).ok()?;
    let packet = Ipv4Packet::new_checked(frame.payload()).ok()?;
    // Options could hold a route, and a later fragment could overwrite the port.
    let is_plain = (frame.ethertype(), packet.version()) == (EthernetProtocol::Ipv4, 4)
        && usize::from(packet.header_len()) == IPV4_HEADER_LEN
        && !packet.more_frags()
        && packet.frag_offset() == 0;
    if !is_plain || packet.dst_addr() != HOST_ADDRESS {
        return None;
    }
    let port = u16::from_be_bytes(*packet.payload().get(2..)?.first_chunk()?);
    match packet.next_header() {
        IpProtocol::Tcp => Some(Reach::Tcp(port)),
        IpProtocol::Udp => Some(Reach::Udp(port)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_packet_for_a_named_port_goes_to_the_open_network() {
        type Change = fn(&mut Ipv4Packet<&mut [u8]>);
        let route = |change: Change| {
            let mut frame = EthernetFrame::new_unchecked([0; 14 + 32]);
            frame.set_ethertype(EthernetProtocol::Ipv4);
            let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
            packet.set_version(4);
            packet.set_header_len(20);
            packet.set_total_len(32);
            packet.set_next_header(IpProtocol::Tcp);
            packet.set_dst_addr(HOST_ADDRESS);
            packet.payload_mut().copy_from_slice(&[0, 80].repeat(6));
            change(&mut packet);
            destinations(Side::Guest, frame.as_ref(), &[Reach::Tcp(80)])
        };
        assert_eq!(route(|_| {}), [Side::Open]);
        let changes: [Change; 9] = [
            |it| it.payload_mut()[3] = 81,
            |it| it.set_next_header(IpProtocol::Udp),
            |it| it.set_next_header(IpProtocol::Icmp),
            |it| it.set_dst_addr(Ipv4Addr::new(10, 0, 2, 16)),
            |it| it.set_more_frags(true),
            |it| it.set_frag_offset(8),
            |it| it.set_header_len(24),
            |it| it.set_total_len(23),
            |it| it.set_version(6),
        ];
        for (index, change) in changes.into_iter().enumerate() {
            assert_eq!(route(change), [Side::Restricted], "{index}");
        }
    }
}
