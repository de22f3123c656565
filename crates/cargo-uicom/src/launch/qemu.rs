//! QEMU's command line.

mod splitter;

use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use uicom_plan::microkit::VirtioBus;
use uicom_system::board::Arch;

use super::relay::Relay;
use super::{board, datagrams, disk};
use crate::files::{KERNEL_FILE, MODULE_FILE};
use crate::image::Image;
use crate::machine::{Card, Machine, Medium, Network};
use crate::process;
use crate::setup::packages::{self, Need};
use crate::setup::{self, Cache};

const OVMF: Need = Need::new("/usr/share/ovmf/OVMF.fd", "ovmf");
/// What it says when it exits, with status 0, because of a signal.
pub(super) const SIGNALLED: &str = "terminating on signal";

pub(super) fn command(
    machine: &Machine,
    cores: usize,
    image: &Image,
    directory: &Path,
    serial: SocketAddr,
    sockets: Vec<UdpSocket>,
) -> Result<(Command, Vec<Relay>)> {
    let program = setup::qemu(&image.platform()).what;
    let mut qemu = process::tied(program, libc::SIGKILL);
    // QEMU takes the first accelerator that it is given, so ours must not precede the user's.
    if !machine
        .qemu_args
        .iter()
        .any(|argument| argument == "-accel")
    {
        let chosen = match image.microkit().filter(|_| cores > 1) {
            Some(microkit) => {
                let version = process::output(Command::new(program).arg("--version"))?;
                board::accelerator(microkit.config().arch, &version, &machine.qemu_args)?
            }
            None => None,
        };
        // With a thread for each core, a guest waits whenever a busy host sets one of them aside.
        let accelerator = chosen.unwrap_or("-accel tcg,thread=single");
        qemu.args(accelerator.split(' '));
    }
    qemu.args(["-nodefaults", "-display", "none"]);
    if !image.system.controls_power() {
        qemu.arg("-no-reboot");
    }
    qemu.args([
        "-smp",
        &cores.to_string(),
        "-m",
        &machine.memory.to_string(),
    ]);
    let socket = format!(
        "socket,id=console,host={},port={},nodelay=on",
        serial.ip(),
        serial.port()
    );
    qemu.args(["-chardev", &socket]);
    match image.microkit() {
        Some(microkit) if microkit.config().arch != Arch::X86_64 => {
            qemu.args(["-serial", "chardev:console"]);
            qemu.args(["-global", "virtio-mmio.force-legacy=false"]);
            qemu.args(board::arguments(&microkit.board));
        }
        _ => add_pc(&mut qemu, machine, image, directory)?,
    }
    if machine.disk.is_some() {
        add_disk(&mut qemu, image);
    }
    let network = machine.network.as_ref();
    network.map_or(Ok(()), |network| add_card(&mut qemu, network, image))?;
    let relays = network.map_or(Ok(Vec::new()), |network| {
        add_network(&mut qemu, network, sockets)
    })?;
    qemu.args(&machine.qemu_args);
    Ok((qemu, relays))
}

/// The processor, the console and what to boot.
fn add_pc(qemu: &mut Command, machine: &Machine, image: &Image, directory: &Path) -> Result<()> {
    let console = image.console();
    let uart = format!(
        "isa-serial,chardev=console,iobase={:#x},irq={}",
        console.base,
        console.pin.unwrap_or(4)
    );
    // QEMU claims an AMD family whose RDRAND is faulty, and libraries then refuse to use it.
    qemu.args(["-cpu", "max,family=25", "-device", &uart]);
    if machine.uefi {
        ensure!(
            machine.medium.is_some(),
            "UEFI firmware needs a medium to boot from"
        );
        packages::ensure(&Cache::of_user()?, &[OVMF])?;
        qemu.args(["-bios", OVMF.what]);
    }
    match &machine.medium {
        Some(Medium::Cd(iso)) => qemu.arg("-cdrom").arg(path::absolute(iso)?),
        Some(Medium::Usb(file)) => {
            symlink(path::absolute(file)?, directory.join("stick"))?;
            qemu.args([
                "-drive",
                "if=none,id=stick,format=raw,readonly=on,file=stick",
            ]);
            qemu.args(["-device", "qemu-xhci", "-device", "usb-storage,drive=stick"])
        }
        None => qemu.args([
            "-kernel",
            KERNEL_FILE,
            "-initrd",
            MODULE_FILE,
            "-append",
            &image.arguments(),
        ]),
    };
    Ok(())
}

