//! The server, over a drive that finishes only what a test tells it to.

extern crate std;

use std::sync::{Arc, Mutex};
use std::vec::Vec;

use uicom::{Pending, Source};
use uicom_host::{Domain, Member, System};

use super::*;
use crate::BlockClient;
use Operation::{Flush, Read, Write};

const KIB: u64 = 1024;

#[derive(Default)]
struct State {
    room: usize,
    running: Vec<Request>,
    finished: Vec<(Request, Result<(), Failure>)>,
}

struct Manual(Arc<Mutex<State>>);

impl Drive for Manual {
    fn sectors(&self) -> u64 {
        1000
    }

    fn first_sector(&mut self) -> Result<[u8; SECTOR_SIZE], Error> {
        Ok([0; _])
    }

    fn has_room(&self) -> bool {
        let state = self.0.lock().unwrap();
        state.running.len() < state.room
    }

    fn start(&mut self, request: Request) {
        self.0.lock().unwrap().running.push(request);
    }

    fn take_finished(&mut self) -> Option<(Request, Result<(), Failure>)> {
        self.0.lock().unwrap().finished.pop()
    }

    fn source(&mut self) -> Option<&mut dyn Source> {
        None
    }
}

/// Client "a" has sectors 100 to 199, and "b" the next hundred.
struct Lab {
    system: System,
    drive: Arc<Mutex<State>>,
    /// A client with no partition, whose calls wake the server.
    stranger: BlockClient,
}

struct User {
    domain: Domain,
    pool: Pool,
    calls: BlockClient,
}

type Transfer = Pending<Result<Buffer, Failure>>;

impl Lab {
    fn new(room: usize) -> Self {
        let system = System::new();
        system.set_options("block", uicom::Geometry::new(256, 64));
        let member = |name| Member::new(name, 64);
        for (pool, members) in [("a", &["a"][..]), ("b", &["b"]), ("both", &["a", "b"])] {
            let members = Vec::from_iter(members.iter().chain(&["block"]).copied().map(member));
            system.add_pool(pool, 2048, &members).unwrap();
        }
        let drive = Arc::new(Mutex::new(State {
            room,
            ..State::default()
        }));
        let (listener, manual) = (
            system.domain("block").listen("block").unwrap(),
            Manual(drive.clone()),
        );
        let partitions = [
            Partition::range("a", 50 * KIB..100 * KIB),
            Partition::range("b", 100 * KIB..150 * KIB),
        ];
        std::thread::spawn(|| serve(listener, manual, partitions));
        let stranger = BlockClient::new(system.domain("stranger").connect("block").unwrap());
        Self {
            system,
            drive,
            stranger,
        }
    }

    fn client(&self, name: &str) -> User {
        let domain = self.system.domain(name);
        let mut calls = BlockClient::new(domain.connect("block").unwrap());
        assert_eq!(calls.sectors(), Ok(Ok(100)));
        let pool = domain.pool(name).unwrap();
        User {
            domain,
            pool,
            calls,
        }
    }

    /// What the drive has, once the server has done all that it can. Each round takes at most
    /// `BUDGET` calls, and one of ours is taken after one of every other client's.
    fn running(&mut self) -> Vec<(Operation, u64)> {
        for _ in 0..64 + BUDGET {
            assert_eq!(self.stranger.sectors(), Ok(Err(Failure::NoPartition)));
        }
        let state = self.drive.lock().unwrap();
        Vec::from_iter(state.running.iter().map(|it| (it.operation, it.sector)))
    }

    fn finish(&mut self, index: usize, outcome: Result<(), Failure>) -> Vec<(Operation, u64)> {
        let mut state = self.drive.lock().unwrap();
        let request = state.running.remove(index);
        state.finished.push((request, outcome));
        drop(state);
        self.running()
    }
}

impl User {
    fn buffer(&self, len: usize) -> Buffer {
        let mut buffer = self.pool.try_alloc().unwrap();
        buffer.narrow(..len).unwrap();
        buffer
    }

    fn write(&mut self, sector: u64, sectors: usize) -> Transfer {
        let buffer = self.buffer(sectors * SECTOR_SIZE);
        self.calls.start_write(sector, buffer).unwrap()
    }

    fn read(&mut self, sector: u64) -> Transfer {
        let buffer = self.buffer(SECTOR_SIZE);
        self.calls.start_read(sector, buffer).unwrap()
    }

    fn outcome(&mut self, transfer: Transfer) -> Result<(), Failure> {
        transfer.wait(&mut self.calls).unwrap().map(drop)
    }
}

