//! A shared AES-256 server with an honest client and a greedy one, under each overrun policy.
//!
//! Each client shares a region with the server: a chunk of plain text, and room for its cipher text.
//! Both call as fast as they can. The honest one's requests are short, and the greedy one's each
//! take more than its whole budget.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use aes::cipher::{BlockEncrypt, KeyInit};
use aes::{Aes256, Block};
use bench_guest::{Bench, now};
use uicom::{Caller, Instant, Wait};
use uicom_pd::{Error, Pd, Region};
use uicom_task::{Config, Overrun, Policy, Serving};

const KIB: usize = 1024;
/// Where the cipher text goes in a client's region.
const OUTPUT: usize = 4 * KIB;
const KEY: [u8; 32] = [0x5a; _];
const PERIOD: Duration = Duration::from_millis(10);
const RUN: Duration = PERIOD.saturating_mul(16);
const HONEST_KIB: u32 = 8;
const GREEDY_KIB: u32 = 192;
const RECOVERIES: usize = 7;
const MS: Duration = Duration::from_millis(1);
const GRACE: Duration = Duration::from_micros(200);

/// An ordinary server, whose clients have no budgets.
const NO_BUDGETS: &str = "no-budgets";
/// Answers with how far it got, in place of an error.
const PARTLY: &str = "roll-back-partly";
/// A service for each.
const POLICIES: [(&str, Overrun); 6] = [
    ("wait", Overrun::Wait),
    ("emergency", Overrun::Emergency { budget: MS }),
    (
        "extend",
        Overrun::Extend {
            by: Duration::from_micros(100),
            up_to: MS.saturating_mul(4),
        },
    ),
    ("roll-back", Overrun::RollBack { grace: GRACE }),
    (PARTLY, Overrun::RollBack { grace: GRACE }),
    ("drop-client", Overrun::DropClient { grace: GRACE }),
];

/// Where the region `notes` holds a probe's last reading before its overrun, and its first after.
const STOPPED: usize = 0;
const RESUMED: usize = 4;

static OVERRAN: AtomicBool = AtomicBool::new(false);

#[uicom::service]
trait Cipher {
    /// Encrypts the caller's chunk this many times, and says how many it did.
    fn encrypt(&self, caller: &Caller, kib: u32) -> u32;
    /// Runs until it overruns, and notes when.
    fn probe(&self);
}

/// How the honest client directs the greedy one.
#[uicom::service]
trait Orders {
    /// Connects, for the next `hog`.
    fn prepare(&mut self, service: &str);
    /// Gives the KiB that were encrypted, and how many calls failed.
    fn hog(&mut self, service: &str, until: u64) -> (u32, u32);
    /// Gives how long one overrun took to recover from.
    fn overrun(&mut self, service: &str) -> u32;
}

struct Engine {
    pd: Pd,
    cipher: Aes256,
    answers_partly: bool,
}

fn encrypt_chunk(cipher: &Aes256, region: &Region, chunk: &mut [Block; KIB / 16]) {
    let mut bytes = [[0; 16]; KIB / 16];
    region
        .read_bytes(0, bytes.as_flattened_mut())
        .expect("it fits");
    *chunk = bytes.map(Block::from);
    cipher.encrypt_blocks(chunk);
}

impl Cipher for &Engine {
    fn encrypt(&self, caller: &Caller, kib: u32) -> u32 {
        let region = self.pd.region(caller.name()).expect("each client has one");
        let mut chunk = [Block::default(); _];
        for done in 0..kib {
            let stop = match self.answers_partly {
                true => uicom_task::is_over_budget(),
                false => uicom_task::checkpoint().is_err(),
            };
            if stop {
                return done;
            }
            encrypt_chunk(&self.cipher, &region, &mut chunk);
            let bytes = chunk.map(<[u8; 16]>::from);
            region
                .write_bytes(OUTPUT, bytes.as_flattened())
                .expect("it fits");
        }
        kib
    }

    fn probe(&self) {
        // First, since asking the root may itself overrun, and the policy is asked only once.
        OVERRAN.store(false, Relaxed);
        let notes = self.pd.region("notes").expect("it is mapped");
        while let (time, false) = (now(), OVERRAN.load(Relaxed)) {
            notes.write(STOPPED, time).expect("it fits");
        }
        notes.write(RESUMED, now()).expect("it fits");
        let _ = uicom_task::checkpoint();
    }
}

fn serve(pd: Pd) -> Result<(), Error> {
    let engine = |service| Engine {
        pd,
        cipher: Aes256::new(&KEY.into()),
        answers_partly: service == PARTLY,
    };
    let config = Config::new()
        .policy(Policy::FixedPriority)
        .quantum(PERIOD / 50);
    uicom_task::run(pd, config.timer_core(pd.connect("ticks")?), || {
        for (service, overrun) in POLICIES {
            let (listener, engine) = (pd.listen(service)?, engine(service));
            let policy = move |caller: &Caller| match caller.name() {
                "greedy" => {
                    OVERRAN.store(true, Relaxed);
                    overrun
                }
                _ => Overrun::Wait,
            };
            let serving = Serving::new().on_overrun(policy);
            uicom_task::spawn(move || {
                let served = serving.serve(pd, listener, CipherServer::new(&engine));
                served.expect("the server starts");
            })?;
        }
        // It waits for its first client apart, so that its task is not woken by the others' calls.
        let (mut listener, engine) = (pd.listen(NO_BUDGETS)?, engine(NO_BUDGETS));
        let mut server =
            uicom::Server::with_connection(listener.accept()?, CipherServer::new(&engine))?;
        server.add(listener.accept()?)?;
        Ok(uicom::Handler::run(&mut server)?)
    })?
}

