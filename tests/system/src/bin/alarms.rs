//! No job of the root's makes an alarm a millisecond late, on the root's core or on another.
//!
//! A sleeper on each core notes how late it has been woken. Bochs counts steps, so that is exact.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use system_tests::death::Death;
use system_tests::{Puppet, raw};
use uicom_pd::Pd;
use uicom_pd::microkit::Child;
use uicom_plan::protocol::{MAX_TEXT, Request};
use uicom_test::Suite;

const WORKER: Puppet = Puppet(0);
const SLEEPER_0: Child = Child::new(1);
/// Where the sleeper on each core keeps its greatest lateness, in microseconds.
const LATENESS: [u64; 2] = [0x4000_0000, 0x4000_0040];
const SLEEP: Duration = Duration::from_millis(1);

#[uicom_pd::main]
fn main(pd: Pd) {
    match pd.name() {
        "sleeper-0" => sleep(pd, LATENESS[0]),
        "sleeper-1" => sleep(pd, LATENESS[1]),
        _ => {}
    }
    let mut suite = Suite::new(pd);
    suite.run("large_connections_delay_no_alarm", || {
        // The second is made of used memory, which the kernel has to zero.
        assert_punctual(pd, &LATENESS, || (0..2).for_each(|_| connect_and_close()));
    });
    suite.run("a_crash_and_a_restart_delay_no_alarm", || {
        assert_punctual(pd, &LATENESS, || {
            WORKER.kill(Death::Panic);
            WORKER.renew();
        });
    });
    suite.run("logging_delays_no_alarm", || {
        let text = str::from_utf8(&[b'.'; MAX_TEXT]).unwrap();
        assert_punctual(pd, &LATENESS, || {
            log::info!("{text}");
            log::logger().flush();
        });
    });
    suite.run("the_kernels_zeroing_holds_up_no_other_core", || {
        // Its alarms would interrupt the kernel anyway.
        SLEEPER_0.stop().unwrap();
        pd.sleep(Duration::from_millis(100)).unwrap();
        assert_punctual(pd, &LATENESS[1..], connect_and_close);
    });
}

fn connect_and_close() {
    let theirs = WORKER.connect("large").unwrap();
    raw::close(raw::accept(raw::listen("large")).unwrap());
    WORKER.ask::<()>(Request::Close(theirs.id)).unwrap();
}

fn sleep(pd: Pd, lateness: u64) -> ! {
    let mut woken = pd.now();
    loop {
        // Meanwhile the root goes back to its job, so the request for the alarm has to get past it.
        while pd.now() < woken + SLEEP / 5 {}
        let due = woken + SLEEP;
        pd.sleep_until(due).unwrap();
        woken = pd.now();
        let late = (woken - due).as_micros() as u64;
        raw::write(lateness, raw::read(lateness).max(late));
    }
}

fn assert_punctual(pd: Pd, words: &[u64], job: impl FnOnce()) {
    pd.sleep(3 * SLEEP).unwrap();
    words.iter().for_each(|&word| raw::write(word, 0));
    let began = pd.now();
    job();
    let took = pd.now() - began;
    pd.sleep(3 * SLEEP).unwrap();
    let lateness = heapless::Vec::<_, 2>::from_iter(words.iter().copied().map(raw::read));
    log::info!("in a job of {took:?}, each sleeper was at most {lateness:?} us late");
    assert!(took > 3 * SLEEP, "the job is too short to show anything");
    assert!(lateness.iter().all(|late| (1..1000).contains(late)));
}
