//! The calls that one server answers, as clients on further cores join in.
//!
//! Each call gives the number that the server has answered, so the first client can count them all.

use bench_harness::{Bench, now};

/// The most clients. The server has core 0, and client `n` has core `n`.
pub const MOST: usize = 8;
/// For how many steps the calls are counted.
const WINDOW: u32 = 100_000;

/// Measures for the first client, which makes its calls with `call`. `add(n)` returns once client
/// `n` is calling too.
pub fn measure(
    bench: &Bench,
    series: &str,
    mut add: impl FnMut(usize),
    mut call: impl FnMut() -> u64,
) {
    let unit = match bench.ticks_per_step() {
        1 => "calls in a million steps",
        _ => "calls in a million ticks",
    };
    let window = WINDOW * bench.ticks_per_step().min(4);
    let mut calls_in = |ticks| {
        let (before, start) = (call(), now());
        loop {
            // The clock is read seldom, so that this client calls as often as the others.
            let after = (0..8).fold(0, |_, _| call());
            let elapsed = now().wrapping_sub(start);
            if elapsed >= ticks {
                return (after - before) * 1_000_000 / u64::from(elapsed);
            }
        }
    };
    let rates: [u64; MOST] = core::array::from_fn(|index| {
        if index > 0 {
            add(index + 1);
        }
        calls_in(window / 4);
        calls_in(window)
    });
    for (clients, rate) in (1..).zip(rates) {
        let name = format_args!("clients/{series}/{clients}");
        if bench.options.wants(name) {
            bench.log.figure(name, rate, unit);
        }
    }
    bench.log.end();
}
