//! In one run of a handler, answers one sleeper and signals three more.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use behaviour::{Numbers, ROUNDS};
use uicom::{Arm, Source};
use uicom_pd::{Error, Pd, Shared};

/// Long enough for every spoke to fall asleep.
const QUIET: Duration = Duration::from_millis(1);

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let connect = |name| pd.connect(name).map(Numbers::new);
    let others = Shared::new([connect("b")?, connect("c")?, connect("d")?]);
    let mut handler = connect("a")?.on_call(|round| {
        others.lock(|others| others.iter_mut().try_for_each(Numbers::signal).unwrap());
        round
    });
    pd.with_handler(&mut handler, |handler| {
        for round in 0..ROUNDS {
            pd.sleep(QUIET)?;
            // Has the caller call.
            handler.lock(|handler| handler.channel().signal())?;
            for other in 0..3 {
                pd.wait_for(|| others.lock(|others| has_woken(&mut others[other], round)))?;
            }
            pd.wait_for(|| handler.lock(|handler| handler.channel().poll() == Ok(true)))?;
        }
        log::info!("all four woke, {ROUNDS} times");
        Ok(())
    })?
}

fn has_woken(spoke: &mut Numbers, round: u64) -> bool {
    // Asks for a doorbell, which ends the wait.
    spoke.arm(Arm::Once);
    spoke
        .try_recv()
        .map(|woken| assert_eq!(woken, round))
        .is_ok()
}
