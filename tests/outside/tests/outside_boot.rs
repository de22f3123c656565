//! One boot image, on each firmware and from each medium.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use cargo_uicom::{Emulator, Machine, Medium, Project};

struct Pc {
    emulator: Emulator,
    uefi: bool,
    medium: fn(PathBuf) -> Medium,
    console: u16,
}

const SEABIOS: Pc = Pc {
    emulator: Emulator::Qemu,
    uefi: false,
    medium: Medium::Cd,
    console: 0x3f8,
};
const OVMF: Pc = Pc {
    uefi: true,
    ..SEABIOS
};
const BOCHS: Pc = Pc {
    emulator: Emulator::Bochs,
    ..SEABIOS
};

fn boots(pc: Pc) -> Result<()> {
    let project = Project::containing(env!("CARGO_MANIFEST_DIR"))?;
    let suite = project.guest("hello")?;
    let mut image = project.build(&suite)?;
    image.set_console(pc.console);
    let directory = tempfile::tempdir()?;
    let iso = directory.path().join("a name, with a comma.iso");
    image.write_iso(&iso)?;

    let mut machine = Machine::new(pc.emulator);
    machine.uefi = pc.uefi;
    machine.medium = Some((pc.medium)(iso));
    let outcome = image.boot(&machine)?.finish()?;
    ensure!(
        outcome.text().contains("hello from core 0 of 2"),
        "{outcome}\n{}",
        outcome.text()
    );
    let uses_uintr = outcome.text().contains("this machine has user interrupts");
    ensure!(
        uses_uintr == (pc.emulator == Emulator::Bochs),
        "{}",
        outcome.text()
    );
    outcome.success()
}

#[test]
fn seabios_boots_a_cd() -> Result<()> {
    boots(SEABIOS)
}

#[test]
fn seabios_boots_a_usb_stick() -> Result<()> {
    boots(Pc {
        medium: Medium::Usb,
        ..SEABIOS
    })
}

#[test]
#[ignore = "the firmware is slow"]
fn ovmf_boots_a_cd() -> Result<()> {
    boots(OVMF)
}

#[test]
#[ignore = "the firmware is slow"]
fn ovmf_boots_a_usb_stick() -> Result<()> {
    boots(Pc {
        medium: Medium::Usb,
        ..OVMF
    })
}

#[test]
fn the_console_can_be_another_serial_port() -> Result<()> {
    boots(Pc {
        console: 0x2f8,
        ..SEABIOS
    })
}

#[test]
fn the_same_image_uses_uintr_on_bochs() -> Result<()> {
    boots(Pc {
        console: 0x2f8,
        ..BOCHS
    })
}
