//! The transmit copier, with a client that lies.

use std::net::Ipv4Addr;

use uicom::{Buffer, Error, Pool, Source};
use uicom_host::{Member, System};
use uicom_net::tx_copier::{Sender, TxCopier};
use uicom_net::{DropReason, FrameReceiver, FrameSender, Part};

use crate::{eventually, mac, ring};

const OWN: [u8; 4] = [10, 0, 0, 1];
const OTHER: [u8; 4] = [10, 0, 0, 2];
const BY_MAC: Sender = Sender::new([2, 0, 0, 0, 0, 1]);
const BY_BOTH: Sender = BY_MAC.ipv4(Ipv4Addr::from_octets(OWN));
const CREDITS: usize = 6;
const MUX_DEPTH: usize = 4;

/// The test polls the copier itself, so that it knows what has been done.
struct Rig {
    copier: TxCopier,
    client: FrameSender,
    pool: Pool,
    mux: FrameReceiver,
}

impl Rig {
    /// The client's pool is `own`, or by a mistake `card`.
    fn new(sender: Sender, pool: &str) -> Self {
        let system = System::new();
        let [client, copier, mux] = ["client", "copier", "mux"].map(|name| system.domain(name));
        let mut members = vec![Member::new("copier", CREDITS as u32), Member::new("mux", 0)];
        members.extend((pool == "card").then(|| Member::new("client", 1)));
        system.add_pool("card", 2048, &members).unwrap();
        // The multiplexer could take the client's own buffers, if the copier were to pass them on.
        let members = [("client", 16), ("copier", 0), ("mux", 0)];
        let members = members.map(|(name, credits)| Member::new(name, credits));
        system.add_pool("own", 2048, &members).unwrap();
        system.set_options("tx", ring(16));
        let (to_mux, from_copier) = copier.connect_to(mux, ring(MUX_DEPTH));
        let (listener, card) = (copier.listen("tx").unwrap(), copier.pool("card").unwrap());
        Self {
            copier: TxCopier::new(to_mux, listener, card, sender).unwrap(),
            client: FrameSender::new(client.connect("tx").unwrap()),
            pool: client.pool(pool).unwrap(),
            mux: FrameReceiver::new(from_copier),
        }
    }

    fn send(&mut self, bytes: &[u8]) {
        let mut frame = self.pool.try_alloc().unwrap();
        frame.fill(bytes).unwrap();
        self.client.try_send(frame).unwrap();
        self.copier.poll().unwrap();
    }

    /// Sends a frame, and says why it was dropped if it did not come through unchanged.
    fn verdict(&mut self, bytes: &[u8]) -> Result<(), DropReason> {
        let before = self.copier.drops();
        self.send(bytes);
        let after = self.copier.drops();
        let new = after
            .iter()
            .find(|&(reason, count)| count > before.of(reason));
        let expected = new.is_none().then(|| bytes.to_vec());
        assert_eq!(self.mux.try_recv().ok().as_ref().map(contents), expected);
        new.map_or(Ok(()), |(reason, _)| Err(reason))
    }
}

fn contents(frame: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; frame.len()];
    frame.read_bytes(0, &mut bytes).unwrap();
    bytes
}

fn ethernet(source: u8, ethertype: u16, payload: &[u8]) -> Vec<u8> {
    [&mac(9)[..], &mac(source), &ethertype.to_be_bytes(), payload].concat()
}

fn ipv4(source: [u8; 4]) -> Vec<u8> {
    [
        &[0x45, 0, 0, 20, 0, 0, 0, 0, 64, 17, 0, 0][..],
        &source,
        &OTHER,
    ]
    .concat()
}

fn arp(hardware: u8, address: [u8; 4]) -> Vec<u8> {
    [
        &[0, 1, 8, 0, 6, 4, 0, 2][..],
        &mac(hardware),
        &address,
        &mac(9),
        &OTHER,
    ]
    .concat()
}

