//! The library that benchmarks and network tests drive a guest with.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;
use cargo_uicom::{Emulator, Forward, Image, Machine, Project, Symbols};

/// The device and vendor numbers of an Intel 82540EM.
const E1000: u64 = 0x100e_8086;

fn build(suite: &str) -> Result<Image> {
    let project = Project::containing(env!("CARGO_MANIFEST_DIR"))?;
    project.build(&project.guest(suite)?)
}

#[test]
fn a_guest_has_its_network_card_and_hears_the_host() -> Result<()> {
    let image = build("system::tool::probe")?;
    for &emulator in Emulator::ALL {
        let guest = "10.0.2.15:7".parse()?;
        let mut machine = Machine::new(emulator);
        let network = machine.network.get_or_insert_default();
        network.forwards.push(Forward::to(guest));
        let mut run = image.boot(&machine)?;
        let address = (Ipv4Addr::LOCALHOST, run.tcp_port(guest).unwrap());
        run.wait_for("send a byte")?;
        assert!(
            TcpListener::bind(address).is_err(),
            "{emulator} does not listen"
        );
        run.send(&[42])?;
        run.wait_for("got 42")?;
        assert_eq!(run.finish()?.metrics[0].value, E1000, "{emulator}");
    }
    Ok(())
}

#[test]
fn the_profiler_counts_every_step_of_a_loop() -> Result<()> {
    const ROUNDS: u64 = 1234;
    let mut image = build("system::tool::probe")?;
    assert!(image.set_static("ROUNDS", &ROUNDS.to_le_bytes())?);
    let profile = tempfile::NamedTempFile::new()?;
    let mut machine = Machine::new(Emulator::Bochs);
    machine.step_profile = Some(profile.path().into());
    image.boot(&machine)?.wait_for("send a byte")?;

    let (_, root_task) = image.programs().next().unwrap();
    let symbols = Symbols::new(root_task)?;
    let mut counts = Vec::new();
    for line in fs::read_to_string(profile.path())?.lines() {
        if let ["steps", _cpu, _space, address, count] = Vec::from_iter(line.split(' '))[..] {
            let places = symbols.places(u64::from_str_radix(address, 16)?)?;
            if places
                .iter()
                .any(|place| place.function.ends_with("count_down"))
            {
                counts.push(count.parse::<u64>()?);
            }
        }
    }
    counts.retain(|&count| count > 1);
    assert_eq!(counts, [ROUNDS; 2]);
    Ok(())
}

#[test]
fn every_boot_of_an_image_on_bochs_takes_the_same_steps() -> Result<()> {
    let image = build("system::tool::clock")?;
    let steps = || -> Result<u64> {
        let outcome = image.boot(&Machine::new(Emulator::Bochs))?.finish()?;
        Ok(outcome.metrics[0].value)
    };
    let first = steps()?;
    assert_eq!([steps()?, steps()?], [first; 2]);
    Ok(())
}
