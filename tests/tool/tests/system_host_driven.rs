//! The library that benchmarks and network tests drive a guest with.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use cargo_uicom::{Emulator, Ending, Forward, Image, Machine, Platform, Project, Symbols};
use tempfile::TempDir;
use uicom_plan::report::{Record, Verdict};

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
        if let ["steps", _cpu, _space, address, count, _stall] = Vec::from_iter(line.split(' '))[..]
        {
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

#[test]
fn a_guest_has_all_of_a_memory_that_passes_4_gib() -> Result<()> {
    const MIB: u32 = 5000;
    /// More than the firmware, the kernel and the root task take.
    const KEPT: u32 = 32;
    let image = build("system::tool::probe")?;
    for &emulator in Emulator::ALL {
        let mut machine = Machine::new(emulator);
        machine.memory = MIB;
        let mut run = image.boot(&machine)?;
        run.wait_for("send a byte")?;
        run.send(&[0])?;
        let found = (run.finish()?.metrics[1].value >> 20) as u32;
        assert!((MIB - KEPT..MIB).contains(&found), "{emulator}: {found}");
    }
    Ok(())
}

/// A machine whose emulator is a shell script. It prints to the serial port, and then succeeds.
fn scripted(script: &str) -> Result<(Machine, TempDir)> {
    let exit = Record::Exit {
        verdict: Verdict::Success,
        reason: "",
    };
    let script = format!(
        "#!/bin/bash
        PATH=/usr/bin:/bin
        [[ $* =~ port=([0-9]+) ]] && exec > /dev/tcp/127.0.0.1/${{BASH_REMATCH[1]}}
        {script}
        echo '{exit}'"
    );
    let programs = tempfile::tempdir()?;
    let emulator = programs.path().join("qemu-system-x86_64");
    // Not written by this process: a child that another test forks would hold it open for writing.
    let mut write = Command::new("sh");
    write.args(["-c", r#"printf %s "$0" > "$1" && chmod +x "$1""#, &script]);
    ensure!(write.arg(emulator).status()?.success());
    let mut machine = Machine::new(Emulator::Qemu);
    (machine.env).insert("PATH".into(), programs.path().display().to_string());
    Ok((machine, programs))
}

/// It needs a Linux that keeps `/proc/PID/schedstat`, as Debian's does.
#[test]
fn time_that_the_host_gives_to_others_does_not_count_towards_a_time_out() -> Result<()> {
    let image = build("system::tool::probe")?;
    // It shares one core with seven rivals for three seconds, and so runs for much less than two.
    let (mut machine, _files) = scripted(
        "taskset -cp $(cut -d' ' -f39 /proc/$$/stat) $$ >&2
        spin() { while (( ${EPOCHREALTIME/[.,]} < end )); do :; done; }
        end=$(( ${EPOCHREALTIME/[.,]} + 3000000 ))
        for rival in {1..7}; do spin & done; spin; wait
        read -t 0 <&1 && echo 'asked to stop'",
    )?;
    machine.timeout = Duration::from_secs(2);
    let outcome = image.boot(&machine)?.finish()?;
    assert_eq!(outcome.text(), "");
    outcome.success()
}

/// In an emulator, so many lines would take minutes.
#[test]
fn a_run_goes_on_however_much_it_prints_and_keeps_only_the_end() -> Result<()> {
    const SHORT: u64 = 1_000_001;
    const LONG: u64 = 1000;
    let script = format!("seq {SHORT}; seq -f %040000g {LONG}");
    let (mut machine, _files) = scripted(&script)?;
    machine.timeout *= 10;
    let image = build("system::tool::probe")?;
    let mut run = image.boot(&machine)?;
    for number in (1..=SHORT).chain(1..=LONG) {
        assert_eq!(run.line()?.map(str::parse), Some(Ok(number)));
    }
    let outcome = run.finish()?;
    outcome.success()?;
    assert!(outcome.forgotten > 0);
    assert_eq!(outcome.forgotten + outcome.log.len() as u64, SHORT + LONG);
    Ok(())
}

/// One of the system tests' files, built for `emulator`.
fn build_for(emulator: Emulator, name: &str) -> Result<Image> {
    let project = Project::containing(env!("CARGO_MANIFEST_DIR"))?;
    let mut suite = project.guest(&format!("../system/systems/{name}.system"))?;
    if emulator == Emulator::Host {
        suite.set_platform(Platform::Linux);
    }
    project.build(&suite)
}

/// With no priorities they end in any order, which a suite's `output` cannot say.
#[test]
fn a_process_reports_its_end_as_a_domain_on_sel4_does() -> Result<()> {
    let image = build_for(Emulator::Host, "reports")?;
    let outcome = image.boot(&Machine::new(Emulator::Host))?.finish()?;
    let text = outcome.text();
    for expected in [
        "[logs] warning: two  [2J",
        "intrudes asked for a connection to service \"private\", which the system file does not",
        "intrudes asked for interrupt 1",
        "intrudes asked for I/O port range 3",
        "fails returned an error: no luck\nuicom:   on two lines",
        "overflows faulted: stack overflow",
        "death::recurse",
        "reads faulted: read of unmapped address 0x123456789000",
        "Death::suffer",
        "writes faulted: write to read-only address",
        "traps faulted: invalid instruction",
        "panics panicked: tests/system/src/death.rs:",
    ] {
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
    for plumbing in ["PanicHookInfo", "panicking", "uicom_host"] {
        assert!(!text.contains(plumbing), "{text}");
    }
    assert_eq!(outcome.ending, Ending::Panic, "{text}");
    Ok(())
}

#[test]
fn a_process_that_is_killed_has_crashed() -> Result<()> {
    let image = build_for(Emulator::Host, "killed")?;
    let mut run = image.boot(&Machine::new(Emulator::Host))?;
    run.wait_for("everyone else is stuck")?;
    let ids = ["deaf", "spins"].map(|name| run.process_id(name).unwrap());
    // SAFETY: it touches no memory.
    assert_eq!(unsafe { libc::kill(ids[0] as i32, libc::SIGKILL) }, 0);
    run.wait_for("deaf faulted: its process ended with signal: 9")?;
    // Its client had been waiting for it, and goes on.
    run.wait_for("[good] the store has 0")?;

    let exists = |id| fs::exists(format!("/proc/{id}")).unwrap();
    assert_eq!(ids.map(exists), [false, true]);
    drop(run);
    assert_eq!(ids.map(exists), [false, false]);
    Ok(())
}

#[test]
fn the_log_is_whole_and_in_causal_order_up_to_a_crash() -> Result<()> {
    for emulator in [Emulator::Qemu, Emulator::Host] {
        let mut image = build_for(emulator, "conversation")?;
        image.add_timestamps();
        let outcome = image.boot(&Machine::new(emulator))?.finish()?;
        let mut lines = (outcome.log.iter()).skip_while(|line| !line.contains("counts"));
        let mut next = || {
            lines
                .next()
                .and_then(|line| line.trim_start().split_once(' '))
                .unwrap()
        };
        let mut last = 0.0;
        for number in 0..=100 {
            let ((time, text), name) = (next(), ["pong", "ping"][number % 2]);
            assert_eq!(text, format!("[{name}] counts {number:03} {:.<150}", ""));
            assert!(std::mem::replace(&mut last, time.parse()?) <= last && last > 0.0);
        }
        assert!(next().1.starts_with("uicom: pong panicked"));
    }
    Ok(())
}

#[test]
fn a_live_system_shows_its_state_reads_its_input_reboots_and_powers_off() -> Result<()> {
    for emulator in [Emulator::Qemu, Emulator::Host] {
        let image = build_for(emulator, "console")?;
        let mut run = image.boot(&Machine::new(emulator))?;
        let mut keyboard = run.keyboard();
        for (key, sequel) in [
            (b"!", "shell asked to reboot"),
            (b"?", "shell panicked"),
            (b"?", "the machine will reboot: shell panicked"),
        ] {
            run.wait_for("[shell] is ready")?;
            keyboard.write_all(key)?;
            run.wait_for(sequel)?;
        }
        run.wait_for("has no UINTR")?;
        run.wait_for("[shell] is ready")?;

        // On Linux the others may still be starting.
        let mut table = String::new();
        while !table.contains("in Chores::never -> wedged") || !table.contains("sleeps") {
            keyboard.show_state();
            run.wait_for("restarts  state")?;
            let rows: Result<Vec<_>> = (0..4).map(|_| run.wait_for("uicom:  ")).collect();
            table = rows?.join("\n");
        }
        assert!(table.contains("waits for serial input"), "{table}");
        let looping = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
        assert!(
            looping[4].ends_with("/64K") && !looping[4].starts_with('0'),
            "{table}"
        );
        assert!(
            emulator == Emulator::Host || looping[3] == "100%",
            "{table}"
        );

        // Every value, the keys too, and more than the guest can hold.
        let bytes = Vec::from_iter((0..=u8::MAX).cycle().take(6000));
        keyboard.write_all(&bytes)?;
        keyboard.close();
        let hash = (bytes.iter()).fold(0_u32, |hash, &it| hash.wrapping_mul(31) ^ u32::from(it));
        run.wait_for(&format!("read 6000 bytes, with the hash {hash}"))?;
        run.wait_for("the machine will power off")?;
        run.finish()?.success()?;
    }
    Ok(())
}
