//! Publishes a made-up temperature, which rises and falls, ten times a second.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::time::Duration;

use gateway::Reading;
use uicom::Handler;
use uicom::topic::Publisher;
use uicom_pd::{Error, Pd};

const PERIOD: Duration = Duration::from_millis(100);

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let mut readings = Publisher::new(pd.listen("readings")?)?;
    for sequence in 0.. {
        let taken = pd.now();
        readings.publish(Reading {
            sequence,
            millicelsius: 20_000 + 10 * (sequence % 600).abs_diff(300) as i32,
            taken,
        })?;
        // Sleeps, and meanwhile accepts subscribers.
        let _timed_out = readings.run_until(taken + PERIOD);
    }
    Ok(())
}
