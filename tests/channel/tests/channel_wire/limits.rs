//! No message makes its receiver use much heap or stack, whatever it claims.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use channel_tests::wire;
use uicom::message::{HEAP_FACTOR, MAX_DEPTH};
use uicom::{Channel, Error, Geometry, Handler, Message, OwnedMessage, Serde, Server};

use crate::values::{across, connected, forge};

const GEOMETRY: Geometry = Geometry::new(4096, 1);
const LIMIT: usize = HEAP_FACTOR * GEOMETRY.max_message();

thread_local! {
    /// This thread's bytes on the heap, the most that there have been, and the most that it may have.
    static HEAP: Cell<(isize, isize, isize)> = const { Cell::new((0, 0, isize::MAX)) };
}

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: it passes every request on, or fails it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (used, peak, allowed) = HEAP.get();
        let used = used + layout.size() as isize;
        if used > allowed {
            return std::ptr::null_mut();
        }
        HEAP.set((used, peak.max(used), allowed));
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (used, peak, allowed) = HEAP.get();
        HEAP.set((used - layout.size() as isize, peak, allowed));
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Receives a message of `bytes`, in a slot that holds zeros past them. It gives the most heap that
/// this took, and checks that none is lost.
fn peak<T: OwnedMessage>(bytes: &[u8]) -> (Result<(), Error>, usize) {
    connected(GEOMETRY, |_client, server, words| {
        let tag = <T as Message>::SHAPE.hash();
        forge(words, GEOMETRY, wire::MESSAGE, tag, bytes, bytes.len());
        let mut channel = Channel::<T>::new(server);
        HEAP.set((0, 0, isize::MAX));
        let result = channel.try_recv().map(drop);
        let (left, peak, _) = HEAP.get();
        assert_eq!(left, 0);
        (result, peak as usize)
    })
}

fn counted(count: u32, items: &[u8]) -> Vec<u8> {
    [&count.to_le_bytes(), items].concat()
}

#[derive(Debug, PartialEq, Message)]
struct Tree(Vec<Tree>);

#[test]
fn a_length_that_the_message_cannot_hold_allocates_nothing() {
    for count in [17, 4000, u32::MAX] {
        let bytes = counted(count, &[0; 16]);
        for outcome in [
            peak::<String>(&bytes),
            peak::<Vec<u64>>(&bytes),
            peak::<Vec<Option<u8>>>(&bytes),
            peak::<BTreeMap<u8, String>>(&bytes),
        ] {
            assert_eq!(outcome, (Err(Error::PeerMisbehaved), 0));
        }
    }
}

#[test]
fn room_for_large_items_is_taken_only_as_they_arrive() {
    let (result, heap) = peak::<Vec<[bool; 1000]>>(&counted(60, &[0; 60]));
    assert_eq!((result, heap), (Err(Error::PeerMisbehaved), 1000));

    // Each level claims all the bytes that are left.
    let levels = (0..50)
        .rev()
        .flat_map(|left: u32| (4 * left + 1).to_le_bytes());
    let bytes = Vec::from_iter(levels.chain([0]));
    let (result, heap) = peak::<Tree>(&bytes);
    assert_eq!(result, Err(Error::PeerMisbehaved));
    assert!(heap <= HEAP_FACTOR * bytes.len(), "{heap}");
}

#[test]
fn items_that_are_far_larger_in_memory_end_at_the_limit() {
    type Sparse = Vec<Option<[u8; 1023]>>;
    let most = LIMIT / 1024;
    assert_eq!(
        across(GEOMETRY, vec![None::<[u8; 1023]>; most]),
        Ok(vec![None::<[u8; 1023]>; most])
    );
    let over: Sparse = vec![None; most + 1];
    assert_eq!(across::<_, Sparse>(GEOMETRY, over), Err(Error::TooLarge));

    let nones = [&[0x87][..], &[0x85; 4000], &[0x89]].concat();
    for (result, heap) in [
        peak::<Sparse>(&counted(4000, &[0; 4000])),
        peak::<Vec<Box<Option<[u8; 1023]>>>>(&counted(4000, &[0; 4000])),
        peak::<BTreeMap<u16, Option<[u8; 1023]>>>(&counted(1000, &[0; 3000])),
        peak::<Vec<()>>(&counted(u32::MAX, &[])),
        peak::<Serde<Vec<Option<[u64; 32]>>>>(&counted(4002, &nones)),
    ] {
        // A vector that grows is in two places for a moment.
        assert_eq!(result, Err(Error::OutOfResources));
        assert!(heap <= 2 * LIMIT, "{heap}");
    }
}

