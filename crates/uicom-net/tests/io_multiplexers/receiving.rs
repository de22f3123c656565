use std::thread::{self, JoinHandle};
use std::time::Duration;

use uicom::{Buffer, Error, Pool, Wait};
use uicom_host::{Domain, Member, System};
use uicom_net::rx_mux::{self, Route};
use uicom_net::{FrameReceiver, FrameSender, copier};

use crate::{PATIENCE, eventually, frame, mac, mark_of, ring};

const CREDITS: u32 = 64;
const COPIER_CREDITS: u32 = 8;
const DEPTH: usize = 16;

/// Client `a` is trusted and has address 1. Client `b` is behind a copier, and has address 2.
struct Rig {
    system: System,
    driver: FrameSender,
    pool: Pool,
    mux: Domain,
    mux_thread: JoinHandle<Result<(), Error>>,
}

impl Rig {
    fn new() -> Self {
        let system = System::new();
        let [driver, mux, copier] = ["driver", "mux", "copier"].map(|name| system.domain(name));
        let members = [("driver", CREDITS), ("mux", 8), ("a", 0), ("copier", 0)];
        let members = members.map(|(name, credits)| Member::new(name, credits));
        system.add_pool("card", 2048, &members).unwrap();
        let members = [Member::new("copier", COPIER_CREDITS), Member::new("b", 0)];
        system.add_pool("b", 2048, &members).unwrap();
        system
            .set_options("rx", ring(DEPTH))
            .set_options("b", ring(DEPTH));

        let (clients, client) = (mux.listen("rx").unwrap(), copier.listen("b").unwrap());
        let from_mux = copier.connect("rx").unwrap();
        let (from_driver, to_mux) = mux.connect_to(driver, ring(DEPTH));
        from_driver.set_wait(Wait::Block).unwrap();
        let routes = [Route::new("a", mac(1)), Route::new("copier", mac(2))];
        let (card, private) = (mux.pool("card").unwrap(), copier.pool("b").unwrap());
        thread::spawn(move || copier::run(from_mux, client, private));
        Self {
            mux_thread: thread::spawn(move || rx_mux::run(from_driver, clients, card, &routes)),
            driver: FrameSender::new(to_mux),
            pool: driver.pool("card").unwrap(),
            system,
            mux,
        }
    }

    /// Starts a client, and waits until frames reach it.
    fn join(&mut self, name: &str) -> (Domain, FrameReceiver) {
        let (service, number) = if name == "a" { ("rx", 1) } else { ("b", 2) };
        let domain = self.system.domain(name);
        let mut client = FrameReceiver::new(domain.connect(service).unwrap());
        eventually(|| {
            self.send(mac(number), 0);
            client.recv_until(Duration::from_millis(20)).is_ok()
        });
        self.send(mac(number), 1);
        while next(&mut client) == 0 {}
        (domain, client)
    }

    fn send(&mut self, destination: [u8; 6], mark: u8) {
        let frame = frame(self.pool, destination, mark, 100);
        self.driver.post_until(frame, PATIENCE).unwrap();
    }
}

fn next(client: &mut FrameReceiver) -> u8 {
    mark_of(client.recv_until(PATIENCE).unwrap())
}

#[test]
fn a_frame_reaches_its_addressee_alone_and_a_broadcast_everyone() {
    let mut rig = Rig::new();
    let ((_, mut a), (_, mut b)) = (rig.join("a"), rig.join("b"));
    for (mark, to) in (1..).zip([mac(1), mac(2), mac(3), [0xff; 6], mac(2), mac(1)]) {
        rig.send(to, mark);
    }
    assert_eq!([(); 3].map(|()| next(&mut a)), [1, 4, 6]);
    assert_eq!([(); 3].map(|()| next(&mut b)), [2, 4, 5]);
    eventually(|| rig.pool.available() == CREDITS as usize);
}

#[test]
fn a_client_that_takes_nothing_holds_up_nobody() {
    let mut rig = Rig::new();
    let (_stalled, (_, mut b)) = (rig.join("a"), rig.join("b"));
    for mark in 0..=255 {
        rig.send(mac(1), mark);
        rig.send(mac(2), mark);
        assert_eq!(next(&mut b), mark);
    }
}

#[test]
fn a_client_behind_a_copier_can_hoard_none_of_the_drivers_buffers() {
    let mut rig = Rig::new();
    let ((_, mut a), (domain, mut b)) = (rig.join("a"), rig.join("b"));
    let hoard = Vec::from_iter((0..COPIER_CREDITS).map(|_| {
        rig.send(mac(2), 0);
        b.recv_until(PATIENCE).unwrap()
    }));
    assert!(
        hoard
            .iter()
            .all(|frame| frame.pool() == domain.pool("b").ok())
    );
    for mark in 0..=255 {
        rig.send(mac(2), mark);
        rig.send(mac(1), mark);
        assert_eq!(next(&mut a), mark);
    }
    eventually(|| rig.pool.available() == CREDITS as usize);
}

#[test]
fn a_client_that_crashes_loses_its_frames_and_comes_back() {
    let mut rig = Rig::new();
    for (name, number) in [("a", 1), ("b", 2), ("a", 1), ("b", 2)] {
        let (domain, mut client) = rig.join(name);
        (0..4).for_each(|mark| rig.send(mac(number), mark));
        std::mem::forget(client.recv_until(PATIENCE).unwrap());
        domain.crash();
        eventually(|| rig.pool.available() == CREDITS as usize);
    }
}

#[test]
fn a_client_that_is_not_listed_is_turned_away() {
    let rig = Rig::new();
    let mut stranger = FrameReceiver::new(rig.system.domain("c").connect("rx").unwrap());
    assert_eq!(
        stranger.recv_until(PATIENCE).unwrap_err(),
        Error::PeerMisbehaved
    );
}

#[test]
fn a_burst_rings_once_and_an_idle_multiplexer_sleeps() {
    let mut rig = Rig::new();
    let (_, mut a) = rig.join("a");
    // What a client writes on this connection must not keep it awake either.
    a.signal().unwrap();
    a.try_send(()).unwrap();
    let is_asleep = || {
        let before = rig.mux.counters();
        thread::sleep(Duration::from_millis(100));
        rig.mux.counters() == before
    };
    eventually(is_asleep);

    let before = rig.mux.counters();
    let frames = Vec::from_iter((0..DEPTH).map(|_| frame(rig.pool, mac(1), 0, 100)));
    rig.driver.post_batch(frames).unwrap();
    eventually(|| (rig.mux.counters() - before).sleeps > 0);
    let taken: Vec<Buffer> = (0..DEPTH)
        .map(|_| a.recv_until(PATIENCE).unwrap())
        .collect();
    let during = rig.mux.counters() - before;
    assert!(
        during.received <= 2 && during.sent <= 2,
        "{during:?} for {taken:?}"
    );
}

#[test]
fn it_ends_with_the_driver() {
    let rig = Rig::new();
    drop(rig.driver);
    assert_eq!(rig.mux_thread.join().unwrap(), Ok(()));
}
