//! What one record costs in a build for `--trace`.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::hint::black_box;

use bench_guest::{Bench, Case, Watch};
use uicom::trace::{self, Span};
use uicom_pd::{Error, Pd, internal};

const MARK: &str = "trace/mark";
const SPAN: &str = "trace/span";
const WAKE_UP: &str = "trace/wake-up";

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    assert_ne!(size_of::<Span>(), 0, "this build records nothing");
    let bench = &mut bench_guest::start(pd)?;
    bench.plan([MARK, SPAN, WAKE_UP]);
    measure(bench, MARK, 1, |number, watch| {
        watch.time(|| trace::mark("number", number));
    });
    measure(bench, SPAN, 2, |_, watch| {
        watch.time(|| drop(trace::span("nothing")));
    });
    // By a user interrupt, an Endpoint or a relayed Notification, which all take the same steps.
    measure(bench, WAKE_UP, 1, |number, watch| {
        let seen = black_box(number as u32);
        watch.time(|| internal::trace_wake_up(seen));
    });
    bench.log.end();
    Ok(())
}

fn measure(bench: &mut Bench, name: &str, records: u32, iteration: impl FnMut(u64, &mut Watch)) {
    if bench.options.wants(name) {
        bench.measure(Case::new(name).operations(records), iteration);
    }
}