#[test]
fn the_densest_set_keeps_to_the_limit() {
    let items = Vec::from_iter((0..2046).flat_map(u16::to_le_bytes));
    let (result, heap) = peak::<BTreeSet<u16>>(&counted(2046, &items));
    assert_eq!(result, Ok(()));
    assert!(heap <= LIMIT, "{heap}");
    let twice = peak::<BTreeSet<u8>>(&counted(2, &[7, 7]));
    assert_eq!(twice.0, Err(Error::PeerMisbehaved));
}

#[test]
fn nesting_ends_at_the_same_depth_at_both_ends() {
    #[derive(Debug, PartialEq, Message)]
    struct Chain(Option<Box<Chain>>);
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(transparent)]
    struct Linked(Option<Box<Linked>>);

    let chain = |len| (0..len).fold(Chain(None), |rest, _| Chain(Some(rest.into())));
    let linked = |len| Serde((0..len).fold(Linked(None), |rest, _| Linked(Some(rest.into()))));
    assert_eq!(across(GEOMETRY, chain(MAX_DEPTH)), Ok(chain(MAX_DEPTH)));
    assert_eq!(across(GEOMETRY, linked(MAX_DEPTH)), Ok(linked(MAX_DEPTH)));
    let refused = [
        across::<_, Chain>(GEOMETRY, chain(MAX_DEPTH + 1)).err(),
        across::<_, Serde<Linked>>(GEOMETRY, linked(MAX_DEPTH + 1)).err(),
    ];
    assert_eq!(refused, [Some(Error::TooLarge); 2]);

    let deep = |more: u8, end: u8| [&[more; MAX_DEPTH + 1][..], &[end]].concat();
    let forged = [
        peak::<Chain>(&deep(1, 0)).0,
        peak::<Serde<Linked>>(&counted(MAX_DEPTH as u32 + 2, &deep(0x86, 0x85))).0,
    ];
    assert_eq!(forged, [Err(Error::OutOfResources); 2]);
}

#[test]
fn nesting_ends_sooner_where_each_level_keeps_much_on_the_stack() {
    #[derive(Message)]
    struct Heavy(Option<[u8; 1000]>, BTreeMap<(), Heavy>);

    let roomy = Geometry::new(64 << 10, 1);
    let heavy = |len| {
        (0..len).fold(Heavy(None, [].into()), |rest, _| {
            Heavy(None, [((), rest)].into())
        })
    };
    assert!(across::<_, Heavy>(roomy, heavy(7)).is_ok());
    assert_eq!(
        across::<_, Heavy>(roomy, heavy(8)).err(),
        Some(Error::TooLarge)
    );
}

#[test]
fn a_server_that_is_out_of_memory_refuses_the_call_and_goes_on() {
    #[uicom::service]
    trait Store {
        fn put(&mut self, mut texts: Vec<String>) -> String {
            texts.remove(0)
        }
    }
    impl Store for () {}

    connected(GEOMETRY, |client, server, _| {
        let mut server = Server::with_connection(server, StoreServer::new(())).unwrap();
        let mut client = StoreClient::new(client);
        let mut put = |for_server, for_client| {
            let call = client.start_put(vec!["x".repeat(100)]).unwrap();
            HEAP.set((0, 0, for_server));
            server.poll(1);
            HEAP.set((0, 0, for_client));
            let result = call.wait(&mut client);
            HEAP.set((0, 0, isize::MAX));
            (result.map(|text| text.len()))
                .map_err(|failed| (failed.error(), failed.may_have_run()))
        };
        assert_eq!(put(0, 200), Err((Error::OutOfResources, false)));
        assert_eq!(put(100, 200), Err((Error::OutOfResources, false)));
        assert_eq!(put(200, 0), Err((Error::OutOfResources, true)));
        assert_eq!(put(200, 200), Ok(100));
    });
}

#[test]
fn a_tree_that_outgrows_the_heap_is_refused_at_any_node() {
    #[uicom::service]
    trait Count {
        fn count(&mut self, set: BTreeSet<u32>) -> usize {
            set.len()
        }
    }
    impl Count for () {}

    connected(GEOMETRY, |client, server, _| {
        let mut server = Server::with_connection(server, CountServer::new(())).unwrap();
        let mut client = CountClient::new(client);
        let count = |heap| {
            let call = client.start_count((0..200).collect()).unwrap();
            HEAP.set((0, 0, heap));
            server.poll(1);
            HEAP.set((0, 0, isize::MAX));
            call.wait(&mut client).map_err(|failed| failed.error())
        };
        let mut results = Vec::from_iter((0..5000).step_by(50).map(count));
        results.dedup();
        assert_eq!(results, [Err(Error::OutOfResources), Ok(200)]);
    });
}
