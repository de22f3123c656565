//! The serial port. Only the root writes to it, a whole line at a time, so lines never mix.

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use uicom_plan::System;
use uicom_plan::report::{Record, Stamp, Text};
use uicom_plan::supervision::Console;

use super::clock::Clock;
use super::{port_in, port_out};
use crate::local::Local;

// The registers of a 16550, and their bits.
const DATA: u16 = 0;
const INTERRUPTS: u16 = 1;
const ON_RECEIVE: u8 = 0x01;
const FIFO_CONTROL: u16 = 2;
const FIFOS_ON: u8 = 0x01;
const LINE_CONTROL: u16 = 3;
const DIVISOR_LATCH: u8 = 0x80;
const EIGHT_BITS_NO_PARITY: u8 = 0x03;
const MODEM_CONTROL: u16 = 4;
const READY_WITH_INTERRUPTS: u8 = 0x0b;
const LINE_STATUS: u16 = 5;
const RECEIVED: u8 = 0x01;
const FIFO_EMPTY: u8 = 0x20;
const FIFO_SIZE: u8 = 16;

/// Far longer than a full FIFO takes to drain, so that a stuck port loses text and not the system.
const MAX_POLLS: u32 = 1_000_000;

/// COM1, until the system is decoded.
static BASE: AtomicU16 = AtomicU16::new(0x3f8);
/// The system's build, or 0. It is here so that the root's own panic can name it.
static BUILD: AtomicU64 = AtomicU64::new(0);
/// How many bytes the FIFO is known to have room for.
static ROOM: AtomicU8 = AtomicU8::new(0);
/// Present if lines start with their time.
static CLOCK: Local<Option<Clock>> = Local::new(None);

/// Sets the port to 115,200 baud.
pub(crate) fn init(system: &System) {
    let base = system.console.base;
    BUILD.store(system.build.unwrap_or(0), Relaxed);
    BASE.store(base, Relaxed);
    wait_for_room();
    for (register, value) in [
        (LINE_CONTROL, DIVISOR_LATCH),
        (0, 1),
        (1, 0),
        (LINE_CONTROL, EIGHT_BITS_NO_PARITY),
        (INTERRUPTS, 0),
        (FIFO_CONTROL, FIFOS_ON),
        (MODEM_CONTROL, READY_WITH_INTERRUPTS),
    ] {
        port_out(base + register, value);
    }
}

pub(crate) fn add_timestamps(clock: Clock) {
    CLOCK.with(|own| *own = Some(clock));
}

/// Prints a line that was written at `time`, or else now.
pub(crate) fn print(time: Option<Duration>, text: fmt::Arguments) {
    let clock = CLOCK.with(|clock| *clock);
    let stamp = Stamp(clock.map(|clock| time.unwrap_or_else(|| clock.elapsed())));
    let _ = write!(Port, "{stamp}{}\r\n", Text(text));
}

pub(crate) fn interrupt_on_receive() {
    port_out(BASE.load(Relaxed) + INTERRUPTS, ON_RECEIVE);
}

/// The bytes that have arrived; at most a FIFO's worth, since a missing port always has more.
pub(crate) fn received() -> impl Iterator<Item = u8> {
    let (base, mut bytes) = (BASE.load(Relaxed), [0; FIFO_SIZE as usize]);
    // The interrupt is an edge, so it has to be raised anew for whatever is left.
    port_out(base + INTERRUPTS, 0);
    let places = (bytes.iter_mut()).take_while(|_| port_in(base + LINE_STATUS) & RECEIVED != 0);
    let len = places.map(|byte| *byte = port_in(base + DATA)).count();
    interrupt_on_receive();
    bytes.into_iter().take(len)
}

/// Prints a line of the root's own.
macro_rules! say {
    ($($format:tt)*) => {
        uicom_plan::supervision::Console::say(
            &$crate::machine::console::Serial,
            format_args!($($format)*),
        )
    };
}
pub(crate) use say;

/// The port, without regard to what waits in the domains' logs. It reports no errors.
pub(crate) struct Serial;

impl Console for Serial {
    fn line(&self, text: fmt::Arguments) {
        print(None, text);
    }

    fn record(&self, record: Record) {
        let _ = write!(Port, "{record}\r\n");
    }

    fn build(&self) -> Option<u64> {
        Some(BUILD.load(Relaxed)).filter(|&id| id != 0)
    }
}

struct Port;

impl Write for Port {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if ROOM.load(Relaxed) == 0 {
                wait_for_room();
                ROOM.store(FIFO_SIZE, Relaxed);
            }
            ROOM.fetch_sub(1, Relaxed);
            port_out(BASE.load(Relaxed) + DATA, byte);
        }
        Ok(())
    }
}

fn wait_for_room() {
    let status = BASE.load(Relaxed) + LINE_STATUS;
    (0..MAX_POLLS).any(|_| port_in(status) & FIFO_EMPTY != 0);
}
