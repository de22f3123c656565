//! Crates that expect something of an operating system.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use embassy_time::{Timer, with_timeout};
use uicom_pd::{Error, Pd};

unsafe extern "C" {
    fn checksum(bytes: *const u8, len: usize) -> u32;
}

#[uicom_pd::main]
fn main(pd: Pd) {
    let mut suite = uicom_test::Suite::new(pd);
    suite.run("getrandom_works_in_old_and_new_versions", || {
        let mut keys = [[0; 32]; 4];
        let [a, b, c, d] = &mut keys;
        assert_eq!([a, b].map(|key| getrandom::fill(key)), [Ok(()); 2]);
        assert_eq!([c, d].map(|key| getrandom_02::getrandom(key)), [Ok(()); 2]);
        keys.sort_unstable();
        assert!(keys[0] != [0; 32] && keys.array_windows().all(|[a, b]| a != b));
    });
    suite.run("embassy_timers_sleep_until_their_time", || embassy(pd));
    suite.run("delays_are_never_short", || delays(pd));
    suite.run("c_is_linked_in", || {
        // SAFETY: it reads so many bytes, and nothing else.
        assert_eq!(unsafe { checksum([1, 2, 3].as_ptr(), 3) }, 1026);
    });
}

fn embassy(pd: Pd) -> Result<(), Error> {
    let (start, mut polls) = (pd.now(), 0);
    let mut timer = Timer::after_millis(20);
    pd.block_on(core::future::poll_fn(|context| {
        polls += 1;
        core::pin::Pin::new(&mut timer).poll(context)
    }))?;
    // The timer began at the last whole tick, which is a microsecond.
    assert!(pd.now() - start >= Duration::from_micros(19_999));
    assert!(polls < 10, "{polls} polls");
    let never = Timer::at(embassy_time::Instant::MAX);
    let timed = with_timeout(embassy_time::Duration::from_millis(1), never);
    assert!(pd.block_on(timed)?.is_err());
    Ok(())
}

fn delays(mut pd: Pd) -> Result<(), Error> {
    for micros in [0, 5, 3000] {
        let (start, duration) = (pd.now(), Duration::from_micros(micros.into()));
        embedded_hal::delay::DelayNs::delay_us(&mut pd, micros);
        let middle = pd.now();
        pd.block_on(embedded_hal_async::delay::DelayNs::delay_us(
            &mut pd, micros,
        ))?;
        assert!(middle - start >= duration && pd.now() - middle >= duration);
    }
    Ok(())
}
