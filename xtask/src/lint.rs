//! The `lint` task.

use std::process::Command;

use anyhow::{Result, ensure};
use cargo_uicom::{Platform, Project};
use uicom_system::board::{Arch, Board, Config};

/// Runs every check, so that one run shows all there is to mend.
pub(crate) fn run() -> Result<()> {
    let project = Project::containing(".")?;
    let cargo = |arguments: &str| {
        let mut command = project.cargo();
        command.args(arguments.split(' '));
        command
    };
    let mut rustdoc = cargo("doc --workspace --no-deps --lib --keep-going");
    rustdoc.env("RUSTDOCFLAGS", "-D warnings");
    let mut checks = vec![
        ("rustfmt".to_owned(), cargo("fmt --all --check")),
        // Not `--all-targets`, which checks each program a second time as a benchmark.
        (
            "clippy".to_owned(),
            cargo("clippy --workspace --lib --bins --tests --examples --keep-going -- -D warnings"),
        ),
        ("rustdoc".to_owned(), rustdoc),
    ];
    let mut guests = project.guest_cargo("clippy");
    guests.args(["--package", "uicom-root", "--lib"]);
    for (package, binaries) in project.guest_binaries()? {
        guests.args(["--package", &package]);
        guests.args(binaries.iter().map(|name| format!("--bin={name}")));
    }
    guests.args(["--keep-going", "--", "-D", "warnings"]);
    checks.push(("clippy for seL4".into(), guests));
    // x86-64 needs neither an SDK nor another Rust target.
    let microkit = Platform::Microkit(Board {
        configs: vec![Config::permissive(Arch::X86_64, 1)],
        ..Board::any()
    });
    let mut runtime = project.cargo_for(&microkit, "clippy");
    runtime.args("--package uicom-pd --package uicom-supervisor -- -D warnings".split(' '));
    checks.push(("clippy for Microkit".into(), runtime));

    let mut failed = Vec::new();
    for (name, command) in checks {
        if !passes(&name, command)? {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

fn passes(name: &str, mut command: Command) -> Result<bool> {
    eprintln!("{:>12} {name}", "Running");
    Ok(command.env("CARGO_TERM_QUIET", "true").status()?.success())
}
