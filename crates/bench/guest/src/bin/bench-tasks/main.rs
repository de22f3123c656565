//! What tasks cost, and whether they keep their deadlines.

#![no_std]
#![cfg_attr(not(test), no_main)]

mod idle;
mod periodic;
mod quanta;
mod switches;

use uicom_pd::{Error, Pd};

use crate::quanta::Timer;

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    if pd.name() == "timer" {
        bench_guest::join(pd);
        return Ok(uicom_task::serve_ticks(pd, pd.listen("ticks")?)?);
    }
    if pd.name() == "server" {
        bench_guest::join(pd);
        return idle::serve(pd);
    }
    let mut bench = bench_guest::start(pd)?;
    match pd.name() {
        "client" => idle::measure(pd, &mut bench)?,
        "owner" => {
            switches::measure_core_timer(pd, &mut bench)?;
            quanta::measure(pd, &bench, Timer::Own)?;
        }
        _ => {
            switches::measure(pd, &mut bench)?;
            periodic::measure(pd, &mut bench)?;
            quanta::measure(pd, &bench, Timer::Core)?;
            quanta::measure(pd, &bench, Timer::Root)?;
        }
    }
    bench.log.end();
    Ok(())
}
