//! Bochs's configuration.

use std::fs;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::image::Image;
use crate::machine::{Machine, Medium};
use crate::setup::Cache;
use crate::setup::bochs::{self, BIOS, VGA_BIOS};
use crate::{iso, process};

/// What it logs after a triple fault, and after any other reset.
pub(super) const RESETS: [&str; 2] = [
    "exception with no resolution",
    "the guest reset the machine",
];
/// The steps in one of the guest's seconds, and so the frequency of its time-stamp counter.
const STEPS_PER_SECOND: u32 = 50_000_000;
/// The most MiB of a guest's memory that it keeps in the host's. The rest goes to a temporary file.
const MAX_RESIDENT: u32 = 2048;
/// It keeps memory in blocks, and takes quadratic time in their number to start.
const BLOCK_KIB: u32 = 1024;
/// The addresses, in MiB, that are left to devices. Bochs counts them as memory all the same.
const DEVICE_HOLE: Range<u32> = 3072..4096;
/// The I/O ports of `com1` to `com4`.
const SERIAL_PORTS: [u16; 4] = [0x3f8, 0x2f8, 0x3e8, 0x2e8];

pub(super) fn command(
    machine: &Machine,
    cores: usize,
    image: &Image,
    directory: &Path,
    serial: SocketAddr,
) -> Result<Command> {
    let cdrom = directory.join("boot.iso");
    ensure!(!machine.uefi, "Bochs has no UEFI firmware");
    match &machine.medium {
        Some(Medium::Cd(iso)) => symlink(path::absolute(iso)?, cdrom)?,
        Some(Medium::Usb(_)) => bail!("Bochs cannot boot from a USB stick"),
        None => iso::write_for_bios(image, directory, &cdrom)?,
    }
    let Machine {
        memory, quantum, ..
    } = *machine;
    let resident = memory.min(MAX_RESIDENT);
    let top = match memory.checked_sub(DEVICE_HOLE.start) {
        Some(beyond @ 1..) => DEVICE_HOLE.end + beyond,
        _ => memory,
    };
    let com = SERIAL_PORTS
        .iter()
        .position(|&port| port == image.console().base);
    let com = 1 + com.context("Bochs has serial ports only at 0x3f8, 0x2f8, 0x3e8 and 0x2e8")?;
    // Nothing follows the host's clock, so that a run repeats step for step.
    let mut config = format!(
        "display_library: nogui
romimage: file={BIOS}, options=fastboot
vgaromimage: file={VGA_BIOS}
vga: realtime=0, update_freq=1
clock: sync=none, time0=946684800
cpu: model=sapphire_rapids, count={cores}, quantum={quantum}, ips={STEPS_PER_SECOND}, reset_on_triple_fault=0
memory: guest={top}, host={resident}, block_size={BLOCK_KIB}
ata0-master: type=cdrom, path=boot.iso, status=inserted
ata1: enabled=0
boot: cdrom
com{com}: enabled=1, mode=socket-client, dev={serial}
speaker: enabled=0
panic: action=fatal
error: action=ignore
info: action=ignore
"
    );
    if let Some(network) = &machine.network {
        let forwards: String = network
            .forwards
            .iter()
            .map(|forward| format!("hostfwd = {forward}\n"))
            .collect();
        fs::write(
            directory.join("slirp.conf"),
            format!("# slirp config\nrestricted = 1\n{forwards}"),
        )?;
        config += "pci: enabled=1, chipset=i440fx, slot2=e1000\n";
        config += "e1000: enabled=1, mac=52:54:00:12:34:56, ethmod=slirp, script=slirp.conf\n";
    }
    config.extend(machine.bochs_lines.iter().map(|line| format!("{line}\n")));
    fs::write(directory.join("bochsrc"), config)?;

    let mut command = process::tied(bochs::get(&Cache::of_user()?)?, libc::SIGKILL);
    command.args(["-q", "-f", "bochsrc"]);
    if let Some(profile) = &machine.step_profile {
        command.env("BOCHS_PROFILE", path::absolute(profile)?);
    }
    Ok(command)
}
