//! The machines that stand for Microkit's boards.

use anyhow::{Result, bail, ensure};
use uicom_system::board::{Arch, Board};

use crate::machine::{Emulator, Machine};
use crate::microkit::Microkit;

/// The boards that can be booted, each with the arguments that make QEMU that machine.
const BOARDS: [(&str, &str); 3] = [
    (
        "qemu_virt_aarch64",
        "-machine virt,virtualization=on -cpu cortex-a53 -device loader,file=loader.img,addr=0x70000000,cpu-num=0",
    ),
    ("qemu_virt_riscv64", "-machine virt -kernel loader.img"),
    ("x86_64_generic", ""),
];
/// In MiB. The kernels of Arm and RISC-V are built for one size.
const VIRT_MEMORY: u32 = 2048;

/// Fails unless `emulator` can stand for `board`.
pub(crate) fn check(board: &Board, emulator: Emulator) -> Result<()> {
    let name = &board.name;
    if !BOARDS.iter().any(|(known, _)| known == name) {
        bail!(
            "only {} can be booted here; `cargo uicom build` writes the image for {name}",
            BOARDS.map(|(name, _)| name).join(", ")
        );
    }
    ensure!(
        emulator == Emulator::Qemu || (emulator, board.arch()) == (Emulator::Bochs, Arch::X86_64),
        "{name} cannot run on {emulator}; use --machine qemu"
    );
    Ok(())
}

/// QEMU's arguments for a board that is not a PC.
pub(super) fn arguments(board: &Board) -> impl Iterator<Item = &'static str> {
    let known = BOARDS.iter().filter(|(name, _)| *name == board.name);
    known.flat_map(|(_, arguments)| arguments.split(' '))
}

/// Whether the QEMU that printed `version` shares `-icount`'s instructions between cores. Before 8.1
/// a core that spins takes them all.
fn shares_its_count(version: &str) -> bool {
    let mut numbers = version
        .split([' ', '.'])
        .filter_map(|word| word.parse::<u32>().ok());
    (numbers.next(), numbers.next()) >= (Some(8), Some(1))
}

/// How to run several of Microkit's cores on the QEMU that printed `version`, if not as on our
/// kernel. `arguments` are the user's.
///
/// The kernels of Arm and RISC-V spin for one another with no hint that QEMU heeds, so on one thread
/// each wait lasts a whole turn, which is 100 ms. A count of instructions is shared out between
/// timers, and the filter of a network that nothing uses is only a timer that keeps those turns
/// short. Where that count is not shared, each core needs a thread.
pub(super) fn accelerator(
    arch: Arch,
    version: &str,
    arguments: &[String],
) -> Result<Option<&'static str>> {
    let is_shared = shares_its_count(version);
    ensure!(
        is_shared || !arguments.iter().any(|argument| argument == "-icount"),
        "with -icount, QEMU before 8.1 never lets Microkit start a second core; use a later QEMU"
    );
    Ok(match (arch, is_shared) {
        (Arch::X86_64, _) => None,
        (_, true) => Some(
            "-accel tcg,thread=single -icount shift=3 -rtc clock=vm -netdev hubport,id=turns,hubid=9 \
             -object filter-buffer,id=turn,netdev=turns,interval=200",
        ),
        (_, false) => Some("-accel tcg,thread=multi"),
    })
}

/// Gives `machine` the cores and memory that the kernel was built for, where those are fixed.
pub(super) fn fit(machine: &mut Machine, microkit: &Microkit, cores_used: usize) -> Result<()> {
    check(&microkit.board, machine.emulator)?;
    let (name, config) = (&microkit.board.name, microkit.config());
    if config.arch == Arch::X86_64 {
        let cores = machine.cores.unwrap_or(cores_used);
        ensure!(
            cores >= cores_used,
            "the system uses {cores_used} cores, and the machine has {cores}"
        );
        return Ok(());
    }
    let cores = usize::from(config.cores);
    ensure!(
        machine.cores.is_none_or(|asked| asked == cores),
        "the configuration {} of {name} needs exactly {cores} core(s)",
        config.name
    );
    ensure!(
        [Machine::ENOUGH_MEMORY, VIRT_MEMORY].contains(&machine.memory),
        "{name} needs exactly {VIRT_MEMORY} MiB of memory"
    );
    ensure!(
        machine.medium.is_none() && !machine.uefi,
        "{name} boots from no medium, and has no UEFI firmware"
    );
    (machine.cores, machine.memory) = (Some(cores), VIRT_MEMORY);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW: &str = "QEMU emulator version 10.0.2 (Debian 1:10.0.2+ds-2)";
    const OLD: &str = "QEMU emulator version 7.2.22 (Debian 1:7.2+dfsg-7)";

    #[test]
    fn only_a_qemu_that_shares_its_count_fairly_counts_instructions() {
        let counts = |version| {
            let chosen = accelerator(Arch::Aarch64, version, &[]).unwrap();
            chosen.unwrap().contains("-icount")
        };
        assert!(counts(NEW) && !counts(OLD));
        assert!(!counts("QEMU emulator version 8.0.4") && !counts("something else"));
    }

    #[test]
    fn a_count_that_would_hang_the_boot_is_refused() {
        let counted = ["-icount", "shift=4"].map(String::from);
        let error = accelerator(Arch::X86_64, OLD, &counted).unwrap_err();
        assert!(error.to_string().contains("use a later QEMU"));
        assert_eq!(accelerator(Arch::X86_64, NEW, &counted).unwrap(), None);
        assert_eq!(accelerator(Arch::X86_64, OLD, &[]).unwrap(), None);
    }
}
