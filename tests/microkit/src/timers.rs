//! Interrupts, and the supervisor's alarms on a board whose timer it does not have.

use core::time::Duration;

use uicom_pd::microkit::Channel;
use uicom_pd::{Error, Pd};
use uicom_test::Suite;

const IRQ: Channel = Channel::new(0);

pub(crate) fn test(pd: Pd) -> Result<(), Error> {
    let mut suite = Suite::new(pd);
    suite.run("every_sleep_ends_and_none_early", || {
        for micros in [1, 700, 9000, 70_000] {
            let (start, duration) = (pd.now(), Duration::from_micros(micros));
            pd.sleep(duration)?;
            assert!(pd.now() - start >= duration);
        }
        Ok::<_, Error>(())
    });
    if pd.name() == "own-timer" {
        // RISC-V's timer is its real-time clock too.
        suite.run("the_time_of_day_needs_a_clock_that_is_free", || {
            let cause = pd.unix_time().err().map(|denied| denied.error());
            let absent = uicom::Error::Unsupported(uicom::Feature::Device);
            assert_eq!(cause, cfg!(target_arch = "riscv64").then_some(absent));
        });
        suite.run("an_interrupt_comes_again_once_it_is_acknowledged", || {
            for _ in 0..5 {
                set_timer(pd, true)?;
                IRQ.wait()?;
                set_timer(pd, false)?;
                IRQ.irq_ack()?;
            }
            Ok::<_, Error>(())
        });
    }
    Ok(())
}

/// Has the generic timer interrupt at once, or stop doing so.
#[cfg(target_arch = "aarch64")]
fn set_timer(_: Pd, fires: bool) -> Result<(), Error> {
    // SAFETY: the system file gives this domain the timer.
    unsafe {
        core::arch::asm!("msr cntp_cval_el0, xzr", "msr cntp_ctl_el0, {}", in(reg) u64::from(fires));
    }
    Ok(())
}

/// The same for the Goldfish clock: enable its interrupt and set an alarm in the past, or clear it.
#[cfg(target_arch = "riscv64")]
fn set_timer(pd: Pd, fires: bool) -> Result<(), Error> {
    let clock = pd.region("clock")?;
    let registers: &[usize] = if fires { &[0x10, 0x08] } else { &[0x1c] };
    Ok((registers.iter()).try_for_each(|&register| clock.write(register, 1_u32))?)
}

/// The same for the PIT, which counts 1,024 periods down once.
#[cfg(target_arch = "x86_64")]
fn set_timer(pd: Pd, fires: bool) -> Result<(), Error> {
    let (ports, writes) = (pd.io_ports(0)?, [(0x43, 0x30_u8), (0x40, 0), (0x40, 4)]);
    let mut writes = writes.into_iter().filter(|_| fires);
    Ok(writes.try_for_each(|(port, value)| ports.write(port, value))?)
}
