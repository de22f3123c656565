//! Everything that a run needs besides the user's code: system packages, kernels and Bochs.

pub(crate) mod bochs;
pub(crate) mod cache;
pub(crate) mod grub;
mod inventory;
pub(crate) mod kernel;
pub(crate) mod packages;

use anyhow::Result;
use uicom_kernel::Config as KernelConfig;

pub(crate) use cache::Cache;
use kernel::Kernel;
use packages::Need;

use crate::machine::Emulator;

/// QEMU for PCs.
pub(crate) const QEMU: Need = Need::new("qemu-system-x86_64", "qemu-system-x86");

/// What building an image and booting it on `emulators` needs from the system.
pub(crate) fn needs(cache: &Cache, emulators: &[Emulator]) -> Vec<Need> {
    let mut needs = kernel::needs(cache);
    for emulator in emulators {
        match emulator {
            Emulator::Bochs => needs.extend(bochs::needs(cache).iter().chain(grub::BIOS_NEEDS)),
            Emulator::Qemu => needs.push(QEMU),
        }
    }
    needs
}

/// Gets ready to boot on `emulators`, asking for every missing package at once.
pub(crate) fn prepare(emulators: &[Emulator]) -> Result<()> {
    prepare_with(emulators, &[])
}

/// Like [`prepare`], and asks for `more` in the same breath.
pub(crate) fn prepare_with(emulators: &[Emulator], more: &[Need]) -> Result<()> {
    let cache = Cache::of_user()?;
    packages::ensure(&cache, &[&needs(&cache, emulators), more].concat())?;
    if emulators.contains(&Emulator::Bochs) {
        bochs::get(&cache)?;
    }
    Ok(())
}

/// The kernel that `config` describes, built if it is not in the cache.
pub fn build_kernel(config: &KernelConfig) -> Result<Kernel> {
    prepare(&[])?;
    kernel::get(&Cache::of_user()?, config)
}
