//! Regions, variables, I/O ports and interrupts.

use core::hint::spin_loop;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pd_tests::{Outcome, label};
use uicom_pd::AccessError::{Misaligned, OutOfRange, ReadOnly};
use uicom_pd::microkit::{Channel, var};
use uicom_pd::{AccessError, IoPorts, Pd};

use crate::{PARTNER, call};

pd_tests::tests! {
    a_region_is_shared,
    a_bad_access_to_a_region_is_an_error,
    variables_are_set,
    ports_outside_the_range_are_an_error,
    an_interrupt_ends_a_wait,
    an_interrupt_preempts_a_busy_thread,
}

fn a_region_is_shared(pd: Pd) -> Outcome {
    let board = pd.region("board")?;
    board.write_bytes(0, &[0xff, 0x01, 0, 0, 0, 0, 0, 0])?;
    call(PARTNER, label::BUMP, &[])?;
    assert_eq!(board.read::<u64>(0)?, 0x200);
    let mut bytes = [9; 3];
    board.slice(1, 3)?.read_bytes(0, &mut bytes)?;
    assert_eq!(bytes, [2, 0, 0]);
    Ok(())
}

fn a_bad_access_to_a_region_is_an_error(pd: Pd) -> Outcome {
    let (board, notice) = (pd.region("board")?, pd.region("notice")?);
    board.write(0xff8, 0_u64)?;
    assert!(matches!(board.read::<u8>(0x1000), Err(OutOfRange { .. })));
    assert!(matches!(
        board.write_bytes(0xfff, &[0; 2]),
        Err(OutOfRange { .. })
    ));
    assert!(matches!(board.slice(usize::MAX, 2), Err(OutOfRange { .. })));
    assert!(matches!(
        board.slice(8, 4)?.read::<u64>(0),
        Err(OutOfRange { .. })
    ));
    assert!(matches!(
        board.slice(2, 8)?.read::<u32>(0),
        Err(Misaligned { .. })
    ));
    assert_eq!(notice.read::<u32>(0), Ok(0));
    assert_eq!(notice.write(0, 1_u8), Err(ReadOnly));
    assert_eq!(notice.write_bytes(0, &[1]), Err(ReadOnly));
    Ok(())
}

fn variables_are_set(pd: Pd) -> Outcome {
    let board = pd.region("board")?;
    assert_eq!(var!(board_vaddr), 0x4000_0000);
    assert_eq!(board.as_ptr().addr(), 0x4000_0000);
    assert_eq!(board.phys_addr(), Some(var!(board_paddr)));
    // The function of that name must stay a function.
    assert_eq!(var!(memcmp), 0x1000);
    let [same, other] = [b"abc", b"abd"].map(|bytes| core::hint::black_box(&bytes[..]));
    assert!(same < other);
    Ok(())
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
