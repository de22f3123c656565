//! The `run` subcommand.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use uicom_system::Platform;

use super::guest::Guest;
use super::typing::Typing;
use crate::options::machine_for;
use crate::profile::Profile;
use crate::trace::{self, Trace};
use crate::{
    Card, Emulator, Forward, Image, Machine, Outcome, Reach, gdb, launch, progress, setup, signals,
};

/// Build a system, boot it and show its output; succeed only if it does
#[derive(clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    guest: Guest,
    /// The emulator, or the host [default: bochs, or qemu for Microkit]
    #[arg(long)]
    machine: Option<Emulator>,
    /// Stop after this long, and show who was waiting for whom [default: 120, or never for a
    /// guest that serves a network]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The number of cores [default: as many as the system uses, and at least 2]
    #[arg(long)]
    cores: Option<usize>,
    /// The size of memory [default: what the system needs, and at least 256]
    #[arg(long, value_name = "MiB")]
    memory: Option<NonZeroU32>,
    /// Add a network card, and pass a port of 127.0.0.1 to the guest, such as tcp:8080:80
    #[arg(long, value_name = "tcp|udp:HOST:GUEST", value_parser = forward)]
    forward: Vec<Forward>,
    /// Add a network card, and let the guest reach this port of 127.0.0.1 at 10.0.2.2, on QEMU
    #[arg(long, value_name = "tcp|udp:PORT")]
    reach: Vec<Reach>,
    /// Add a network card of this model [default: virtio on QEMU if the system asks for it, or e1000]
    #[arg(long)]
    card: Option<Card>,
    /// Attach this file as a disk, on QEMU or the host. One that is missing is made, with 64 MiB
    #[arg(long, value_name = "FILE")]
    disk: Option<PathBuf>,
    /// Show where Bochs's steps went, and write a flame graph [default: beside the image]
    #[arg(
        long,
        value_name = "FILE.svg",
        require_equals = true,
        conflicts_with = "gdb"
    )]
    profile: Option<Option<PathBuf>>,
    /// Write a trace of the calls for Perfetto, and beside it a page with a timeline; end with a
    /// table of the methods
    #[arg(long, value_name = "FILE.json", value_parser = trace::path, conflicts_with = "gdb")]
    trace: Option<PathBuf>,
    /// Start stopped, in GDB, with the symbols of every program on QEMU. On the host, name one
    /// protection domain
    #[arg(
        long,
        value_name = "PD",
        require_equals = true,
        conflicts_with = "timeout"
    )]
    gdb: Option<Option<String>>,
}

impl Run {
    pub(crate) fn run(self) -> Result<()> {
        let (project, mut suite) = self.guest.find()?;
        let is_debugged = self.gdb.is_some();
        suite.for_debugger = is_debugged;
        suite.is_traced = self.trace.is_some();
        let is_microkit = matches!(suite.platform, Platform::Microkit(_));
        ensure!(
            !(is_debugged && is_microkit),
            "--gdb does not work on Microkit"
        );
        let usual = if self.profile.is_some() {
            Emulator::Bochs
        } else if is_debugged || is_microkit {
            Emulator::Qemu
        } else {
            suite.machines[0]
        };
        let emulator = machine_for(&suite.platform, self.machine)?.unwrap_or(usual);
        let mut machine = suite.machine(emulator);
        match (emulator, &self.gdb) {
            (Emulator::Host, _) => {
                self.guest.check_for_linux()?;
                let has_sizes = self.cores.is_some() || self.memory.is_some();
                ensure!(
                    !has_sizes,
                    "--cores and --memory are for an emulator, not Linux"
                );
                suite.set_platform(Platform::Linux);
            }
            (Emulator::Qemu, Some(Some(_))) => {
                bail!("--gdb=PD is for --machine host; on QEMU, --gdb shows them all")
            }
            (Emulator::Bochs, Some(_)) => bail!("--gdb works only with --machine qemu or host"),
            _ => {}
        }
        let is_server = (machine.network.as_ref()).is_some_and(|network| !network.ready.is_empty());
        if let Some(seconds) = self.timeout.or(is_server.then_some(u32::MAX)) {
            machine.timeout = Duration::from_secs(seconds.into());
        }
        machine.cores = self.cores.or(machine.cores);
        machine.memory = self.memory.map_or(machine.memory, NonZeroU32::get);
        machine.disk = self.disk;
        if !self.forward.is_empty() || !self.reach.is_empty() || self.card.is_some() {
            let network = machine.network.get_or_insert_default();
            network.forwards.extend(self.forward);
            network.reach.extend(self.reach);
            network.card = self.card.or(network.card);
        }
        let profile = self.profile.map(|graph| Profile::of(&mut machine, graph));
        let profile = profile.transpose()?;
        // A mistake in an option or the system file should not have to wait for Bochs to be built.
        machine.check()?;
        if let Platform::Microkit(board) = &suite.platform {
            launch::board::check(board, machine.emulator)?;
        }
        if let Some(file) = &suite.system {
            let description = uicom_system::Description::load(file, &suite.platform)?;
            if let (Emulator::Host, Some(name)) = (emulator, &self.gdb) {
                machine.debugged = Some(gdb::choose(description.system(), name.as_deref())?);
            }
        }
        setup::prepare(&suite.platform, &[machine.emulator])?;
        let image = self.guest.build(&project, &suite)?;
        progress::status(
            "Running",
            format_args!("{} on {}", suite.name, machine.emulator),
        );
        if is_debugged {
            return gdb::debug(&image, machine);
        }
        let trace = self.trace.map(|json| Trace::begin(&json, &mut machine));
        let trace = trace.transpose()?;
        if trace.is_some() || profile.is_some() {
            signals::put_off();
        }
        let outcome = follow(&image, &machine);
        let traced = trace.map_or(Ok(()), |trace| trace.end(&image, &suite.name));
        let profiled = (profile.filter(|_| outcome.is_ok())).map_or(Ok(()), |it| it.report(&image));
        let reported = traced.and(profiled);
        if signals::is_pending() {
            return reported.map(|()| signals::deliver());
        }
        outcome?.success().and(reported)
    }
}

/// Boots `image` and shows its output. The machine has stopped when this returns.
fn follow(image: &Image, machine: &Machine) -> Result<Outcome> {
    /// How soon a signal that has been put off is noticed.
    const MOMENT: Duration = Duration::from_millis(50);

    let mut run = image.boot(machine)?;
    let _typing = Typing::start(run.keyboard(), image.system.serial_reader().is_some());
    loop {
        if signals::is_pending() {
            run.stop();
        }
        if run.has_line_within(MOMENT)? {
            match run.line()? {
                Some(line) => writeln!(io::stdout(), "{line}")?,
                None => return run.finish(),
            }
        }
    }
}

fn forward(text: &str) -> Result<Forward, &'static str> {
    let parse = || {
        let (protocol, rest) = text.split_once(':')?;
        let (host, guest) = rest.split_once(':')?;
        let usual = |port| SocketAddrV4::new(Ipv4Addr::new(10, 0, 2, 15), port);
        let mut forward = Forward::to(guest.parse().map(usual).or(guest.parse()).ok()?);
        forward.udp = protocol == "udp";
        forward.host = host.parse().ok()?;
        let say = || format!("127.0.0.1:PORT leads to {protocol} port {guest}");
        forward.say = (forward.host == 0).then(say);
        matches!(protocol, "tcp" | "udp").then_some(forward)
    };
    parse().ok_or("expected tcp or udp and two ports, such as tcp:8080:80 or tcp:8080:10.0.2.16:80")
}
