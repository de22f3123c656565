//! Measuring in a bare root task.

use sel4_abi::{cap, init_thread};
use uintr_caps::BenchCap;

use crate::{Bench, Host, Options};

impl Bench {
    /// For a bare root task, which prints to the serial port itself.
    ///
    /// # Safety
    ///
    /// It may be called only once, by the root task.
    pub unsafe fn in_root_task() -> Self {
        static mut SAMPLES: [u32; Options::MAX_ITERATIONS] = [0; _];
        let host = Host {
            print,
            // SAFETY: the caller is the root task.
            bench_cap: unsafe { BenchCap::of_root_task() }.ok(),
        };
        let samples = &raw mut SAMPLES;
        // SAFETY: nothing else names the static, and this runs once.
        Self::new(host, unsafe { &mut *samples })
    }
}

/// Writes a line to the 16550 that the command names, at 115,200 baud.
fn print(line: &str) {
    const LINE_CONTROL: u16 = 3;
    const LINE_STATUS: u16 = 5;
    const CAN_SEND: u8 = 1 << 5;
    const IDLE: u8 = 1 << 6;
    const SET_UP: [(u16, u8); 4] = [(LINE_CONTROL, 0x80), (0, 1), (1, 0), (LINE_CONTROL, 0x03)];

    // SAFETY: it drives only the serial port.
    let ports = unsafe { cap::IoPort::from_bits(init_thread::IO_PORT) };
    let base = Options::get().port;
    let put = |register, byte| ports.ioport_out8(base + register, byte).expect("a port");
    let wait = |bit| while ports.ioport_in8(base + LINE_STATUS).expect("a port") & bit == 0 {};
    wait(IDLE);
    for (register, byte) in SET_UP {
        put(register, byte);
    }
    for byte in line.bytes().chain(*b"\r\n") {
        wait(CAN_SEND);
        put(0, byte);
    }
}
