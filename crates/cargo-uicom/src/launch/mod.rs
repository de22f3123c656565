//! The command that starts an emulator on an image, and the relays into its network.

pub(crate) mod board;
mod bochs;
mod datagrams;
mod disk;
mod linux;
mod qemu;
mod relay;
mod reservation;
mod streams;

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use uicom_kernel::MAX_CORES;
use uicom_plan::protocol::MAX_STACK_BYTES;

pub(crate) use disk::Disk;
pub(crate) use linux::Processes;
pub(crate) use relay::Relay;
pub(crate) use reservation::Reservation;

use crate::image::Image;
use crate::machine::{Emulator, HostPorts, Machine, Network};

impl Machine {
    /// The command that boots `image` from `directory`, and connects its console to `serial`.
    /// Each forward gets its port. The relays must outlive the emulator.
    pub(crate) fn command(
        &mut self,
        image: &Image,
        directory: &Path,
        serial: SocketAddr,
    ) -> Result<(Command, Vec<Relay>)> {
        self.check()?;
        if let Some(microkit) = image.microkit() {
            board::fit(self, microkit, image.cores())?;
            // A release kernel would say nothing of it.
            let regions = microkit.memory.div_ceil(1 << 20);
            ensure!(
                self.memory == Self::ENOUGH_MEMORY || u64::from(self.memory) > regions,
                "the system's regions take {regions} MiB, and the machine has {} MiB",
                self.memory
            );
        }
        if self.memory == Self::ENOUGH_MEMORY {
            self.memory = enough_memory(image)?;
            let checked = self.check();
            checked.context("the system needs more memory than the emulator can have")?;
        }
        let cores = self.cores.unwrap_or(image.cores().clamp(2, MAX_CORES));
        image.write_to(directory)?;
        let HostPorts { tcp, udp } =
            (self.network.as_mut()).map_or(Ok(HostPorts::default()), Network::bind_ports)?;
        let mut machine = self.clone();
        let mut relays = (machine.network.as_mut())
            .map_or(Ok(Vec::new()), |network| streams::relay(network, tcp))?;
        let mut command = match self.emulator {
            // It binds the UDP ports itself and cannot share them, so they are given up on return.
            Emulator::Bochs => bochs::command(&machine, cores, image, directory, serial)?,
            Emulator::Qemu => {
                let (command, relay) =
                    qemu::command(&machine, cores, image, directory, serial, udp)?;
                relays.extend(relay);
                command
            }
            Emulator::Host => unreachable!("the host is started as `Processes`"),
        };
        if let Some(kept) = &self.kept_memory {
            let path = kept.create().context("cannot keep the guest's memory")?;
            let backend = format!("memory-backend-file,id=kept,share=on,size={}M", self.memory);
            match self.emulator {
                Emulator::Bochs => command.env("BOCHS_MEMORY", path),
                _ => (command.args(["-machine", "memory-backend=kept", "-object"]))
                    .arg(format!("{backend},mem-path={path}")),
            };
        }
        // Files are named relative to it, since neither emulator can quote every path.
        command.current_dir(directory).envs(&self.env);
        Ok((command, relays))
    }

    /// Whether an emulator that has exited, having written `log`, did so because the guest reset.
    pub(crate) fn was_reset(&self, exited_well: bool, log: &str) -> bool {
        match self.emulator {
            Emulator::Bochs => bochs::RESETS.iter().any(|text| log.contains(text)),
            Emulator::Qemu => exited_well && !log.contains(qemu::SIGNALLED),
            Emulator::Host => false,
        }
    }
}

/// In MiB: room for every connection that the system allows, unless that would burden the host, and
/// for one domain's task stacks.
fn enough_memory(image: &Image) -> Result<u32> {
    const USUAL: u64 = 256 << 20;
    const BURDEN: u64 = 2 << 30;
    let bytes = match image.microkit() {
        // Programs and their tables take the rest, twice over while the system is being made.
        Some(microkit) => microkit.memory.saturating_add(microkit.memory / 8 + USUAL),
        None => {
            let needs = image.needs()?;
            let needed = needs.most_ram().min(BURDEN).max(needs.least_ram());
            needed.saturating_add(MAX_STACK_BYTES).max(USUAL)
        }
    };
    Ok(bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX))
}
