//! Calls, signals and streams through the public API, and how their cost grows.
//!
//! The client and the server are this one program. They walk the same list of cases, and each case
//! has connections of its own, so closing them moves the server on.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::fmt::{self, Display, Formatter};
use core::hint::{black_box, spin_loop};
use core::time::Duration;

use bench_guest::parts::{
    Answers, Between, CounterClient, CounterServer, SharedCounterClient, note_signals, run_server,
    time_calls, time_signals,
};
use bench_guest::{Bench, Case, Options, Stamp};
use uicom::heapless::Vec;
use uicom::{Channel, Connection, Handler, Server, Wait};
use uicom_pd::{Error, Pd, internal};

const MAX_CONNECTIONS: usize = 256;
const MAX_DEPTH: usize = 64;
const MAX_PAYLOAD: usize = 64 << 10;
/// How many operations make a sample of a case that measures throughput.
const BATCH: u32 = 256;

#[uicom::service]
trait Sink {
    fn measure(&mut self, bytes: &[u8]) -> u64;
}

#[derive(Clone, Copy, uicom::Message)]
struct Entry<'a> {
    source: &'a str,
    text: &'a str,
    severity: Severity,
}

#[derive(Clone, Copy, uicom::Message)]
enum Severity {
    Info,
    Warning { code: u16 },
    Fault { code: u16, address: u64 },
}

const ENTRY: Entry<'_> = Entry {
    source: "boiler-room",
    text: "the pressure is above its limit",
    severity: Severity::Warning { code: 17 },
};

/// Takes the kinds of value that real interfaces are made of.
#[uicom::service]
trait Journal {
    fn append(&mut self, entry: Entry<'_>) -> u64;
    fn record(&mut self, samples: &Vec<u32, 32>) -> Option<u32>;
}

impl Journal for Answers {
    fn append(&mut self, entry: Entry<'_>) -> u64 {
        black_box(&entry).text.len() as u64
    }

