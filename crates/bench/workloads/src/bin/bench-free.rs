//! The share of a server's core that is left for other work, by load and by how requests reach it.
//!
//! This is the experiment of Aydogmus et al. (2025), section 6.2. The other work is a domain of a
//! lower priority, or the server's own main thread while a handler takes the requests.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::hint::black_box;

use bench_guest::{Bench, now};
use uicom::{Channel, Handler, Wait, heapless};
use uicom_pd::{Error, Pd, Region};

/// How the server waits. With none, it computes and a handler preempts it.
const WAYS: [(&str, Option<Wait>); 3] = [
    ("polling", Some(Wait::Poll)),
    ("handler", None),
    ("sleeping", Some(Wait::Block)),
];
/// In percent of what the requests' own work would allow.
const LOADS: [u32; 6] = [0, 10, 20, 40, 60, 80];
/// A measurement lasts as long as this many requests' work.
const CAPACITY: u32 = 200;
/// The work of a request and of one piece of the other work, in turns of a loop.
const REQUEST: u32 = 800;
const PIECE: u32 = 400;

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (options, progress) = (bench_guest::join(pd), pd.region("progress")?);
    let is_wanted = |way: &str, load: &u32| options.wants(format_args!("free/{way}/{load}"));
    let mut ways = (WAYS.into_iter()).filter(|(way, _)| LOADS.iter().any(|at| is_wanted(way, at)));
    match pd.name() {
        "background" => loop {
            do_a_piece(&progress);
        },
        "server" => ways.try_for_each(|(_, wait)| serve(pd, wait, &progress)),
        _ => {
            let bench = bench_guest::start(pd)?;
            for (way, _) in ways {
                let loads = LOADS.into_iter().filter(|load| is_wanted(way, load));
                measure(pd, &bench, way, loads, &progress)?;
            }
            bench.log.end();
            Ok(())
        }
    }
}

#[inline(never)]
fn work(turns: u32) {
    (0..turns).for_each(|turn| _ = black_box(turn));
}

fn pieces_done(progress: &Region) -> u32 {
    progress.read(0).expect("the region has a page")
}

fn do_a_piece(progress: &Region) {
    work(PIECE);
    let done = pieces_done(progress).wrapping_add(1);
    progress.write(0, done).expect("the region has a page");
}

fn serve(pd: Pd, wait: Option<Wait>, progress: &Region) -> Result<(), Error> {
    let channel = Channel::<u32>::new(pd.listen("work")?.accept()?);
    channel.set_wait(wait.unwrap_or_default())?;
    let mut handler = channel.on_message(|_, turns| work(turns));
    if wait.is_some() {
        return Ok(handler.run()?);
    }
    Ok(pd.with_handler(&mut handler, |installed| {
        while !installed.is_done() {
            do_a_piece(progress);
        }
    })?)
}

fn least_time(turns: u32) -> u32 {
    let time = |_| {
        let start = now();
        work(turns);
        now().wrapping_sub(start)
    };
    (0..4).map(time).min().expect("there are samples")
}

fn measure(
    pd: Pd,
    bench: &Bench,
    way: &str,
    loads: impl Iterator<Item = u32>,
    progress: &Region,
) -> Result<(), Error> {
    let [request, piece] = [REQUEST, PIECE].map(|turns| least_time(turns) - least_time(0));
    let mut channel = Channel::<u32>::new(pd.connect("work")?);
    channel.set_wait(Wait::Poll)?;
    channel.send(0)?;
    for load in loads {
        // So many arrivals, each at a random time, are Poisson's. The last, of no work, ends it.
        let (window, mut random) = (CAPACITY * request, fastrand::Rng::with_seed(load.into()));
        let arrivals = (0..CAPACITY * load / 100).map(|_| random.u32(..window));
        let mut arrivals: heapless::Vec<_, { CAPACITY as usize }> = arrivals.collect();
        arrivals.sort_unstable();

        let (start, before) = (now(), pieces_done(progress));
        let wait_until = |time| while now().wrapping_sub(start) < time {};
        for &due in &arrivals {
            wait_until(due);
            channel.post(REQUEST)?;
        }
        wait_until(window);
        channel.send(0)?;
        let done = pieces_done(progress).wrapping_sub(before);
        let free = f64::from(done) * f64::from(piece) / f64::from(now().wrapping_sub(start));
        bench.log.share(format_args!("free/{way}/{load}"), free);
    }
    Ok(())
}
