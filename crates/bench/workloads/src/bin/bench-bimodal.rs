//! Short reads and rare long scans, at a server that runs each to completion and at one that preempts.
//!
//! The mix is that of Aydogmus et al. (2025): 0.5% scans of 580 µs among reads of 1.2 µs, Poisson
//! arrivals, and a quantum of 5 µs. Its proportions are kept, with a read as the unit.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;
use core::hint::black_box;
use core::time::Duration;

use bench_guest::{Bench, now};
use bench_workloads::report;
use uicom::{Pending, heapless};
use uicom_pd::{Error, Pd};
use uicom_task::{Config, Policy};

const ONE_SCAN_IN: usize = 200;
const READS_IN_A_SCAN: u32 = 483;
const READS_IN_A_QUANTUM: u32 = 4;
/// It makes a read about 3,900 instructions: 1.2 µs, if a 2 GHz core ran 1.6 in each cycle.
const ROW_SIZE: usize = 1024;
/// As in the system file.
const DEPTH: usize = 8;
/// In percent of what the requests' own work would allow.
const LOADS: [u32; 4] = [20, 40, 60, 70];
const HEADLINE_LOAD: u32 = 60;
const SERVERS: [&str; 3] = ["run-to-completion", "preemptive", "core-timer"];

#[uicom::service]
trait Table {
    /// A checksum of some rows.
    fn sum(&self, first: u32, rows: u32) -> u64;
}

struct Rows([[u8; ROW_SIZE]; 64]);

static ROWS: Rows = Rows([[7; _]; _]);

impl Table for &Rows {
    #[inline(never)]
    fn sum(&self, first: u32, rows: u32) -> u64 {
        let row = |number: u32| black_box(&self.0[number as usize % self.0.len()]);
        let bytes = (first..first + rows).flat_map(row);
        bytes.fold(first.into(), |sum: u64, &byte| {
            sum.rotate_left(5) ^ u64::from(byte)
        })
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    bench_guest::join(pd);
    let service = TableServer::new(&ROWS);
    match pd.name() {
        "timer" => Ok(uicom_task::serve_ticks(pd, pd.listen("ticks")?)?),
        "run-to-completion" => Ok(pd.listen(pd.name())?.serve(service)?),
        name @ ("preemptive" | "core-timer") => {
            let mut config = Config::new()
                .policy(Policy::FixedPriority)
                .quantum(quantum(pd));
            if name == "preemptive" {
                config = config.timer_core(pd.connect("ticks")?);
            }
            let listener = pd.listen(name)?;
            Ok(uicom_task::run(pd, config, || {
                uicom_task::serve(pd, listener, service)
            })??)
        }
        _ => measure(pd, &mut bench_guest::start(pd)?),
    }
}

/// The least time that `work` takes, by a clock.
fn least<T: Ord, D: Ord>(clock: impl Fn() -> T, since: impl Fn(T) -> D, rows: u32) -> D {
    let time = |_| {
        let start = clock();
        black_box((&ROWS).sum(0, black_box(rows)));
        since(start)
    };
    (0..16).map(time).min().expect("there are samples")
}

fn quantum(pd: Pd) -> Duration {
    least(|| pd.now(), |start| pd.now() - start, READS_IN_A_QUANTUM)
}

fn measure(pd: Pd, bench: &mut Bench) -> Result<(), Error> {
    let read = least(now, |start| now().wrapping_sub(start), 1);
    bench
        .log
        .figure("bimodal/read", read.into(), "ticks of work");
    let count = (4 * bench.options.iterations).next_multiple_of(ONE_SCAN_IN);
    for server in SERVERS {
        let mut table = TableClient::new(pd.connect(server)?);
        // The first use of each stack maps it.
        offer(
            &mut table,
            &[Arrival {
                gap: 0,
                rows: READS_IN_A_QUANTUM,
            }; 2 * DEPTH],
        )?;
        for load in LOADS {
            let point = format_args!("load/bimodal/{server}/{load}");
            let headline = format_args!("bimodal/{server}");
            let is_headline = load == HEADLINE_LOAD && bench.options.wants(headline);
            if !(is_headline || bench.options.wants(point)) {
                continue;
            }
            let count = if load == HEADLINE_LOAD {
                2 * count
            } else {
                count
            };
            let [mut reads, mut scans] = offer(&mut table, &arrivals(count, read, load))?;
            if bench.options.wants(point) {
                report(bench, point, &mut reads);
            }
            if is_headline {
                report(bench, headline, &mut reads);
                report(bench, format_args!("bimodal-scans/{server}"), &mut scans);
            }
        }
    }
    bench.log.end();
    Ok(())
}

#[derive(Clone, Copy)]
struct Arrival {
    /// Since the one before.
    gap: u32,
    rows: u32,
}

/// The same for each server. Exactly 0.5% are scans, at random places, so a short run has the true load.
fn arrivals(count: usize, read: u32, load: u32) -> Vec<Arrival> {
    let reads_in_each = (ONE_SCAN_IN as u32 - 1 + READS_IN_A_SCAN) as f64 / ONE_SCAN_IN as f64;
    let mean_gap = f64::from(read) * reads_in_each * 100.0 / f64::from(load);
    let mut random = fastrand::Rng::with_seed(load.into());
    let arrival = |number| Arrival {
        gap: (-libm::log(1.0 - random.f64()) * mean_gap) as u32,
        rows: if number % ONE_SCAN_IN == 0 {
            READS_IN_A_SCAN
        } else {
            1
        },
    };
    let mut arrivals: Vec<_> = (0..count).map(arrival).collect();
    random.shuffle(&mut arrivals);
    arrivals
}

/// Gives the latencies of the reads, and of the rest. Each runs from when its request was due, however
/// long that then waited for room.
fn offer(table: &mut TableClient, arrivals: &[Arrival]) -> Result<[Vec<u32>; 2], Error> {
    let expected = [
        1,
        arrivals
            .iter()
            .map(|arrival| arrival.rows)
            .max()
            .unwrap_or(1),
    ];
    let expected = expected.map(|rows| (&ROWS).sum(0, rows));
    let mut latencies = [(); 2].map(|()| Vec::with_capacity(arrivals.len()));
    let mut open = heapless::Vec::<(Pending<u64>, u32, usize), DEPTH>::new();
    let (mut arrivals, mut last) = (arrivals.iter().peekable(), now());
    while arrivals.peek().is_some() || !open.is_empty() {
        let is_due = |next: &&Arrival| now().wrapping_sub(last) >= next.gap && !open.is_full();
        if let Some(arrival) = arrivals.next_if(is_due) {
            last = last.wrapping_add(arrival.gap);
            let call = table.start_sum(0, arrival.rows)?;
            let _ = open.push((call, last, usize::from(arrival.rows > 1)));
        }
        while let Some(index) = open.iter().position(|(call, ..)| call.is_ready(table)) {
            let (call, due, kind) = open.swap_remove(index);
            assert_eq!(call.wait(table)?, expected[kind]);
            latencies[kind].push(now().wrapping_sub(due));
        }
    }
    Ok(latencies)
}