    fn record(&mut self, samples: &Vec<u32, 32>) -> Option<u32> {
        black_box(samples).last().copied()
    }
}

impl Sink for Answers {
    fn measure(&mut self, bytes: &[u8]) -> u64 {
        black_box(bytes).len() as u64
    }
}

/// `Counter`, as a client sees it.
#[uicom::service]
trait AsyncCounter {
    async fn next(&self, number: u64) -> u64 {
        number.wrapping_add(1)
    }
}

impl AsyncCounter for Answers {}

const SPINS: Between = Between::Waits(Wait::Poll);
const SLEEPS: Between = Between::Waits(Wait::Block);
/// The only case of `same-core.system`.
const SAME_CORE: Plan = Plan::Call("same-core", Between::Waits(Wait::Adaptive), Wait::Adaptive);

#[derive(Clone, Copy)]
enum Plan {
    /// A call, and how the client waits for it.
    Call(&'static str, Between, Wait),
    /// A call with the default wait at both ends, after this many steps of idleness.
    Adaptive(u32),
    /// As `call/spin`, but with a deadline, through a shared client, or of an async method.
    Deadline,
    Shared,
    Async,
    Signal(&'static str, Between),
    Stream,
    Payload(usize),
    /// A call with a struct of two strings and an enum.
    Struct,
    /// A call with a vector of numbers.
    Numbers,
    /// This many connections, of which one makes calls.
    Idle(&'static str, Between, usize),
    /// This many connections, which make calls in turn.
    Active(usize),
    /// This many connections, beside which one more is made and used once.
    Connect(usize),
    Pipeline(usize),
    Memory,
}

fn plans() -> impl Iterator<Item = Plan> {
    const CONNECTIONS: [usize; 5] = [1, 4, 16, 64, MAX_CONNECTIONS];
    let single = [
        Plan::Call("spin", SPINS, Wait::Poll),
        Plan::Call("handler", Between::Computes, Wait::Poll),
        Plan::Call("asleep", SLEEPS, Wait::Poll),
        Plan::Call("blocked", SLEEPS, Wait::Block),
        Plan::Signal("spin", SPINS),
        Plan::Signal("handler", Between::Computes),
        Plan::Signal("asleep", SLEEPS),
        Plan::Stream,
        Plan::Struct,
        Plan::Numbers,
    ];
    (single.into_iter())
        .chain([1000, 3000, 10_000, 30_000, 100_000].map(Plan::Adaptive))
        .chain([8, 64, 256, 1024, 4096, 16384, MAX_PAYLOAD].map(Plan::Payload))
        .chain([1, 2, 4, 8, 16, 32, MAX_DEPTH].map(Plan::Pipeline))
        .chain([Plan::Deadline, Plan::Shared, Plan::Async, Plan::Memory])
        .chain(CONNECTIONS.map(|count| Plan::Idle("spin", SPINS, count)))
        .chain(CONNECTIONS.map(|count| Plan::Idle("handler", Between::Computes, count)))
        .chain(CONNECTIONS.map(Plan::Active))
        .chain(CONNECTIONS.map(Plan::Connect))
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(name, ..) if Options::get().stock_kernel => write!(f, "call-stock/{name}"),
            Self::Call(name, ..) => write!(f, "call/{name}"),
            Self::Adaptive(idle) => write!(f, "call/adaptive/{idle}"),
            Self::Deadline => write!(f, "call/deadline"),
            Self::Shared => write!(f, "call/shared"),
            Self::Async => write!(f, "call/async"),
            Self::Signal(name, _) => write!(f, "signal/{name}"),
            Self::Stream => write!(f, "stream"),
            Self::Struct => write!(f, "message/struct"),
            Self::Numbers => write!(f, "message/numbers"),
            Self::Payload(bytes) => write!(f, "payload/{bytes}"),
            Self::Idle(name, _, count) => write!(f, "connections/idle-{name}/{count}"),
            Self::Active(count) => write!(f, "connections/in-turn/{count}"),
            Self::Connect(count) => write!(f, "connect/{count}"),
            Self::Pipeline(depth) => write!(f, "pipeline/{depth}"),
            Self::Memory => write!(f, "size/connection"),
        }
    }
}

impl Plan {
    /// The service, and how many connections to it.
    fn connections(self) -> (&'static str, usize) {
        match self {
            Self::Call(..) | Self::Adaptive(_) | Self::Signal(..) => ("plain", 1),
            Self::Idle(.., count) | Self::Active(count) | Self::Connect(count) => ("plain", count),
            Self::Deadline | Self::Shared | Self::Async => ("plain", 1),
            Self::Memory => ("plain", MAX_CONNECTIONS),
            Self::Struct | Self::Numbers => ("plain", 1),
            Self::Payload(_) => ("wide", 1),
            Self::Stream => ("packed", 1),
            Self::Pipeline(_) => ("deep", 1),
        }
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let options = bench_guest::join(pd);
    let on_one_core = pd.name().starts_with("same-core");
    let plans = || {
        let apart = plans().filter(move |_| !on_one_core);
        let apart =
            apart.filter(move |plan| !options.stock_kernel || matches!(plan, Plan::Call(..)));
        apart.chain(on_one_core.then_some(SAME_CORE))
    };
    let mut wanted = plans().filter(|plan| options.wants(plan));
    if pd.name().ends_with("server") {
        return wanted.try_for_each(|plan| serve(pd, plan));
    }
    let mut bench = bench_guest::start(pd)?;
    let logs = !on_one_core && !options.stock_kernel;
    bench.plan(plans());
    bench.plan(LOGGING.map(|(name, _)| name).into_iter().filter(|_| logs));
    wanted.try_for_each(|plan| measure(pd, &mut bench, plan))?;
    if logs {
        time_logging(pd, &mut bench);
    }
    bench.log.end();
    Ok(())
}

/// A line of 60 characters: after others, as the first after a silence, and until it is printed.
const LOGGING: [(&str, Logging); 3] = [
    ("log/line", Logging::Next),
    ("log/first-line", Logging::First),
    ("log/flushed", Logging::Flushed),
];

#[derive(Clone, Copy, PartialEq)]
enum Logging {
    Next,
    First,
    Flushed,
}

fn time_logging(pd: Pd, bench: &mut Bench) {
    let line = |number: u64| {
        let number = 1000 + number % 9000;
        log::info!("reading {number} is within its limits, and the valve stays closed.");
    };
    for (name, how) in LOGGING {
        if !bench.options.wants(name) {
            continue;
        }
        bench.measure(Case::new(name).thinned(64), |number, watch| {
            // By then the root has printed the last lines, and waits for a doorbell.
            log::logger().flush();
            pd.sleep(Duration::from_millis(15)).unwrap();
            if how == Logging::Next {
                line(number);
            }
            watch.time(|| {
                line(number);
                if how == Logging::Flushed {
                    log::logger().flush();
                }
            });
        });
    }
}

fn serve(pd: Pd, plan: Plan) -> Result<(), Error> {
    let (service, count) = plan.connections();
    let mut listener = pd.listen(service)?;
    let first = listener.accept()?;
    let between = match plan {
        Plan::Signal(_, between) => return note_signals(pd, first, between),
        Plan::Stream => return drain(first),
        Plan::Payload(_) => {
            let server = Server::with_connection(first, SinkServer::new(Answers))?;
            return run_server(pd, server, SPINS);
        }
        Plan::Async => {
            let mut server = Server::with_connection(first, AsyncCounterServer::new(Answers))?;
            server.set_wait(Wait::Poll)?;
            return Ok(server.run()?);
        }
        Plan::Deadline | Plan::Shared => SPINS,
        Plan::Struct | Plan::Numbers => {
            let server = Server::with_connection(first, JournalServer::new(Answers))?;
            return run_server(pd, server, SPINS);
        }
        Plan::Connect(_) => {
            let mut server = Server::new(pd.listen("brief")?, CounterServer::new(Answers))?;
            server.add(first)?;
            (1..count).try_for_each(|_| server.add(listener.accept()?))?;
            while server.clients().next().is_some() {
                server.poll(BATCH);
            }
            return Ok(());
        }
        Plan::Call(_, between, _) | Plan::Idle(_, between, _) => between,
        Plan::Adaptive(_) => Between::Waits(Wait::Adaptive),
        Plan::Active(_) | Plan::Pipeline(_) | Plan::Memory => SPINS,
    };
    let mut server = Server::with_connection(first, CounterServer::new(Answers))?;
    for _ in 1..count {
        server.add(listener.accept()?)?;
    }
    run_server(pd, server, between)
}

type Words = [u64; 6];

/// Takes a stream, and says when it has had each batch.
#[inline(never)]
fn drain(connection: Connection) -> Result<(), Error> {
    let mut channel = Channel::<(), Words>::new(connection);
    channel.set_wait(Wait::Poll)?;
    let mut left = BATCH as usize;
    while let Ok(taken) = channel.recv_batch(left, |words| _ = black_box(words)) {
        left -= taken;
        if left == 0 {
            channel.signal()?;
            left = BATCH as usize;
        }
    }
    Ok(())
}

fn measure(pd: Pd, bench: &mut Bench, plan: Plan) -> Result<(), Error> {
    let (service, count) = plan.connections();
    let connect = || {
        let connection = pd.connect(service)?;
        connection.set_wait(match plan {
            Plan::Call(.., wait) => wait,
            Plan::Adaptive(_) => Wait::Adaptive,
            _ => Wait::Poll,
        })?;
        Ok::<_, Error>(connection)
    };
    let clients = || {
        let clients = (0..count).map(|_| connect().map(CounterClient::new));
        let mut clients: Vec<_, MAX_CONNECTIONS> = clients.collect::<Result<_, _>>()?;
        for client in &mut clients {
            client.next(0)?;
        }
        Ok::<_, Error>(clients)
    };
    let case = Case::new(plan);
    let batches = case.operations(BATCH).thinned(32);
    match plan {
        Plan::Call(..) | Plan::Idle(..) => time_calls(bench, case, &mut clients()?[..1]),
        Plan::Adaptive(idle) => time_calls(bench, case.rest(idle).thinned(4), &mut clients()?),
        Plan::Active(_) | Plan::Async => time_calls(bench, case, &mut clients()?),
        Plan::Deadline => {
            let mut client = CounterClient::new(connect()?);
            bench.measure(case, |number, watch| {
                let call = || client.next_until(number, Duration::from_secs(60));
                assert_eq!(watch.time(call), Ok(number + 1));
            });
        }
        Plan::Shared => {
            let client = SharedCounterClient::new(connect()?);
            bench.measure(case, |number, watch| {
                assert_eq!(watch.time(|| client.next(number)), Ok(number + 1));
            });
        }
        Plan::Connect(_) => {
            let _open = clients()?;
            bench.measure(case.thinned(64), |_, watch| {
                // Or the root would hold its reply back, for taking more than a share of its time.
                pd.sleep(Duration::from_millis(5)).expect("it may wait");
                watch.time(|| {
                    let mut client = CounterClient::new(pd.connect("brief").expect("it may"));
                    assert_eq!(client.next(0), Ok(1));
                    client
                });
            });
        }
        Plan::Signal(..) => time_signals(bench, case, connect()?, Stamp::new(pd)?, spin_loop),
        Plan::Stream => {
            let mut channel = Channel::<Words, ()>::new(connect()?);
            bench.measure(batches, move |_, watch| {
                watch.time(|| {
                    let messages = (0..BATCH).map(|index| [index.into(); _]);
                    channel.post_batch(messages).expect("the server lives");
                    channel.wait().expect("the server lives");
                });
            });
        }
        Plan::Payload(len) => {
            let (mut client, bytes) = (SinkClient::new(connect()?), [0x5a; MAX_PAYLOAD]);
            bench.measure(case.thinned(8), |_, watch| {
                let bytes = black_box(&bytes[..len]);
                assert_eq!(watch.time(|| client.measure(bytes)), Ok(len as u64));
            });
        }
        Plan::Struct => {
            let mut client = JournalClient::new(connect()?);
            bench.measure(case.thinned(8), |_, watch| {
                let (entry, len) = (black_box(ENTRY), ENTRY.text.len() as u64);
                assert_eq!(watch.time(|| client.append(entry)), Ok(len));
            });
        }
        Plan::Numbers => {
            let (mut client, samples) = (JournalClient::new(connect()?), (1..=24).collect());
            bench.measure(case.thinned(8), |_, watch| {
                let samples = black_box(&samples);
                assert_eq!(watch.time(|| client.record(samples)), Ok(Some(24)));
            });
        }
        Plan::Pipeline(depth) => {
            let mut client = CounterClient::new(connect()?);
            bench.measure(batches, move |_, watch| {
                watch
                    .time(|| pipeline(&mut client, depth))
                    .expect("the server answers");
            });
        }
        Plan::Memory => {
            let before = free_memory_once_idle(pd)?;
            let _open = clients()?;
            let each = (before - resources()?.memory).div_ceil(count as u64);
            bench.log.figure(plan, each, "bytes");
        }
    }
    Ok(())
}

/// Makes a batch of calls, with `depth` of them outstanding. That divides the batch.
#[inline(never)]
fn pipeline(client: &mut CounterClient, depth: usize) -> Result<(), uicom::CallError> {
    let mut window = [const { None }; MAX_DEPTH];
    let (window, batch) = (&mut window[..depth], u64::from(BATCH));
    for (number, place) in (0..).zip(&mut *window) {
        *place = Some(client.start_next(number)?);
    }
    let (mut started, mut answered) = (depth as u64, 0);
    while started < batch {
        for place in &mut *window {
            answered += 1;
            let oldest = place.take().expect("it has been started");
            assert!(oldest.wait(client)? == answered);
            *place = Some(client.start_next(started)?);
            started += 1;
        }
    }
    for (number, last) in (answered + 1..).zip(window.iter_mut().filter_map(Option::take)) {
        assert!(last.wait(client)? == number);
    }
    Ok(())
}

fn resources() -> Result<uicom_plan::protocol::Resources, Error> {
    Ok(internal::resources().or(Err("the root does not say what it has left"))?)
}

/// Waits until the server has closed its ends of earlier connections.
fn free_memory_once_idle(pd: Pd) -> Result<u64, Error> {
    while resources()?.ends > 0 {
        pd.sleep(Duration::from_millis(1))?;
    }
    Ok(resources()?.memory)
}
