//! No domain, and no group of them, can keep the root so busy that core 0 does nothing else.
//!
//! The runner is on core 0 with the root. Bochs counts steps, so the shares are exact.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use system_tests::{Job, Order, Puppet, RootThread, raw};
use uicom_pd::Pd;
use uicom_pd::microkit::{Child, Ending};
use uicom_plan::protocol::Request;
use uicom_test::Suite;

const PESTS: [Puppet; 4] = [Puppet(0), Puppet(1), Puppet(2), Puppet(3)];
/// Panics as soon as it starts, and is restarted at once.
const CRASHER: Child = Child::new(4);

#[uicom_pd::main]
fn main(pd: Pd) {
    CRASHER.stop().unwrap();
    let mut suite = Suite::new(pd);
    suite.run("a_flood_of_requests_leaves_time_for_others", || {
        for thread in [RootThread::Main, RootThread::Timer] {
            for pest in PESTS.map(Puppet::renew) {
                pest.order(Order::Then(Job::Pester(thread)));
            }
            assert_others_go_on(pd);
        }
    });
    suite.run("a_flood_that_waits_for_no_reply_is_a_fault", || {
        for thread in [RootThread::Main, RootThread::Timer] {
            PESTS[0]
                .renew()
                .order(Order::Then(Job::PesterOneWay(thread)));
            assert_eq!(PESTS[0].ending(), Ending::Faulted);
        }
    });
    suite.run("a_flood_of_log_lines_leaves_time_for_others", || {
        for pest in PESTS.map(Puppet::renew) {
            pest.order(Order::Then(Job::Log));
        }
        assert_others_go_on(pd);
    });
    suite.run("ringing_for_the_log_without_pause_is_a_fault", || {
        PESTS[0].renew().order(Order::Then(Job::RingLog));
        assert_eq!(PESTS[0].ending(), Ending::Faulted);
    });
    suite.run("the_shortest_tick_leaves_time_for_others", || {
        for pest in PESTS.map(Puppet::renew) {
            pest.ask::<()>(Request::Tick(Some(0))).unwrap();
        }
        assert_others_go_on(pd);
    });
    suite.run("a_crash_loop_leaves_time_for_others", || {
        CRASHER.restart().unwrap();
        assert_others_go_on(pd);
    });
}

fn assert_others_go_on(pd: Pd) {
    // The pests first use up their bursts, and the runner earns its own back.
    pd.sleep(Duration::from_millis(100)).unwrap();
    let percent = percent_of_core();
    let deadline = pd.now() + Duration::from_millis(5);
    pd.sleep_until(deadline).unwrap();
    let late = pd.now().as_nanos() - deadline.as_nanos();
    log::info!("{percent}% of core 0 was left, and a deadline was {late} ns late");
    for child in PESTS.map(Puppet::child).into_iter().chain([CRASHER]) {
        child.stop().unwrap();
    }
    assert!(percent >= 33, "{percent}%");
    assert!(late < 1_000_000, "{late} ns");
}

/// Spins, and takes any long gap between two readings of the clock to be the root's.
fn percent_of_core() -> u64 {
    let (began, mut lost) = (raw::ticks(), 0);
    let (end, mut last) = (began + raw::ticks_in_ms(100), began);
    while last < end {
        let now = raw::ticks();
        lost += Some(now - last).filter(|&gap| gap > 100).unwrap_or(0);
        last = now;
    }
    100 - 100 * lost / (last - began)
}
