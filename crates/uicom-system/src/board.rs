//! A board of Microkit's, and what each of its kernels can do.

use std::fmt;
use std::path::PathBuf;

use uicom_plan::microkit::{IDS, Labels, VirtioBus};

/// The highest id of a channel end or a child. Microkit's tool takes one fewer than its manual says.
pub const MAX_ID: u8 = IDS - 1;

/// A board of a Microkit SDK, with the configurations that a system may be built for.
#[derive(Clone, Debug)]
pub struct Board {
    /// Such as `qemu_virt_aarch64`.
    pub name: String,
    /// The directory of the SDK, or `None` for [`Board::any`].
    pub sdk: Option<PathBuf>,
    /// Not empty. The preferred ones come first.
    pub configs: Vec<Config>,
}

/// One of a board's kernels.
#[derive(Clone, Debug)]
pub struct Config {
    /// Such as `smp-debug`.
    pub name: String,
    /// Its architecture.
    pub arch: Arch,
    /// The most cores that it runs on. At least 1.
    pub cores: u8,
    /// The first address that nothing can be mapped at.
    pub user_end: u64,
    /// Whether the kernel and Microkit's monitor print.
    pub prints: bool,
    /// Whether it can run virtual machines.
    pub hypervisor: bool,
    /// Whether it drives an IOMMU.
    pub iommu: bool,
    /// Whether it forwards secure monitor calls.
    pub smc: bool,
    /// The number of scheduling domains.
    pub domains: u64,
    /// The length of the kernel's table of scheduling domains, whose last entry is its own.
    pub schedule_len: u64,
    /// The numbers of its invocations.
    pub labels: Labels,
    /// The frequency of its clock, unless it measures that as it boots.
    pub clock_hz: Option<u64>,
    /// Whether programs may set Arm's generic timer.
    pub user_timer: bool,
    /// Whether it is for one of QEMU's `virt` machines.
    pub is_qemu: bool,
}

/// The architecture of a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// 64-bit Arm.
    Aarch64,
    /// 64-bit RISC-V.
    Riscv64,
    /// The PC.
    X86_64,
}

impl Board {
    /// Stands for every board, where a file is only read: it allows what any of them does.
    pub fn any() -> Self {
        let kernels = |arch| [1, u8::MAX].map(|cores| Config::permissive(arch, cores));
        Self {
            name: "any board".into(),
            sdk: None,
            configs: [Arch::Aarch64, Arch::X86_64].map(kernels).concat(),
        }
    }

    /// The architecture of its configurations.
    pub fn arch(&self) -> Arch {
        self.configs[0].arch
    }

    /// The preferred configuration that has `cores`, or else the one that comes closest. `for_pc`
    /// matters only to [`Board::any`].
    pub fn config(&self, cores: u64, for_pc: bool) -> &Config {
        let misfit = |config: &&Config| {
            let lacking = cores.saturating_sub(config.cores.into());
            ((config.arch == Arch::X86_64) != for_pc, lacking)
        };
        let best = self.configs.iter().min_by_key(misfit);
        best.expect("a board has a configuration")
    }
}

impl Config {
    /// A kernel with every option that `arch` has.
    pub fn permissive(arch: Arch, cores: u8) -> Self {
        Self {
            name: if cores == 1 { "debug" } else { "smp-debug" }.into(),
            arch,
            cores,
            user_end: match arch {
                Arch::Aarch64 => 1 << 48,
                Arch::Riscv64 => 1 << 38,
                Arch::X86_64 => 1 << 47,
            },
            prints: true,
            hypervisor: arch != Arch::Riscv64,
            iommu: arch == Arch::X86_64,
            smc: arch == Arch::Aarch64,
            domains: if cores == 1 { 256 } else { 1 },
            schedule_len: u16::MAX.into(),
            labels: Labels::default(),
            clock_hz: (arch != Arch::X86_64).then_some(10_000_000),
            user_timer: arch == Arch::Aarch64,
            is_qemu: arch != Arch::X86_64,
        }
    }

    /// The end of the addresses that a protection domain can map. Above them lie its stack, a guard
    /// page and its IPC buffer.
    pub fn map_end(&self, stack_size: u64) -> u64 {
        self.ipc_buffer() - 0x1000 - stack_size
    }

    /// Where the board has virtio devices, if anywhere.
    pub fn virtio(&self) -> Option<VirtioBus> {
        match self.arch {
            Arch::Aarch64 if self.is_qemu => Some(VirtioBus::ARM),
            Arch::Riscv64 if self.is_qemu => Some(VirtioBus::RISCV),
            _ => None,
        }
    }

    /// The address of every IPC buffer: the last page.
    pub fn ipc_buffer(&self) -> u64 {
        (self.user_end - 1) & !0xfff
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aarch64 => "AArch64",
            Self::Riscv64 => "RISC-V",
            Self::X86_64 => "x86-64",
        })
    }
}
