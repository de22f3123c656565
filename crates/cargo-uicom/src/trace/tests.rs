//! What the tool makes of rings, which the runtime's own code writes here.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;
use uicom::internal::trace::Kind::{self, *};
use uicom::internal::trace::ring::{BYTES, PAGE_BYTES, Ring, TAG_BITS};

use super::names::Names;
use super::spans::Source;
use super::table::Table;
use super::timeline::{Timeline, Unit};
use super::{html, json, lanes, rings};

const PROGRAM: &[u8] = b"Kv::getKv::putTimedOut</script>\x1b[2J";
const GET: u64 = 7 << 32;
const PUT: u64 = 7 << 32 | 7;
const TIMED_OUT: u64 = 8 << 32 | 14;
const MARKUP: u64 = 13 << 32 | 22;
/// How many records a ring holds.
const CAPACITY: u64 = 65_024;

struct Memory(Vec<AtomicU64>);

impl Memory {
    fn new(secret: u64) -> Self {
        let memory = Self(Vec::from_iter((0..BYTES / 8).map(|_| AtomicU64::new(0))));
        memory.0[1].store(secret, Relaxed);
        memory.ring().open(1_000_000_000);
        memory
    }

    fn ring(&self) -> &Ring {
        // SAFETY: a ring is that many atomic words.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn push(&self, time: u64, kind: Kind, a: u64, b: u64) -> u64 {
        self.ring().push(kind as u64, || time, [a, b])
    }

    /// With its pages out of order, as an emulator may have them.
    fn file(&self) -> File {
        let words = self.0.iter().map(|word| word.load(Relaxed).to_le_bytes());
        let (words, mut file) = (Vec::from_iter(words), tempfile::tempfile().unwrap());
        for page in words.as_flattened().rchunks(PAGE_BYTES) {
            file.write_all(page).unwrap();
        }
        file
    }
}

/// The domain at each index has the secret of that number.
fn timeline(memories: &[Memory]) -> Timeline {
    timeline_in(Unit::Steps, memories)
}

fn timeline_in(unit: Unit, memories: &[Memory]) -> Timeline {
    let secrets = Vec::from_iter((0..memories.len() as u64).map(Some));
    let rings = rings::read(&secrets, &Vec::from_iter(memories.iter().map(Memory::file))).unwrap();
    let names = ["client", "server", "</script>"];
    let sources = names.into_iter().zip(rings).map(|(name, ring)| Source {
        name,
        ring,
        names: Names::new(vec![(0, PROGRAM)]),
        lines: None,
    });
    Timeline::of(sources.collect(), unit)
}

fn call(peer: u64, sequence: u64) -> u64 {
    peer << 56 | 9 << 32 | sequence
}

fn rows(timeline: &Timeline) -> Vec<String> {
    let rows = Table::new(timeline).rows.into_iter().skip(1);
    rows.map(|row| row.join(" ")).collect()
}

