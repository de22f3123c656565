//! Forwarding UDP for QEMU.
//!
//! A restricted user network drops every datagram of the guest's, replies included, and an
//! unrestricted one would let the guest out. So the tool joins the guest's wire too. It sends only
//! to ports of 127.0.0.1 from which a datagram has come.

use std::collections::HashSet;
use std::io::{self, BufReader};
use std::iter::zip;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr, IpProtocol, Ipv4Packet,
    Ipv4Repr, UdpPacket, UdpRepr,
};

use super::relay::{Relay, read_frame, write_frame};
use crate::machine::{Forward, HOST_ADDRESS as HOST};

/// What the user network answers to ARP for the host.
const HOST_MAC: EthernetAddress = EthernetAddress([0x52, 0x55, 10, 0, 2, 2]);
/// The longest datagram that fits one frame. Longer ones are dropped.
const MAX_DATAGRAM: usize = 1472;
/// How often a thread with nothing to do looks whether the run has ended.
const PATIENCE: Duration = Duration::from_millis(50);

struct Port {
    socket: UdpSocket,
    guest: SocketAddrV4,
    /// Broadcast, until the guest has sent something.
    mac: Mutex<EthernetAddress>,
    /// The ports from which datagrams have come, which the guest sees as the host's.
    senders: Mutex<HashSet<u16>>,
}

/// QEMU is to connect to the relay's address.
pub(super) fn relay(forwards: &[&Forward], sockets: Vec<UdpSocket>) -> io::Result<Relay> {
    let ports = zip(forwards, sockets).map(|(forward, socket)| Port::new(socket, forward.guest));
    let ports = ports.collect::<io::Result<Vec<_>>>()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Relay::start(listener, move |wire, ended| serve(wire, &ports, ended))
}

fn serve(wire: TcpStream, ports: &[Port], ended: &AtomicBool) -> io::Result<()> {
    wire.set_nodelay(true)?;
    let (mut from_guest, to_guest) = (BufReader::new(&wire), &Mutex::new(&wire));
    thread::scope(|scope| {
        for port in ports {
            scope.spawn(move || port.pass_inwards(to_guest, ended));
        }
        let mut frame = Vec::new();
        loop {
            read_frame(&mut from_guest, &mut frame)?;
            pass_outwards(&frame, ports);
        }
    })
}

fn pass_outwards(frame: &[u8], ports: &[Port]) -> Option<()> {
    let frame = EthernetFrame::new_checked(frame).ok()?;
    let packet = Ipv4Packet::new_checked(frame.payload()).ok()?;
    let kind = (frame.ethertype(), packet.next_header(), packet.dst_addr());
    if kind != (EthernetProtocol::Ipv4, IpProtocol::Udp, HOST) || packet.frag_offset() != 0 {
        return None;
    }
    let datagram = UdpPacket::new_checked(packet.payload()).ok()?;
    let source = SocketAddrV4::new(packet.src_addr(), datagram.src_port());
    let has_asked = |port: &&Port| port.senders.lock().unwrap().contains(&datagram.dst_port());
    let port = ports
        .iter()
        .filter(|port| port.guest == source)
        .find(has_asked)?;
    *port.mac.lock().unwrap() = frame.src_addr();
    let sender = (Ipv4Addr::LOCALHOST, datagram.dst_port());
    port.socket
        .send_to(datagram.payload(), sender)
        .ok()
        .map(drop)
}

impl Port {
    fn new(socket: UdpSocket, guest: SocketAddrV4) -> io::Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            socket,
            guest,
            mac: Mutex::new(EthernetAddress::BROADCAST),
            senders: Mutex::default(),
        })
    }

    fn pass_inwards(&self, wire: &Mutex<&TcpStream>, ended: &AtomicBool) -> io::Result<()> {
        let mut bytes = [0; MAX_DATAGRAM + 1];
        while !ended.load(Relaxed) {
            if let Ok((len @ ..=MAX_DATAGRAM, sender)) = self.socket.recv_from(&mut bytes)
                && sender.ip() == Ipv4Addr::LOCALHOST
            {
                self.senders.lock().unwrap().insert(sender.port());
                let frame = self.frame(sender.port(), &bytes[..len]);
                write_frame(&wire.lock().unwrap(), &frame)?;
            }
        }
        Ok(())
    }

    fn frame(&self, src_port: u16, payload: &[u8]) -> Vec<u8> {
        let udp = UdpRepr {
            src_port,
            dst_port: self.guest.port(),
        };
        let ip = Ipv4Repr {
            src_addr: HOST,
            dst_addr: *self.guest.ip(),
            next_header: IpProtocol::Udp,
            payload_len: udp.header_len() + payload.len(),
            hop_limit: 64,
        };
        let ethernet = EthernetRepr {
            src_addr: HOST_MAC,
            dst_addr: *self.mac.lock().unwrap(),
            ethertype: EthernetProtocol::Ipv4,
        };
        let len = ethernet.buffer_len() + ip.buffer_len() + ip.payload_len;
        let checksums = ChecksumCapabilities::default();
        let mut frame = EthernetFrame::new_unchecked(vec![0; len]);
        ethernet.emit(&mut frame);
        let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
        ip.emit(&mut packet, &checksums);
        udp.emit(
            &mut UdpPacket::new_unchecked(packet.payload_mut()),
            &ip.src_addr.into(),
            &ip.dst_addr.into(),
            payload.len(),
            |room| room.copy_from_slice(payload),
            &checksums,
        );
        frame.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Swaps the IP addresses and the ports.
    fn reply(mut frame: Vec<u8>) -> Vec<u8> {
        frame[26..34].rotate_left(4);
        frame[34..38].rotate_left(2);
        frame
    }

    #[test]
    fn a_guest_reaches_only_a_port_that_has_sent_to_it() -> io::Result<()> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = Port::new(socket, "10.0.2.15:7".parse().unwrap())?;
        let listener = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let number = listener.local_addr()?.port();
        let [unasked, asked] = [b"no", b"ok"].map(|text| reply(port.frame(number, text)));
        let ports = [port];
        assert_eq!(pass_outwards(&unasked, &ports), None);
        ports[0].senders.lock().unwrap().insert(number);
        assert_eq!(pass_outwards(&asked, &ports), Some(()));
        let mut bytes = [0; 2];
        listener.recv(&mut bytes)?;
        assert_eq!(&bytes, b"ok");
        Ok(())
    }
}
