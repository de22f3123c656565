//! The settings of the machine that boots an image.

mod emulator;
mod limits;
mod memory;
mod network;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

pub use emulator::Emulator;
use limits::{BOCHS_MEMORY, CORES, MEMORY, QUANTUM, check_network, within};
pub(crate) use memory::KeptMemory;
pub(crate) use network::HOST_ADDRESS;
pub(crate) use network::HostPorts;
pub use network::{Card, Forward, Network, Reach};

/// How to boot an image. Start from [`Machine::new`] or [`Suite::machine`](crate::Suite::machine).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The emulator.
    pub emulator: Emulator,
    /// By default, as many as the system uses, and at least two: Bochs counts single steps only
    /// when it has several.
    pub cores: Option<usize>,
    /// In MiB, or by default [`Machine::ENOUGH_MEMORY`].
    pub memory: u32,
    /// How long the run may take.
    pub timeout: Duration,
    /// Ends the run, as a time-out does, once this text has appeared.
    pub stop_after: Option<String>,
    /// How many instructions a Bochs core runs in one turn, 1 to 32. Only 1 gives exact counts.
    pub quantum: u8,
    /// A network card, if there is to be one.
    pub network: Option<Network>,
    /// The file that is its disk, which is made if it is missing. Bochs cannot have one.
    pub disk: Option<PathBuf>,
    /// The file for Bochs's step profile, which `bochs/06-profiler.patch` describes.
    #[doc(hidden)]
    pub step_profile: Option<PathBuf>,
    /// What to boot instead of the image's own files, such as what
    /// [`Image::write_iso`](crate::Image::write_iso) wrote.
    pub medium: Option<Medium>,
    /// Whether the firmware is OVMF rather than a BIOS. It needs QEMU and a medium.
    pub uefi: bool,
    /// Environment variables for the emulator, or on the host for each process.
    pub env: BTreeMap<String, String>,
    /// More arguments for QEMU.
    pub qemu_args: Vec<String>,
    /// More lines for Bochs's configuration.
    pub bochs_lines: Vec<String>,
    /// On the host, the protection domain that waits until a debugger has attached to it.
    pub(crate) debugged: Option<uicom_plan::system::PdId>,
    /// Where to keep the memory, if it is to be read after the run.
    pub(crate) kept_memory: Option<KeptMemory>,
}

/// A file that stands for something to boot from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Medium {
    /// A CD.
    Cd(PathBuf),
    /// A USB stick. Only QEMU has one.
    Usb(PathBuf),
}

impl Machine {
    /// The [`memory`](Self::memory) that stands for what the system needs, and at least 256 MiB.
    pub const ENOUGH_MEMORY: u32 = 0;

    /// A machine with enough memory, no network, and two minutes to run.
    pub fn new(emulator: Emulator) -> Self {
        Self {
            emulator,
            cores: None,
            memory: Self::ENOUGH_MEMORY,
            timeout: Duration::from_secs(120),
            stop_after: None,
            quantum: 1,
            network: None,
            disk: None,
            step_profile: None,
            medium: None,
            uefi: false,
            env: BTreeMap::new(),
            qemu_args: Vec::new(),
            bochs_lines: Vec::new(),
            debugged: None,
            kept_memory: None,
        }
    }

    /// Refuses what the emulator or the kernel would ignore, or fail on without saying why.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(cores) = self.cores {
            within("cores", cores, CORES, "")?;
        }
        match self.emulator {
            Emulator::Host => ensure!(self.network.is_none(), "on Linux there is no network card"),
            _ if self.memory == Self::ENOUGH_MEMORY => {}
            Emulator::Bochs => within("memory", self.memory, BOCHS_MEMORY, " MiB on Bochs")?,
            Emulator::Qemu => within("memory", self.memory, MEMORY, " MiB")?,
        }
        ensure!(
            self.disk.is_none() || self.emulator != Emulator::Bochs,
            "Bochs has no virtio, so it cannot attach a disk; use --machine qemu or host"
        );
        within("quantum", self.quantum, QUANTUM, "")?;
        ensure!(!self.timeout.is_zero(), "timeout must be more than 0");
        (self.network.as_ref()).map_or(Ok(()), |network| check_network(network, self.emulator))
    }
}
