//! What the user sees when a system goes wrong.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::user::{Users, fail, succeed};

crate::tests![
    a_panic_fails_the_run_with_a_backtrace,
    a_time_out_shows_who_waits_for_whom,
    tests_go_on_after_one_fails_panics_or_hangs,
    a_host_test_that_ends_its_program_is_named,
    a_filter_chooses_tests_within_a_suite,
    a_misspelt_program_is_shown_in_its_file,
    the_emulator_ends_with_the_tool,
    gdb_stops_in_the_program_that_has_the_breakpoint,
    gdb_stops_in_one_process_on_the_host,
];

const PATIENCE: Duration = Duration::from_secs(20);

/// `cargo ARGUMENTS` in a project that has the package `faulty`.
pub(crate) fn cargo(users: &Users, arguments: &str) -> Result<Command> {
    static MADE: OnceLock<Result<()>> = OnceLock::new();
    let user = users.of_git()?;
    let made = MADE.get_or_init(|| {
        succeed(&mut user.cargo("", "uicom new troubled"))?;
        user.add_member("troubled", "faulty")
    });
    made.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    Ok(user.cargo("troubled", arguments))
}

fn a_panic_fails_the_run_with_a_backtrace(users: &Users) -> Result<()> {
    let said = fail(&mut cargo(users, "uicom run faulty/panics.system")?)?;
    for plumbing in ["core::panicking", "uicom_pd::runtime", "_start"] {
        ensure!(!said.all.contains(plumbing), "{}", said.all);
    }
    said.expect(&[
        "digit 7 is too large",
        "backtrace of panics:",
        "panics::check\n",
        "panics.rs:11\n",
        "panics::main\n",
        "panics.rs:17\n",
        "error: the run ended in a panic",
    ])
}

fn a_time_out_shows_who_waits_for_whom(users: &Users) -> Result<()> {
    fail(&mut cargo(
        users,
        "uicom run faulty/deadlock.system --machine qemu --timeout 10",
    )?)?
    .expect(&[
        "left -> right",
        "right -> left",
        "these wait for each other: left -> right -> left",
        "error: the run ended in a time-out",
    ])
}

fn tests_go_on_after_one_fails_panics_or_hangs(users: &Users) -> Result<()> {
    let said = fail(&mut cargo(users, "uicom test mixed")?)?;
    said.expect(&[
        "mixed::first (qemu) ... ok",
        "mixed::errs (qemu) ... FAILED",
        "| [mixed] about to err",
        "mixed::panics (qemu) ... FAILED",
        "mixed.rs:",
        "mixed::hangs (qemu) ... FAILED",
        "time-out",
        "mixed::last (qemu) ... ok",
    ])?;
    said.expect(&["failed: mixed::errs (qemu)", "failed: mixed::hangs (qemu)"])?;
    said.expect_last_line("2 passed, 3 failed")
}

fn a_host_test_that_ends_its_program_is_named(users: &Users) -> Result<()> {
    // A project of its own, since the file of failures is the last failing run's.
    let user = users.of_git()?;
    let target = tempfile::tempdir()?;
    fs::create_dir_all(user.home.join("aborting/src"))?;
    let manifest = "[package]\nname = \"aborting\"\nedition = \"2024\"\n[lib]\ndoctest = false\n";
    fs::write(user.home.join("aborting/Cargo.toml"), manifest)?;
    let tests = "#[test] fn a() {} #[test] fn b() { std::process::abort() } #[test] fn c() {}";
    fs::write(user.home.join("aborting/src/lib.rs"), tests)?;
    let mut test = user.cargo("aborting", "uicom test");
    test.env("CARGO_TARGET_DIR", target.path());
    let said = fail(test.env("RUST_TEST_THREADS", "1"))?;
    said.expect(&["SIGABRT", "failed: aborting::b\n1 passed, 1 failed"])?;
    let kept = fs::read_to_string(target.path().join("uicom/failures.log"))?;
    ensure!(kept.starts_with("test aborting::b ... FAILED"), "{kept}");
    Ok(())
}

