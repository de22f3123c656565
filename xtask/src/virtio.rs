//! The part of `test microkit` that needs a disk, a network and a client on the host.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_uicom::{Emulator, Image, Machine, Platform, Project};

/// The filter that chooses these tests alone.
pub(crate) const GROUP: &str = "virtio";

type Test = fn(&Image, &Machine) -> Result<()>;

/// Each test's name, and the suite whose system it boots.
const TESTS: [(&str, &str, Test); 2] = [
    ("disk", "io::storage::ram", the_disk_outlasts_its_drivers),
    (
        "gateway",
        "gateway",
        the_gateway_answers_curl_across_a_reboot,
    ),
];

pub(crate) fn test(project: &Project, platform: &Platform) -> Result<()> {
    for (name, suite, test) in TESTS {
        let folder = tempfile::tempdir()?;
        let mut suite = project.guest(suite)?;
        suite.set_platform(platform.clone());
        let mut machine = suite.machine(Emulator::Qemu);
        machine.disk = Some(folder.path().join("disk"));
        test(&project.build(&suite)?, &machine)
            .with_context(|| format!("{GROUP}::{name} failed"))?;
        println!("test {GROUP}::{name} (qemu) ... ok");
    }
    Ok(())
}

/// The suite crashes its driver with requests in flight.
fn the_disk_outlasts_its_drivers(image: &Image, machine: &Machine) -> Result<()> {
    let outcome = image.boot(machine)?.finish()?;
    let text = outcome.text();
    outcome.success().with_context(|| text.clone())?;
    // Without a device it would pass on a disk in memory.
    ensure!(text.contains("virtio-drivers found"), "{text}");
    Ok(())
}

fn the_gateway_answers_curl_across_a_reboot(image: &Image, machine: &Machine) -> Result<()> {
    for boots in 1..=2 {
        // Dropping it kills the emulator, as a power cut would.
        let mut run = image.boot(machine)?;
        let line = run.wait_for("http://127.0.0.1:")?;
        let site = line.rsplit(' ').next().unwrap_or_default();
        let status = curl(&format!("{site}/status"), &[])?;
        ensure!(status.contains(&format!("\"boots\":{boots}}}")), "{status}");
        let setting = format!("{site}/settings/colour");
        if boots == 1 {
            curl(&setting, &["--request", "PUT", "--data", "green"])?;
        } else {
            let stored = curl(&setting, &[])?;
            ensure!(stored == "green", "the setting is now {stored:?}");
        }
    }
    Ok(())
}

fn curl(url: &str, options: &[&str]) -> Result<String> {
    let mut curl = Command::new("curl");
    curl.args(["-q", "-fsS", "--noproxy", "*", "--max-time", "100", url]);
    let output = curl.args(options).output().context("cannot run curl")?;
    let error = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{error}");
    Ok(String::from_utf8(output.stdout)?)
}
