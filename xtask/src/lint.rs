//! The `lint` task.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Result, ensure};
use cargo_uicom::{Platform, Project};
use uicom_system::board::{Arch, Board, Config};

const DOMAINS: &str = "the protection domains";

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
    let (suites, mut groups) = (project.suites()?, BTreeMap::<_, Vec<_>>::new());
    for (package, binaries) in project.guest_binaries()? {
        // With another package's features, a root task would get a domain's runtime or need a heap.
        let mut root_tasks = suites.iter().filter_map(|suite| suite.root_task.as_ref());
        let is_apart = root_tasks.any(|name| binaries.contains(name));
        let group = if is_apart { &package } else { DOMAINS };
        let arguments = groups.entry(group.to_owned()).or_default();
        arguments.push(format!("--package={package}"));
        arguments.extend(binaries.iter().map(|name| format!("--bin={name}")));
    }
    (groups.entry(DOMAINS.into()).or_default()).push("--package=uicom-root".into());
    for (group, arguments) in groups {
        let mut clippy = project.guest_cargo("clippy");
        clippy
            .args(arguments)
            .args(["--lib", "--keep-going", "--", "-D", "warnings"]);
        checks.push((format!("clippy of {group} for seL4"), clippy));
    }
    // x86-64 needs neither an SDK nor another Rust target.
    let microkit = Platform::Microkit(Board {
        configs: vec![Config::permissive(Arch::X86_64, 1)],
        ..Board::any()
    });
    let mut runtime = project.cargo_for(&microkit, "clippy");
    for package in ["uicom-pd", "uicom-supervisor", "microkit-tests"] {
        runtime.args(["--package", package]);
    }
    runtime.args(["--keep-going", "--", "-D", "warnings"]);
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
