//! Every domain of both systems. The runner runs the promises.

#![no_std]
#![cfg_attr(not(test), no_main)]

use pool_tests::promises::{self, Rig};
use uicom_pd::Pd;
use uicom_test::Suite;

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), uicom::Error> {
    if pd.name() != "runner" {
        return pool_tests::hand::play(pd);
    }
    let mut suite = Suite::new(pd);
    let is_contiguous = pd.pool("main")?.try_alloc()?.phys_addr().is_some();
    let physical = promises::PHYSICAL.iter().filter(|_| is_contiguous);
    for (name, test) in promises::PORTABLE.iter().chain(physical) {
        suite.run(name, || Rig::run(pd, *test));
    }
    Ok(())
}