/// The option that puts a device where the supervisor looks for it. A PC has no such places.
fn window(image: &Image, window: u8) -> Option<String> {
    let bus = image.microkit()?.config().virtio()?;
    Some(format!("bus=virtio-mmio-bus.{}", bus.bus_number(window)))
}

/// The file is the disk byte for byte, and the guest's flushes reach the host's own disk.
fn add_disk(qemu: &mut Command, image: &Image) {
    let file = format!("driver=file,node-name=disk-file,filename={}", disk::LINK);
    let device = match window(image, VirtioBus::DISK) {
        Some(window) => format!("virtio-blk-device,{window}"),
        None => "virtio-blk-pci,addr=4,disable-legacy=on".into(),
    };
    // By default, QEMU pauses the guest when the host's disk is full.
    let device = format!("{device},id=disk,drive=disk-file,werror=report");
    qemu.args(["-blockdev", &file, "-device", &device]);
}

fn add_card(qemu: &mut Command, network: &Network, image: &Image) -> Result<()> {
    let window = window(image, VirtioBus::CARD);
    let usual = match window.is_some() || image.asks_for_virtio("net") {
        true => Card::Virtio,
        false => Card::E1000,
    };
    let device = match (network.card.unwrap_or(usual), window) {
        (Card::E1000, None) => "e1000,addr=3,romfile=".into(),
        (Card::E1000, Some(_)) => bail!("the e1000 needs a PC: this board's card is virtio"),
        (Card::Virtio, None) => "virtio-net-pci,addr=3,romfile=,disable-legacy=on".into(),
        (Card::Virtio, Some(window)) => format!("virtio-net-device,{window}"),
    };
    qemu.args(["-device", &format!("{device},netdev=card")]);
    Ok(())
}

/// Joins the card to its networks, with a hub.
fn add_network(
    qemu: &mut Command,
    network: &Network,
    sockets: Vec<UdpSocket>,
) -> Result<Vec<Relay>> {
    let (udp, tcp): (Vec<_>, Vec<_>) = network.forwards.iter().partition(|forward| forward.udp);
    let forwards = String::from_iter(tcp.iter().map(|forward| format!(",hostfwd={forward}")));
    let restricted = format!("user,restrict=on,ipv6=off{forwards}");
    let wire_to = |relay: &Relay| format!("socket,connect={}", relay.address);
    // Each wire, and the hub that it is plugged into. The card's is 0.
    let (mut wires, mut relays) = (Vec::new(), Vec::new());
    if network.reach.is_empty() {
        wires.push((restricted, 0));
    } else {
        relays.extend(splitter::relays(&network.reach)?);
        wires.extend(relays.iter().map(wire_to).zip(0..));
        wires.extend([(restricted, 1), ("user,ipv6=off".into(), 2)]);
    }
    if !udp.is_empty() {
        wires.push((
            wire_to(relays.push_mut(datagrams::relay(&udp, sockets)?)),
            0,
        ));
    }
    for (index, (wire, hub)) in wires.iter().enumerate() {
        let port = format!("hubport,id=port{index},hubid={hub},netdev=wire{index}");
        qemu.args(["-netdev", &format!("{wire},id=wire{index}")]);
        qemu.args(["-netdev", &port]);
    }
    qemu.args(["-netdev", "hubport,id=card,hubid=0"]);
    Ok(relays)
}