#[test]
fn only_frames_from_the_clients_own_addresses_pass() {
    let (forged, malformed) = (Err(DropReason::Forged), Err(DropReason::Malformed));
    let tagged = [&[0, 0, 8, 0][..], &ipv4(OTHER)].concat();
    let snap = [&[0xaa, 0xaa, 3, 0, 0, 0, 8, 0][..], &ipv4(OTHER)].concat();
    let tagged_arp = |hardware| [&[0, 0, 0x81, 0, 0, 0, 8, 6][..], &arp(hardware, OWN)].concat();
    let snap_arp = [&[0xaa, 0xaa, 3, 0, 0, 0, 8, 6][..], &arp(2, OWN)].concat();
    let mut rigs = [BY_MAC, BY_BOTH].map(|sender| Rig::new(sender, "own"));
    for (frame, verdicts) in [
        (ethernet(1, 0x0800, &ipv4(OWN)), [Ok(()), Ok(())]),
        (ethernet(2, 0x0800, &ipv4(OWN)), [forged, forged]),
        (ethernet(1, 0x0800, &ipv4(OTHER)), [Ok(()), forged]),
        (ethernet(1, 0x0800, &ipv4([0; 4])), [Ok(()), forged]),
        // The card would pad it to another address.
        (ethernet(1, 0x0800, &ipv4(OWN)[..15]), [Ok(()), malformed]),
        (ethernet(1, 0x0806, &arp(1, OWN)), [Ok(()), Ok(())]),
        (ethernet(2, 0x0806, &arp(1, OWN)), [forged, forged]),
        (ethernet(1, 0x0806, &arp(2, OWN)), [forged, forged]),
        (ethernet(1, 0x0806, &arp(1, OTHER)), [Ok(()), forged]),
        (
            ethernet(1, 0x0806, &arp(1, OWN)[..17]),
            [malformed, malformed],
        ),
        (ethernet(1, 0x8100, &tagged), [Ok(()), forged]),
        (ethernet(1, snap.len() as u16, &snap), [Ok(()), forged]),
        (ethernet(1, 0x88a8, &tagged_arp(1)), [Ok(()), forged]),
        (ethernet(1, 0x88a8, &tagged_arp(2)), [forged, forged]),
        (ethernet(1, 36, &snap_arp), [forged, forged]),
        (ethernet(1, 0x88b5, &[0; 1501]), [malformed, malformed]),
        (mac(9).to_vec(), [malformed, malformed]),
    ] {
        let found = rigs.each_mut().map(|rig| rig.verdict(&frame));
        assert_eq!(found, verdicts, "{frame:02x?}");
    }
}

#[test]
fn a_client_cannot_change_a_frame_that_has_been_checked() {
    let (mut rig, honest) = (Rig::new(BY_BOTH, "own"), ethernet(1, 0x0800, &ipv4(OWN)));
    rig.send(&honest);
    for word in rig.pool.data_words() {
        word.store(u64::MAX, std::sync::atomic::Ordering::Relaxed);
    }
    assert_eq!(contents(&rig.mux.try_recv().unwrap()), honest);
}

#[test]
fn a_client_that_could_reach_the_copies_is_cut_off() {
    let mut rig = Rig::new(BY_BOTH, "card");
    rig.send(&ethernet(1, 0x0800, &ipv4(OWN)));
    assert_eq!(rig.client.check(), Err(Error::PeerMisbehaved));
    assert_eq!(rig.mux.try_recv().unwrap_err(), Error::Empty);
}

#[test]
fn frames_wait_for_room_and_for_credits_and_none_is_lost() {
    let mut rig = Rig::new(BY_MAC, "own");
    (0..16).for_each(|number| rig.send(&ethernet(1, 0x88b5, &[number])));
    assert!(!rig.copier.is_ready());

    let mut held = Vec::new();
    while held.len() < CREDITS {
        held.push(rig.mux.try_recv().unwrap());
        rig.copier.poll().unwrap();
    }
    assert_eq!(rig.mux.try_recv().unwrap_err(), Error::Empty);
    let mut numbers = Vec::from_iter(held.drain(..).map(crate::mark_of));
    while numbers.len() < 16 {
        eventually(|| rig.copier.is_ready());
        rig.copier.poll().unwrap();
        (rig.mux
            .try_recv_batch(16, |frame| numbers.push(crate::mark_of(frame))))
        .unwrap();
    }
    assert_eq!(numbers, Vec::from_iter(0..16));
    assert_eq!(rig.copier.drops().total(), 0);
}
