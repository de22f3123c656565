//! A message of every kind of type, and a server that is sent any bytes as one.
//!
//! The fuzzer includes this file too. It makes no system call, so Miri can run it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::{Bound, Range, RangeInclusive};
use std::sync::atomic::AtomicU64;

use channel_tests::target::assert_text;
use channel_tests::wire::{self, Deaf, Forgery, Half};
use uicom::platform::{Parts, Role};
use uicom::{
    Channel, Connection, Error, Geometry, Handler, Instant, Lease, Message, Serde, Server,
};

pub(crate) const GEOMETRY: Geometry = Geometry::new(1024, 1);

#[derive(Clone, Debug, PartialEq, Message)]
#[uicom(extensible)]
#[allow(clippy::large_enum_variant, reason = "so it is decoded in place")]
pub(crate) enum Value {
    Text(String),
    Numbers(Vec<u32>),
    Points(heapless::Vec<Point, 40>),
    Sparse(Vec<Option<[u64; 2]>>),
    Set(BTreeSet<u16>),
    Socket(SocketAddr),
    Ranges(Range<u16>, RangeInclusive<i8>, Bound<char>),
    Outcome(Result<Instant, Error>),
    Document(Serde<Document>),
    Boxed(Box<Value>),
    List(Vec<Self>),
    Map(BTreeMap<u8, Value>),
    #[uicom(added, extensible)]
    Labelled {
        label: Box<str>,
        #[uicom(added)]
        value: Option<Box<Value>>,
    },
    #[uicom(unknown)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Message)]
pub(crate) struct Point(pub(crate) i32, pub(crate) i32);

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Document {
    Empty,
    Number(i128),
    Maybe(Option<Option<()>>),
    Pair(char, bool),
    Section { title: String, parts: Vec<Document> },
    Index(BTreeMap<String, u64>),
}

pub(crate) type Arguments = (Value, Vec<u8>, Vec<u64>, String, Vec<u8>);

#[uicom::service]
pub(crate) trait Sink {
    fn take(&mut self, value: Value, bytes: &[u8], numbers: &[u64], text: &str, lease: Lease<'_>);
}

impl Sink for Option<Arguments> {
    fn take(&mut self, value: Value, bytes: &[u8], numbers: &[u64], text: &str, lease: Lease<'_>) {
        assert!(numbers.as_ptr().is_aligned());
        assert_text(text);
        let mut leased = Vec::new();
        lease.for_each_piece(|piece| leased.extend(piece));
        *self = Some((value, bytes.into(), numbers.into(), text.into(), leased));
    }
}

/// Passes `body` a client's end, a server's, and their memory.
pub(crate) fn connected<R>(
    geometry: Geometry,
    body: impl FnOnce(Connection, Connection, &[AtomicU64]) -> R,
) -> R {
    let shared = Vec::from_iter((0..geometry.shared_size() / 8).map(|_| AtomicU64::new(0)));
    let [ours, theirs] = &mut [(); 2].map(|()| vec![0; geometry.private_size() / 8]);
    let open = |role, private| {
        // SAFETY: no test lets an end out of `body`, and nothing else touches `private`.
        let memory = unsafe { wire::borrow(&shared, private) };
        Connection::new(Parts::new(&Deaf, role, geometry, memory))
    };
    body(
        open(Role::Client, ours),
        open(Role::Server, theirs),
        &shared,
    )
}

/// Writes the client's first message, of which only the first `len` bytes are said to be part.
pub(crate) fn forge(
    words: &[AtomicU64],
    geometry: Geometry,
    kind: u8,
    tag: u64,
    bytes: &[u8],
    len: usize,
) {
    let word = |chunk: &[u8]| (chunk.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte));
    let message = Forgery {
        kind,
        tag,
        len: len as u32,
        body: &Vec::from_iter(bytes.chunks(8).map(word)),
    };
    Half::of(Role::Client, geometry).forge(words, 1, &message);
}

/// What a `B` makes of `value`.
pub(crate) fn across<A, B>(geometry: Geometry, value: A) -> Result<B, Error>
where
    A: uicom::OwnedMessage,
    B: uicom::OwnedMessage,
{
    connected(geometry, |client, server, _| {
        Channel::<A>::new(client).try_send(value)?;
        Channel::<B>::new(server).try_recv()
    })
}

/// What a server takes `bytes` for. If that is a value, it must survive being passed on.
pub(crate) fn receive(bytes: &[u8]) -> Option<Arguments> {
    receive_with(bytes, |_, serve| serve())
}

/// The same, where `around` is given the message's words, and a way to have the server read them.
pub(crate) fn receive_with(
    bytes: &[u8],
    around: impl FnOnce(&[AtomicU64], &mut dyn FnMut()),
) -> Option<Arguments> {
    let taken = connected(GEOMETRY, |_client, server, words| {
        let key = SinkClient::METHODS[0].key();
        forge(words, GEOMETRY, wire::CALL, key, bytes, bytes.len());
        let mut server = Server::with_connection(server, SinkServer::new(None)).unwrap();
        let body = &words[wire::CONTROL_WORDS + 2..][..bytes.len().div_ceil(8)];
        around(body, &mut || _ = server.poll(1));
        (**server.service()).clone()
    })?;
    let roomy = Geometry::new(16 * GEOMETRY.max_message(), 1);
    assert_eq!(across(roomy, taken.clone()).as_ref(), Ok(&taken));
    Some(taken)
}
