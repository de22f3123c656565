//! Everything that a run needs besides the user's code: system packages, kernels and Bochs.

pub(crate) mod bochs;
pub(crate) mod cache;
pub(crate) mod grub;
mod inventory;
pub(crate) mod kernel;
pub(crate) mod packages;

use anyhow::Result;
use uicom_kernel::Config as KernelConfig;
use uicom_system::Platform;
use uicom_system::board::Arch;

pub(crate) use cache::Cache;
use kernel::Kernel;
use packages::Need;

use crate::machine::Emulator;

/// QEMU, for the machine that `platform` runs on.
pub(crate) fn qemu(platform: &Platform) -> Need {
    match platform {
        Platform::Microkit(board) if board.arch() == Arch::Aarch64 => {
            Need::new("qemu-system-aarch64", "qemu-system-arm")
        }
        Platform::Microkit(board) if board.arch() == Arch::Riscv64 => {
            Need::new("qemu-system-riscv64", "qemu-system-misc")
        }
        _ => Need::new("qemu-system-x86_64", "qemu-system-x86"),
    }
}

/// What building an image for `platform` and booting it on `emulators` needs from the system.
pub(crate) fn needs(cache: &Cache, platform: &Platform, emulators: &[Emulator]) -> Vec<Need> {
    let mut needs = match platform {
        Platform::Uicom => kernel::needs(cache),
        _ => Vec::new(),
    };
    for emulator in emulators {
        match emulator {
            Emulator::Bochs => needs.extend(bochs::needs(cache).iter().chain(grub::BIOS_NEEDS)),
            Emulator::Qemu => needs.push(qemu(platform)),
            Emulator::Host => {}
        }
    }
    needs
}

/// Gets ready to boot on `emulators`, asking for every missing package at once.
pub(crate) fn prepare(platform: &Platform, emulators: &[Emulator]) -> Result<()> {
    prepare_with(platform, emulators, &[])
}

/// Like [`prepare`], and asks for `more` in the same breath.
pub(crate) fn prepare_with(
    platform: &Platform,
    emulators: &[Emulator],
    more: &[Need],
) -> Result<()> {
    if matches!(platform, Platform::Linux) && more.is_empty() {
        return Ok(());
    }
    let cache = Cache::of_user()?;
    packages::ensure(
        &cache,
        &[&needs(&cache, platform, emulators), more].concat(),
    )?;
    if emulators.contains(&Emulator::Bochs) {
        bochs::get(&cache)?;
    }
    Ok(())
}

/// The kernel that `config` describes, built if it is not in the cache.
pub fn build_kernel(config: &KernelConfig) -> Result<Kernel> {
    prepare(&Platform::Uicom, &[])?;
    kernel::get(&Cache::of_user()?, config)
}