fn connect(pd: Pd, service: &str) -> CipherClient {
    let connection = pd.connect(service).expect("the system file permits it");
    connection.set_wait(Wait::Block).expect("it has a doorbell");
    CipherClient::new(connection)
}

struct Greedy(Pd, Option<CipherClient>);

impl Orders for Greedy {
    fn prepare(&mut self, service: &str) {
        self.1 = Some(connect(self.0, service));
    }

    fn hog(&mut self, service: &str, until: u64) -> (u32, u32) {
        let (pd, end) = (self.0, Instant::from_nanos(until));
        let (mut cipher, mut done, mut failed) = (self.1.take().expect("it has connected"), 0, 0);
        while pd.now() < end {
            match cipher
                .encrypt(GREEDY_KIB)
                .map_err(|failure| failure.error())
            {
                Ok(kib) if pd.now() <= end => done += kib,
                Ok(_) => {}
                Err(uicom::Error::OverBudget) => failed += 1,
                Err(error) => {
                    assert_eq!(error, uicom::Error::PeerMisbehaved);
                    drop(cipher);
                    (cipher, failed) = (connect(pd, service), failed + 1);
                }
            }
        }
        (done, failed)
    }

    fn overrun(&mut self, service: &str) -> u32 {
        let pd = self.0;
        pd.sleep(2 * PERIOD).expect("this is no handler");
        let mut cipher = connect(pd, service);
        // Accepting is charged too, and the probe must start with its whole budget.
        pd.sleep(4 * PERIOD).expect("this is no handler");
        cipher.set_wait(Wait::Poll).expect("any machine can spin");
        let (result, answered) = (cipher.probe(), now());
        let notes = pd.region("notes").expect("it is mapped");
        let [stopped, resumed] =
            [STOPPED, RESUMED].map(|at| notes.read::<u32>(at).expect("it fits"));
        result.map_or(answered, |()| resumed).wrapping_sub(stopped)
    }
}

/// Connects, and lets the root and the server finish setting up before the clock starts.
fn warm_up(pd: Pd, service: &str) -> Result<CipherClient, Error> {
    let mut cipher = connect(pd, service);
    cipher.encrypt(1)?;
    pd.sleep(2 * PERIOD)?;
    Ok(cipher)
}

/// Gives the KiB that the honest client has encrypted by `end`, and checks the last.
fn work(pd: Pd, mut cipher: CipherClient, end: Instant) -> Result<u32, Error> {
    let (region, mut done) = (pd.region("honest")?, 0);
    region
        .write_bytes(0, &end.as_nanos().to_le_bytes())
        .expect("it fits");
    // Two at a time, so that the server always has one.
    let mut open = cipher.start_encrypt(HONEST_KIB)?;
    while pd.now() < end {
        let next = cipher.start_encrypt(HONEST_KIB)?;
        let kib = core::mem::replace(&mut open, next).wait(&mut cipher)?;
        done += if pd.now() <= end { kib } else { 0 };
    }
    open.wait(&mut cipher)?;
    let (mut expected, mut found) = ([Block::default(); _], [0; 16]);
    encrypt_chunk(&Aes256::new(&KEY.into()), &region, &mut expected);
    region.read_bytes(OUTPUT, &mut found).expect("it fits");
    assert_eq!(Block::from(found), expected[0]);
    Ok(done)
}

fn measure(pd: Pd, bench: &mut Bench) -> Result<(), Error> {
    let orders = pd.connect("orders")?;
    orders.set_wait(Wait::Block)?;
    let (mut greedy, log) = (OrdersClient::new(orders), bench.log);
    let options = bench.options;
    let services = || POLICIES.into_iter().map(|(service, _)| service);
    // Overruns come first, while `extend` still has room to extend.
    for service in services().filter(|&service| ![PARTLY, "wait"].contains(&service)) {
        if options.wants(format_args!("aes-recovery/{service}")) {
            let mut samples = [0; RECOVERIES];
            for sample in &mut samples {
                *sample = greedy.overrun(service)?;
            }
            bench_workloads::report(bench, format_args!("aes-recovery/{service}"), &mut samples);
        }
    }
    let cipher = warm_up(pd, "wait")?;
    let alone = work(pd, cipher, pd.now() + RUN)?;
    log.figure("aes/alone/honest", alone.into(), "KiB");
    for service in services()
        .chain([NO_BUDGETS])
        .filter(|service| options.wants(format_args!("aes/{service}/lost")))
    {
        greedy.prepare(service)?;
        let cipher = warm_up(pd, service)?;
        let end = pd.now() + RUN;
        let hogging = greedy.start_hog(service, end.as_nanos())?;
        let honest = work(pd, cipher, end)?;
        let (hogged, failed) = hogging.wait(&mut greedy)?;
        let lost = (100 * alone.saturating_sub(honest)).div_ceil(alone);
        for (name, value, unit) in [
            ("honest", honest, "KiB"),
            ("lost", lost, "% of the honest share"),
            ("greedy", hogged, "KiB"),
            ("failed", failed, "greedy calls"),
        ] {
            log.figure(format_args!("aes/{service}/{name}"), value.into(), unit);
        }
    }
    log.end();
    Ok(())
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    bench_guest::join(pd);
    match pd.name() {
        "timer" => Ok(uicom_task::serve_ticks(pd, pd.listen("ticks")?)?),
        "server" => serve(pd),
        "greedy" => Ok(pd
            .listen("orders")?
            .serve(OrdersServer::new(Greedy(pd, None)))?),
        _ => measure(pd, &mut bench_guest::start(pd)?),
    }
}
