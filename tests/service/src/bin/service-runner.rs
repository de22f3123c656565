//! Runs the promises on any platform.

#![no_std]
#![cfg_attr(not(test), no_main)]

use service_tests::peers::LABS;
use service_tests::promises::{self, Rig};
use service_tests::stack;
use uicom_pd::Pd;
use uicom_test::Suite;

#[uicom_pd::main]
fn main(pd: Pd) {
    let mut suite = Suite::new(pd);
    for lab in LABS {
        for (name, test) in promises::OF_EACH_LAB {
            suite.run(format_args!("{lab}::{name}"), || test(Rig::new(pd, lab)));
        }
    }
    let preemptive = promises::PREEMPTIVE
        .iter()
        .filter(|_| !cfg!(uicom_microkit));
    for (name, test) in promises::ONCE.iter().chain(preemptive) {
        suite.run(name, || test(Rig::new(pd, LABS[0])));
    }
    // Only optimised code keeps these bounds, and the tool builds for Linux without.
    if cfg!(debug_assertions) {
        return;
    }
    suite.run(
        "stack::a_server_needs_at_most_twice_a_values_size",
        stack::a_server_needs_at_most_twice_a_values_size,
    );
    suite.run(
        "stack::a_client_and_a_channel_need_at_most_twice_a_values_size",
        stack::a_client_and_a_channel_need_at_most_twice_a_values_size,
    );
}
