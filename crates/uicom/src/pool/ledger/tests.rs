//! States that the tests through the public API cannot reach at will.

extern crate std;

use std::vec::Vec;

use super::*;

const MESSAGE_ID: MessageId = MessageId {
    connection: 7,
    message: 1,
};

/// Members with these ids, of which the first has the only buffer.
fn members<const N: usize>(ids: [u32; N]) -> [PoolMember; N] {
    let ledger = || Vec::from_iter((0..words(1, N)).map(|_| AtomicU64::new(0))).leak();
    ids.map(|id| PoolMember::new(id, (id == ids[0]).into(), None, ledger()))
}

fn send(home: &Ledgers<'_>) -> (Name, Ticket) {
    let (row, visit) = home.allocate().unwrap();
    let (name, ticket) = (
        visit.name(0),
        home.stage(row, visit, MemberIndex(1)).unwrap(),
    );
    row.unstage(name, Some(MESSAGE_ID));
    (name, ticket)
}

#[test]
fn tickets_and_visits_wrap() {
    let members = members([0, 1]);
    let (home, other) = (Ledgers::new(&members, 0), Ledgers::new(&members, 1));
    let row = other.row(MemberIndex(1), Offset(0));
    row.count_taken(MemberIndex(0), Ticket(0xffff_fe02));
    row.change(Entry::dropped(0), Entry::dropped(u32::MAX));
    for (expected, next_visit) in [(0xffff_ff02, 0), (2, 1)] {
        let (name, ticket) = send(&home);
        assert_eq!(ticket, Ticket(expected));
        let Receipt::Ours(_, visit) = other.take(MemberIndex(0), name, ticket, 7) else {
            panic!("the buffer was refused");
        };
        assert_eq!((visit.entry().visit(), home.available()), (next_visit, 0));
        row.release(visit);
    }
}

#[test]
fn a_buffer_that_another_thread_is_taking_is_left_to_it() {
    let members = members([0, 1]);
    let (home, other) = (Ledgers::new(&members, 0), Ledgers::new(&members, 1));
    let (name, _) = send(&home);
    let row = other.row(MemberIndex(1), Offset(0));
    let visit = row.begin_visit(row.entry(), name).unwrap();
    other.discard(MemberIndex(0), &|_| true);
    assert!(row.holds(visit) && home.available() == 0);
}

#[test]
#[should_panic = "its memory too small"]
fn a_ledger_that_lacks_a_word_is_refused() {
    let [first, mut second] = members([0, 1]);
    second.ledger = &second.ledger[1..];
    Ledgers::new(&[first, second], 0);
}
