//! What the parts count, and how they get over the loss of the part nearer the card. The tests poll
//! each part themselves, so that they know what it has done.

use uicom::{Error, Pool, Select, Source};
use uicom_host::{Domain, Member, System};
use uicom_net::DropReason::{self, *};
use uicom_net::copier::Copier;
use uicom_net::rx_mux::{Route, RxMux};
use uicom_net::tx_mux::{Share, TxMux};
use uicom_net::{FrameReceiver, FrameSender, MAX_FRAME, Part};

use crate::{PATIENCE, frame, mac, mark_of, ring};

const DEPTH: usize = 4;
const ROUTES: [Route; 2] = [
    Route::new("client", [2, 0, 0, 0, 0, 1]),
    Route::new("absent", [2, 0, 0, 0, 0, 2]),
];
const SHARES: [Share; 1] = [Share::new("client")];

/// A `part` with two credits, between the services `card` of a `driver` and `part` of its own.
fn system() -> (System, Domain) {
    let system = System::new();
    let members = [("driver", 32), ("part", 2), ("client", 32)];
    let members = members.map(|(name, credits)| Member::new(name, credits));
    system.add_pool("card", 2048, &members).unwrap();
    system
        .set_options("driver", ring(16))
        .set_options("part", ring(DEPTH));
    let part = system.domain("part");
    (system, part)
}

fn pool(domain: Domain) -> Pool {
    domain.pool("card").unwrap()
}

fn counted(part: &mut impl Part) -> Vec<(DropReason, u64)> {
    while part.poll().unwrap() {}
    part.drops().iter().collect()
}

/// Waits and polls as `run` would, until `done`.
fn run_until<T>(part: &mut impl Part, mut done: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(outcome) = done() {
            return outcome;
        }
        Select::new()
            .ready_until(&mut [&mut *part], PATIENCE)
            .unwrap();
        part.poll().unwrap();
    }
}

#[test]
fn the_receive_multiplexer_counts_each_frame_that_it_drops() {
    let (system, part) = system();
    let driver = system.domain("driver");
    let (from_driver, to_mux) = part.connect_to(driver, ring(16));
    let mut mux = RxMux::new(
        from_driver,
        part.listen("part").unwrap(),
        pool(part),
        &ROUTES,
    )
    .unwrap();
    let _client = system.domain("client").connect("part").unwrap();
    let mut to_mux = FrameSender::new(to_mux);
    // The client has room for two broadcasts, which take the credits, and two frames of its own.
    let frames = [([0xff; 6], 3), (mac(1), 7), (mac(2), 2), (mac(3), 3)];
    for (to, count) in frames {
        (to_mux.post_batch((0..count).map(|_| frame(pool(driver), to, 0, 100)))).unwrap();
    }
    to_mux.post(frame(pool(driver), mac(1), 0, 5)).unwrap();
    assert_eq!(
        counted(&mut mux),
        [
            (Malformed, 1),
            (NotForUs, 3),
            (NoClient, 2),
            (RingFull, 5),
            (NoCredit, 1)
        ]
    );
}

#[test]
fn the_receive_copier_counts_each_frame_that_it_drops() {
    let (system, part) = system();
    let driver = system.domain("driver");
    let (from_mux, to_copier) = part.connect_to(driver, ring(16));
    let mut copier = Copier::new(from_mux, part.listen("part").unwrap(), pool(part)).unwrap();
    let mut to_copier = FrameSender::new(to_copier);
    let mut send = |lens: &[usize]| {
        let frames = lens.iter().map(|&len| frame(pool(driver), mac(1), 0, len));
        to_copier.post_batch(frames).unwrap();
    };
    send(&[100; 4]);
    assert_eq!(counted(&mut copier), [(NoClient, 4)]);
    let _client = system.domain("client").connect("part").unwrap();
    send(&[MAX_FRAME + 1, 100, 100, 100, 100, 100]);
    assert_eq!(
        counted(&mut copier),
        [(Malformed, 1), (NoClient, 4), (NoCredit, 3)]
    );
}

#[test]
fn the_transmit_multiplexer_counts_each_frame_that_it_drops() {
    let (system, part) = system();
    let members = [Member::new("client", 1), Member::new("part", 0)];
    system.add_pool("not the driver's", 2048, &members).unwrap();
    let (to_driver, _from_mux) = part.connect_to(system.domain("driver"), ring(16));
    let mut mux = TxMux::new(to_driver, part.listen("part").unwrap(), &SHARES).unwrap();
    let client = system.domain("client");
    let (card, foreign) = (pool(client), client.pool("not the driver's").unwrap());
    let frames = [
        (card, 13),
        (foreign, 100),
        (card, MAX_FRAME + 1),
        (card, 100),
    ];
    let mut to_mux = FrameSender::new(client.connect("part").unwrap());
    (to_mux.post_batch(frames.map(|(pool, len)| frame(pool, mac(9), 0, len)))).unwrap();
    assert_eq!(counted(&mut mux), [(Malformed, 2), (WrongPool, 1)]);
}

#[test]
fn a_part_follows_a_driver_that_crashes_again_and_again_and_its_frames_wait() {
    let (system, part) = system();
    let to_driver = part.reconnecting("driver").unwrap();
    let mut mux = TxMux::new(to_driver, part.listen("part").unwrap(), &SHARES).unwrap();
    let client = system.domain("client");
    let mut to_mux = FrameSender::new(client.connect("part").unwrap());
    // The later crashes come sooner than the multiplexer may connect again.
    for mark in 0..8 {
        let driver = system.domain("driver");
        let mut listener = driver.listen("driver").unwrap();
        to_mux.post(frame(pool(client), mac(9), mark, 100)).unwrap();
        let mut from_mux = FrameReceiver::new(run_until(&mut mux, || listener.try_accept().ok()));
        assert_eq!(
            mark_of(run_until(&mut mux, || from_mux.try_recv().ok())),
            mark
        );
        driver.crash();
    }
    assert_eq!(mux.drops().total(), 0);
}

#[test]
fn a_part_that_has_been_cut_off_does_not_come_back() {
    let (system, part) = system();
    let from_mux = part.reconnecting("driver").unwrap();
    let mut copier = Copier::new(from_mux, part.listen("part").unwrap(), pool(part)).unwrap();
    let mut listener = system.domain("driver").listen("driver").unwrap();
    listener.accept().unwrap().cut_off();
    assert!(copier.is_ready());
    assert_eq!(copier.poll(), Err(Error::PeerMisbehaved));
}
