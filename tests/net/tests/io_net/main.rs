//! The network example, with clients on the host.

mod clients;
mod echo;
mod redis;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use cargo_uicom::{Card, Emulator, Forward, Image, Project, Run, Suite};

const ECHO_A: &str = "10.0.2.15";
const ECHO_B: &str = "10.0.2.16";
const GATEWAY: &str = "10.0.2.17";

/// The ports of `net-probe`.
const ECHO: u16 = 7;
const CONTROL: u16 = 8;

struct Guest(Suite, Image);

/// The example as it is.
static EXAMPLE: LazyLock<Guest> = LazyLock::new(|| Guest::build(|_| Ok(())).unwrap());

/// The same, with `net-probe` for both echo servers and all that lies between them and the card.
static PROBED: LazyLock<Guest> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let guest = Guest::build(|suite| {
        let mut text = fs::read_to_string(suite.system.as_ref().context("no system")?)?;
        let file = suite.system.insert(folder.path().join("probed.system"));
        for program in ["echo", "driver", "rx-mux", "tx-mux", "copier"] {
            let probe = r#""net-probe.elf" /><map mr="victim" vaddr="0x6000_0000""#;
            text = text.replace(&format!(r#""net-{program}.elf""#), probe);
        }
        // One function makes every kind of part, and has room for them all.
        text = text.replace("on_fault=", r#"stack_size="0x20_000" on_fault="#);
        let region = r#"<system><memory_region name="victim" size="0x1000" />"#;
        fs::write(file, text.replace("<system>", region))?;
        suite.name = "io::net::probed".into();
        let forwards = &mut suite.network.as_mut().context("no network")?.forwards;
        forwards.retain(|forward| !forward.udp);
        for host in [ECHO_A, ECHO_B] {
            forwards.push(Forward::to(format!("{host}:{CONTROL}").parse()?));
        }
        Ok(())
    });
    guest.unwrap()
});

impl Guest {
    fn build(change: impl FnOnce(&mut Suite) -> Result<()>) -> Result<Self> {
        let project = Project::containing(env!("CARGO_MANIFEST_DIR"))?;
        let mut suite = project.guest("net")?;
        change(&mut suite)?;
        let image = project.build(&suite)?;
        Ok(Self(suite, image))
    }

    /// Boots it, and waits until it is ready.
    fn boot(&self, emulator: Emulator) -> Result<Run<'_>> {
        self.boot_with(emulator, None)
    }

    fn boot_with(&self, emulator: Emulator, card: Option<Card>) -> Result<Run<'_>> {
        let mut machine = self.0.machine(emulator);
        machine.network.as_mut().context("no network")?.card = card;
        let mut run = self.1.boot(&machine)?;
        run.wait_for(match (emulator, card) {
            (Emulator::Bochs, _) | (_, Some(Card::E1000)) => "[driver] e1000 at ",
            _ => "[driver] virtio-net at ",
        })?;
        run.wait_for("tcp echo: ")?;
        Ok(run)
    }
}

fn address(run: &Run, host: &str, port: u16, udp: bool) -> SocketAddr {
    let guest = format!("{host}:{port}").parse().unwrap();
    let port = if udp { Run::udp_port } else { Run::tcp_port };
    (Ipv4Addr::LOCALHOST, port(run, guest).unwrap()).into()
}

fn tcp(run: &Run, host: &str, port: u16) -> SocketAddr {
    address(run, host, port, false)
}
