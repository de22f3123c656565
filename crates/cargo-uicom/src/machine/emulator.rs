//! The programs that emulate a machine.

use std::fmt;

use serde::Deserialize;

/// A program that emulates a PC: what `--machine` and a suite's `machines` name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Emulator {
    /// Has user interrupts, and counts instruction steps
    Bochs,
    /// Is faster, but has no user interrupts
    Qemu,
    /// Emulates nothing: each protection domain is a Linux process
    Host,
}

impl Emulator {
    /// Every emulator, which [`Emulator::Host`] is not.
    pub const ALL: &[Self] = &[Self::Bochs, Self::Qemu];
}

impl fmt::Display for Emulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bochs => "bochs",
            Self::Qemu => "qemu",
            Self::Host => "host",
        })
    }
}