/// Writes everything, checks that each lane nests, and gives the JSON and the page.
fn written(timeline: &Timeline) -> (Value, String) {
    let (layout, table) = (lanes::lay_out(timeline), Table::new(timeline));
    for lane in &layout.lanes {
        let mut ends = Vec::new();
        for &(index, depth) in &lane.spans {
            let span = &timeline.spans[index];
            assert!(ends.drain(depth..).all(|end| end <= span.start));
            assert!(ends.last().is_none_or(|&end| span.end <= end));
            ends.push(span.end);
        }
    }
    let placed: usize = layout.lanes.iter().map(|lane| lane.spans.len()).sum();
    assert_eq!(placed + layout.left_out, timeline.spans.len());
    assert!(!table.to_string().contains('\x1b'));
    let (mut trace, mut page) = (Vec::new(), Vec::new());
    json::write(timeline, &layout, &mut trace).unwrap();
    html::write("</script>", timeline, &layout, &table, &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    (serde_json::from_slice(&trace).unwrap(), page)
}

#[test]
fn the_table_has_percentiles_and_errors_with_the_slowest_method_first() {
    let memories @ [client, server] = &[0, 1].map(Memory::new);
    for n in 1..=200 {
        let at = n * 10_000;
        client.push(at, Sent, call(1, n), GET);
        server.push(at + n, Serving, call(0, n), GET);
        server.push(at + 3 * n, Answered, call(0, n), 0);
        client.push(at + 4 * n, Finished, call(1, n), 0);
    }
    let at = 5_000_000;
    client.push(at, Sent, call(1, 201), PUT);
    server.push(at + 5, Serving, call(0, 201), PUT);
    client.push(at + 8, Unsent, PUT, TIMED_OUT);
    client.push(at + 9, Failed, PUT, TIMED_OUT);
    client.push(at + 10, Dropped, call(1, 201), 0);
    server.push(at + 90_005, Answered, call(0, 201), 0);
    let expected = [
        "Kv::put server 2 2 5 5 90000 90000 10 10",
        "Kv::get server 200 0 100 198 200 396 400 792",
    ];
    assert_eq!(rows(&timeline(memories)), expected);
}

#[test]
fn a_one_way_call_lasts_until_its_method_returns() {
    let memories @ [client, server] = &[0, 1].map(Memory::new);
    client.push(0, Sent, call(1, 1), PUT);
    client.push(1, Finished, call(1, 1), 0);
    server.push(10, Accepting, call(0, 1), PUT);
    server.push(30, Returned, call(0, 1), 0);
    assert_eq!(
        rows(&timeline(memories)),
        ["Kv::put server 1 0 10 10 20 20 30 30"]
    );
}

#[test]
fn a_pipelined_call_is_not_drawn_as_part_of_another() {
    let memories @ [client, _] = &[0, 1].map(Memory::new);
    let span = client.push(0, Span, MARKUP, 0);
    client.push(1, Sent, call(1, 1), GET);
    client.push(2, Sent, call(1, 2), GET);
    client.push(3, Finished, call(1, 2), 0);
    client.push(4, Sleeping, 0, 0);
    client.push(5, Finished, call(1, 1), 0);
    client.push(6, Ended, span, 0);
    let lanes = lanes::lay_out(&timeline(memories)).lanes.into_iter();
    let places = Vec::from_iter(lanes.map(|lane| lane.spans));
    assert_eq!(places, [vec![(0, 0), (1, 1), (3, 2)], vec![(2, 0)]]);
}

#[test]
fn records_that_are_overwritten_or_cut_short_are_counted() {
    let memories @ [client] = &[Memory::new(0)];
    (0..CAPACITY + 1000).for_each(|n| _ = client.push(n, Mark, GET, n));
    // A crash, after a record has its number.
    client.0[2].fetch_add(1, Relaxed);
    let timeline = timeline(memories);
    assert_eq!(&*timeline.spans[0].details[0].1, "1001");
    let expected = "client lost 1002 records; the trace has its last 65023.";
    assert_eq!(Vec::from_iter(timeline.gaps(0)), [expected]);
}

#[test]
fn no_domain_can_speak_for_another() {
    let memories @ [client, server, third] = &[0, 1, 77].map(Memory::new);
    client.push(0, Sent, call(1, 1), GET);
    third.push(1, Answered, call(0, 1), 0);
    server.push(2, Serving, call(2, 1), PUT);
    let timeline = timeline(memories);
    assert_eq!(timeline.domains[2].records, Some((0, 0)));
    assert_eq!((timeline.calls.len(), timeline.arrows().count()), (2, 0));
}

#[test]
fn names_stay_text() {
    let memories @ [client, ..] = &[0, 1, 2].map(Memory::new);
    client.push(0, Unsent, MARKUP, 5 << 32 | 33);
    let (trace, page) = written(&timeline(memories));
    let event = trace["traceEvents"].as_array().unwrap().last().unwrap();
    assert_eq!(event["name"], "</script> [2J");
    assert_eq!(event["args"]["error"], "?");
    assert_eq!(page.matches("</script>").count(), 2);
}

#[test]
fn any_records_make_a_trace() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..4 {
        let memories = [0, 1, 2].map(Memory::new);
        for memory in &memories {
            for _ in 0..1500 {
                let mut word = || match random.u8(..6) {
                    0 => random.u64(..),
                    1 => random.u64(..1500) << TAG_BITS,
                    2 => random.choice([0, 1, GET, MARKUP, u64::MAX]).unwrap(),
                    _ => call(random.u64(..4), random.u64(..20)),
                };
                let (words, odd) = ([word(), word()], word());
                let tag = random.u64(..20) | random.u64(..1 << TAG_BITS) & 0x01_01_00;
                let time = if round % 2 == 0 {
                    random.u64(..999)
                } else {
                    odd
                };
                memory.ring().push(tag, || time, words);
            }
        }
        // The next number, and the frequency.
        memories[2].0[2].store([1500, u64::MAX, 0, 1 << 40][round], Relaxed);
        memories[1].0[3].store(0, Relaxed);
        written(&timeline_in(Unit::Nanoseconds, &memories));
    }
}

#[test]
fn spans_that_never_end_cannot_take_rows_without_limit() {
    let memories @ [client, _] = &[0, 1].map(Memory::new);
    (0..300).for_each(|n| _ = client.push(n, Sent, call(1, n), GET));
    client.push(999, Woke, 0, 0);
    assert_eq!(lanes::lay_out(&timeline(memories)).left_out, 44);
}
