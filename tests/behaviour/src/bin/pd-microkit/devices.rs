//! Physical addresses, I/O ports and interrupts, on a PC.

use core::hint::spin_loop;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use behaviour::Outcome;
use uicom_pd::AccessError::OutOfRange;
use uicom_pd::microkit::{Channel, var};
use uicom_pd::{AccessError, IoPorts, Pd};

use crate::{PARTNER, assert_denied};

behaviour::tests! {
    a_contiguous_region_has_a_physical_address,
    what_is_not_granted_is_named,
    the_highest_id_is_heard,
    the_time_is_known_though_the_clock_is_granted,
    ports_outside_the_range_are_an_error,
    an_interrupt_ends_a_wait,
    an_interrupt_preempts_a_busy_thread if PREEMPTS,
}

fn a_contiguous_region_has_a_physical_address(pd: Pd) -> Outcome {
    assert_eq!(pd.region("board")?.phys_addr(), Some(var!(board_paddr)));
    Ok(())
}

fn what_is_not_granted_is_named(pd: Pd) -> Outcome {
    assert_denied(PARTNER.irq_ack(), "acknowledge interrupt 1");
    assert_denied(pd.io_ports(256), "use I/O port range 256");
    Ok(())
}

fn the_time_is_known_though_the_clock_is_granted(pd: Pd) -> Outcome {
    assert!(pd.unix_time().is_ok());
    Ok(())
}

fn the_highest_id_is_heard(_: Pd) -> Outcome {
    PARTNER.notify()?;
    PARTNER.wait()
}

/// The real-time clock, which can interrupt at 1,024 Hz.
#[derive(Clone, Copy)]
struct Rtc(IoPorts);

impl Rtc {
    const IRQ: Channel = Channel::new(8);
    const INDEX: u16 = 0x70;
    const DATA: u16 = 0x71;

    fn write(self, register: u8, value: u8) -> Result<(), AccessError> {
        self.0.write(Self::INDEX, register)?;
        self.0.write(Self::DATA, value)
    }

    /// Says whether it had raised its interrupt, and lets it raise the next.
    fn acknowledge(self) -> Result<bool, uicom_pd::Error> {
        Self::IRQ.irq_ack()?;
        self.0.write(Self::INDEX, 0x0c_u8)?;
        Ok(self.0.read::<u8>(Self::DATA)? & 0x80 != 0)
    }

    fn ticking(pd: Pd, body: impl FnOnce(Self) -> Outcome) -> Outcome {
        let rtc = Self(pd.io_ports(0)?);
        rtc.acknowledge()?;
        Self::IRQ.poll()?;
        rtc.write(0x0a, 0x26)?;
        rtc.write(0x0b, 0x42)?;
        body(rtc)?;
        Ok(rtc.write(0x0b, 0x02)?)
    }
}

fn ports_outside_the_range_are_an_error(pd: Pd) -> Outcome {
    let ports = pd.io_ports(0)?;
    assert_eq!(ports.range(), 0x70..=0x71);
    assert!(matches!(ports.read::<u8>(0x6f), Err(OutOfRange { .. })));
    assert!(matches!(ports.read::<u16>(0x71), Err(OutOfRange { .. })));
    assert!(matches!(ports.write(0xffff, 0_u32), Err(OutOfRange { .. })));
    Ok(())
}

fn an_interrupt_ends_a_wait(pd: Pd) -> Outcome {
    Rtc::ticking(pd, |rtc| {
        let tick = || {
            Rtc::IRQ.wait()?;
            rtc.acknowledge()
        };
        for _ in 0..5 {
            // On QEMU, a tick during one `acknowledge` ends the next wait, with nothing left to find.
            assert!(tick()? || tick()?);
        }
        Ok(())
    })
}

fn an_interrupt_preempts_a_busy_thread(pd: Pd) -> Outcome {
    let ticks = AtomicU64::new(0);
    Rtc::ticking(pd, |rtc| {
        let mut handler = Rtc::IRQ.on_notified(|_| {
            ticks.fetch_add(rtc.acknowledge().unwrap().into(), Relaxed);
        })?;
        Ok(pd.with_handler(&mut handler, |_| {
            while ticks.load(Relaxed) < 5 {
                spin_loop();
            }
        })?)
    })
}