#[test]
fn a_client_cannot_leave_its_partition() {
    let mut lab = Lab::new(8);
    let mut a = lab.client("a");
    let _allowed = [a.write(0, 1), a.write(96, 4)];
    let outside = [100, u64::MAX - 99, u64::MAX, 1 << 55].map(|sector| a.read(sector));
    let across = a.write(97, 4);
    let odd = [a.buffer(0), a.buffer(513), Buffer::default()].map(|it| a.calls.start_write(1, it));
    assert_eq!(lab.running(), [(Write, 100), (Write, 196)]);
    for transfer in outside.into_iter().chain([across]) {
        assert_eq!(a.outcome(transfer), Err(Failure::OutOfRange));
    }
    for transfer in odd {
        assert_eq!(a.outcome(transfer.unwrap()), Err(Failure::Misaligned));
    }
    assert_eq!(lab.stranger.flush(), Ok(Err(Failure::NoPartition)));
}

#[test]
fn two_clients_cannot_use_one_pool() {
    let mut lab = Lab::new(8);
    let [mut a, mut b] = ["a", "b"].map(|name| lab.client(name));
    (a.pool, b.pool) = (
        a.domain.pool("both").unwrap(),
        b.domain.pool("both").unwrap(),
    );
    let _first = a.read(0);
    lab.running();
    let second = b.read(0);
    assert_eq!(lab.running(), [(Read, 100)]);
    assert_eq!(b.outcome(second), Err(Failure::SharedPool));
}

#[test]
fn requests_run_together_unless_their_order_matters() {
    let mut lab = Lab::new(8);
    let mut a = lab.client("a");
    let _transfers = [a.write(0, 2), a.read(5), a.read(5), a.read(1)];
    let flush = a.calls.start_flush().unwrap();
    assert_eq!(lab.running(), [(Write, 100), (Read, 105), (Read, 105)]);
    assert_eq!(
        lab.finish(0, Ok(())),
        [(Read, 105), (Read, 105), (Read, 101)]
    );
    for _ in 0..3 {
        lab.finish(0, Ok(()));
    }
    assert_eq!(lab.running(), [(Flush, 0)]);
    assert!(!flush.is_ready(&a.calls));
    lab.finish(0, Ok(()));
    assert_eq!(flush.wait(&mut a.calls), Ok(Ok(())));

    let _transfer = a.write(9, 1);
    let _flush = a.calls.start_flush();
    assert_eq!(lab.running(), [(Write, 109)]);
}

#[test]
fn what_a_dead_client_sent_never_lands_on_its_next_instance() {
    let mut lab = Lab::new(8);
    let mut first = lab.client("a");
    let _transfers = [first.write(0, 1), first.write(0, 1), first.write(7, 1)];
    assert_eq!(lab.running(), [(Write, 100)]);
    first.domain.crash();

    let mut second = lab.client("a");
    let transfer = second.write(0, 1);
    assert_eq!(lab.running(), [(Write, 100)]);
    assert_eq!(lab.finish(0, Ok(())), [(Write, 100)]);
    assert_eq!(lab.finish(0, Ok(())), []);
    assert_eq!(second.outcome(transfer), Ok(()));

    // A call may also be read from the old ring after the new connection has been accepted.
    let _third = lab.client("a");
    let late = second.write(0, 1);
    assert_eq!(lab.running(), []);
    assert_eq!(second.outcome(late), Err(Failure::Replaced));
}

#[test]
fn a_flood_is_bounded_and_takes_only_its_turn() {
    let mut lab = Lab::new(1);
    let [mut a, mut b] = ["a", "b"].map(|name| lab.client(name));
    let mut flood = Vec::from_iter((0..33).map(|sector| a.read(sector)));
    lab.running();
    assert_eq!(a.outcome(flood.pop().unwrap()), Err(Failure::Busy));
    let _transfer = b.read(0);
    assert_eq!(lab.running(), [(Read, 100)]);
    assert_eq!(lab.finish(0, Ok(())), [(Read, 200)]);
    assert_eq!(lab.finish(0, Ok(())), [(Read, 101)]);
}

#[test]
fn after_a_flush_has_failed_none_succeeds() {
    let mut lab = Lab::new(8);
    for (name, outcome) in [("a", Err(Failure::Io)), ("b", Ok(()))] {
        let mut client = lab.client(name);
        let flush = client.calls.start_flush().unwrap();
        lab.running();
        lab.finish(0, outcome);
        assert_eq!(flush.wait(&mut client.calls), Ok(Err(Failure::Io)));
    }
}
