//! Checking a frame, and finding out which socket it is for.

use core::net::{Ipv4Addr, SocketAddrV4};

use smoltcp::wire::{
    ArpPacket, EthernetAddress, EthernetFrame, EthernetProtocol, IPV4_HEADER_LEN, IpProtocol,
    Ipv4Packet, TcpPacket, UdpPacket,
};

use crate::DropReason::{self, BadChecksum, Malformed, NotForUs, Unsupported};

/// The two ends of a connection, or of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flow {
    pub(crate) remote: SocketAddrV4,
    pub(crate) local: SocketAddrV4,
}

/// What an intact frame holds.
#[derive(Clone, Copy)]
pub(crate) enum Packet<'a> {
    Arp {
        target: Ipv4Addr,
    },
    /// A request for a connection.
    Syn(Flow),
    /// Any other segment.
    Tcp(Flow),
    Udp(Flow, &'a [u8]),
    /// ICMP, or another protocol on IPv4.
    Other,
}

/// Reads a frame that the host with the address `mac` has received.
#[inline]
pub(crate) fn parse(frame: &[u8], mac: EthernetAddress) -> Result<Packet<'_>, DropReason> {
    let frame = EthernetFrame::new_checked(frame).or(Err(Malformed))?;
    if frame.dst_addr() != mac && frame.dst_addr().is_unicast() {
        return Err(NotForUs);
    }
    match frame.ethertype() {
        EthernetProtocol::Ipv4 => parse_ipv4(frame.payload()),
        EthernetProtocol::Arp => {
            let packet = ArpPacket::new_checked(frame.payload()).or(Err(Malformed))?;
            let target = <[u8; 4]>::try_from(packet.target_protocol_addr()).or(Err(Unsupported))?;
            Ok(Packet::Arp {
                target: target.into(),
            })
        }
        _ => Err(Unsupported),
    }
}

#[inline]
fn parse_ipv4(bytes: &[u8]) -> Result<Packet<'_>, DropReason> {
    let packet = Ipv4Packet::new_checked(bytes).or(Err(Malformed))?;
    let header_len = usize::from(packet.header_len());
    if packet.version() != 4 || header_len < IPV4_HEADER_LEN {
        return Err(Malformed);
    }
    let (header, options) = bytes[..header_len].split_at(IPV4_HEADER_LEN);
    if checksum(sum(header) + sum(options)) != 0 {
        return Err(BadChecksum);
    }
    if packet.more_frags() || packet.frag_offset() != 0 {
        return Err(Unsupported);
    }
    let flow = |remote, local| Flow {
        remote: SocketAddrV4::new(packet.src_addr(), remote),
        local: SocketAddrV4::new(packet.dst_addr(), local),
    };
    let body = packet.payload();
    match packet.next_header() {
        IpProtocol::Udp => {
            let datagram = UdpPacket::new_checked(body).or(Err(Malformed))?;
            let body = &body[..datagram.len().into()];
            // A checksum of 0 means that the sender computed none.
            if datagram.checksum() != 0 && body_checksum(header, body) != 0 {
                return Err(BadChecksum);
            }
            let flow = flow(datagram.src_port(), datagram.dst_port());
            Ok(Packet::Udp(flow, datagram.payload()))
        }
        IpProtocol::Tcp => {
            let segment = TcpPacket::new_checked(body).or(Err(Malformed))?;
            if body_checksum(header, body) != 0 {
                return Err(BadChecksum);
            }
            let flow = flow(segment.src_port(), segment.dst_port());
            Ok(match segment.syn() && !segment.ack() {
                true => Packet::Syn(flow),
                false => Packet::Tcp(flow),
            })
        }
        _ => Ok(Packet::Other),
    }
}

/// The checksum of a TCP segment or UDP datagram that follows the IPv4 header `header`.
#[inline(always)]
pub(crate) fn body_checksum(header: &[u8], body: &[u8]) -> u16 {
    let (protocol, addresses) = (u16::from(header[9]), &header[12..20]);
    let [protocol, len] = [protocol, body.len() as u16].map(|word| u128::from(word.to_be()));
    checksum(sum(addresses) + protocol + len + sum(body))
}

/// Adds `bytes` up for [`checksum`], eight at a time. RFC 1071 shows that neither the width nor the
/// byte order of the words matters.
#[inline(always)]
pub(crate) fn sum(bytes: &[u8]) -> u128 {
    let (words, rest) = bytes.as_chunks();
    let (pairs, rest) = rest.as_chunks();
    let words = words
        .iter()
        .map(|word| u128::from(u64::from_ne_bytes(*word)));
    let pairs = pairs
        .iter()
        .map(|pair| u32::from(u16::from_ne_bytes(*pair)));
    let last = rest
        .first()
        .map_or(0, |&byte| u16::from_ne_bytes([byte, 0]));
    words.sum::<u128>() + u128::from(pairs.sum::<u32>() + u32::from(last))
}

/// The Internet checksum of what has this [`sum`]. It is 0 if that included a correct checksum.
#[inline(always)]
pub(crate) fn checksum(sum: u128) -> u16 {
    let (sum, carry) = (sum as u64).overflowing_add((sum >> 64) as u64);
    let sum = sum + u64::from(carry);
    // Adding a word to itself with its halves swapped leaves their sum, with its carry, on top.
    let sum = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    let sum = (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16;
    u16::from_be(!sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_smoltcps_at_every_length() {
        let patterns: [fn(usize) -> u8; 3] = [|_| 0, |_| 0xff, |at| (at * at / 3 + 0xc5) as u8];
        for pattern in patterns {
            let bytes: [u8; crate::MAX_FRAME] = core::array::from_fn(pattern);
            for len in 0..=bytes.len() {
                let expected = !smoltcp::wire::checksum::data(&bytes[..len]);
                assert_eq!(checksum(sum(&bytes[..len])), expected, "{len}");
            }
        }
    }
}