fn a_filter_chooses_tests_within_a_suite(users: &Users) -> Result<()> {
    succeed(&mut cargo(users, "uicom test mixed::last")?)?
        .expect_last_line("1 passed, 0 failed")?;
    succeed(&mut cargo(users, "uicom test mixed::last --long")?)?
        .expect_last_line("2 passed, 0 failed")
}

fn a_misspelt_program_is_shown_in_its_file(users: &Users) -> Result<()> {
    let said = fail(&mut cargo(users, "uicom build faulty/misspelt.system")?)?;
    said.expect(&["misspelt.system:3:", "did you mean \"panics.elf\"?"])
}

fn the_emulator_ends_with_the_tool(users: &Users) -> Result<()> {
    for (signal, machine, processes) in [
        ("INT", "bochs", 1),
        ("TERM", "qemu", 1),
        ("KILL", "qemu", 1),
        ("KILL", "host", 3),
    ] {
        let mut run = cargo(
            users,
            &format!("uicom run faulty/deadlock.system --machine {machine}"),
        )?;
        // A shell's background jobs ignore SIGINT, and these tests may be one.
        let heed_sigint = || {
            // SAFETY: this installs no handler.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: the closure makes one system call, so it is safe after a fork.
        unsafe { run.pre_exec(heed_sigint) };
        // Cargo replaces itself with its subcommand, so this is the tool.
        let mut tool = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut output = BufReader::new(tool.stdout.take().context("no pipe")?);
        ensure!(
            output.read_line(&mut String::new())? > 0,
            "the guest said nothing"
        );
        let started = Instant::now();
        let children = loop {
            let children = children_of(tool.id())?;
            if children.len() == processes {
                break children;
            }
            ensure!(started.elapsed() < PATIENCE, "the tool has {children:?}");
            thread::sleep(Duration::from_millis(20));
        };
        succeed(Command::new("sh").args(["-c", &format!("kill -{signal} {}", tool.id())]))?;
        let signalled = Instant::now();
        let is_alive = |child: &String| {
            fs::read_to_string(format!("/proc/{child}/stat"))
                .is_ok_and(|stat| !stat.contains(") Z "))
        };
        while children.iter().any(is_alive) {
            ensure!(
                signalled.elapsed() < PATIENCE,
                "{machine} outlived SIG{signal}"
            );
            thread::sleep(Duration::from_millis(20));
        }
        ensure!(!tool.wait()?.success());
    }
    Ok(())
}

fn children_of(process: u32) -> Result<Vec<String>> {
    let mut children = String::new();
    for task in fs::read_dir(format!("/proc/{process}/task"))? {
        children += &fs::read_to_string(task?.path().join("children"))?;
    }
    Ok(children.split_whitespace().map(String::from).collect())
}

fn gdb_stops_in_one_process_on_the_host(users: &Users) -> Result<()> {
    fail(&mut cargo(users, "uicom run --machine host --gdb")?)?.expect(&["server, client"])?;
    let commands = users.of_git()?.home.join("gdb commands for the host");
    fs::write(
        &commands,
        "break main.rs:14\ncontinue\ncontinue\nprint *self\nquit\n",
    )?;
    let mut run = cargo(users, "uicom run --machine host --gdb=server")?;
    succeed(run.stdin(fs::File::open(commands)?))?.expect(&["amount=1", "amount=2", "Total (1)"])
}

fn gdb_stops_in_the_program_that_has_the_breakpoint(users: &Users) -> Result<()> {
    let commands = users.of_git()?.home.join("gdb commands");
    let script =
        "break client/src/main.rs:11\nbreak server/src/main.rs:14\ncontinue\ncontinue\nquit\n";
    fs::write(&commands, script)?;
    let said = succeed(cargo(users, "uicom run --gdb")?.stdin(fs::File::open(commands)?))?;
    said.expect(&[
        "hit Breakpoint 1",
        "pd.connect(",
        "hit Breakpoint 2",
        "amount=",
        "checked_add(amount)",
    ])
}
