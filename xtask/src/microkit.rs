//! `test microkit` and `bench microkit`, which need an SDK that this repository does not hold.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_uicom::{Emulator, Platform, Project, cli, microkit_board};
use clap::Parser;

use crate::virtio;

const PACKAGE: &str = "tests/microkit";
const PC: &str = "x86_64_generic";
/// Each board, the Debian name of a C compiler for it, and that compiler's flags.
const BOARDS: [(&str, &str, &str); 3] = [
    (
        "qemu_virt_aarch64",
        "aarch64-linux-gnu-gcc",
        "-mstrict-align",
    ),
    (
        "qemu_virt_riscv64",
        "riscv64-unknown-elf-gcc",
        "-march=rv64imafdc -mabi=lp64d",
    ),
    (PC, "gcc", "-fcf-protection=none"),
];
/// Each of uicom's cases, its baseline, and the most that it may take of that.
const CASES: [(&str, &str, Option<f64>); 7] = [
    ("call/spin", "ppcall/cross-core", Some(1.0 / 25.0)),
    ("call/asleep", "ppcall/cross-core", Some(0.36)),
    ("call/blocked", "ppcall/cross-core", Some(0.75)),
    ("call/blocked", "notify/cross-core", None),
    ("call/same-core", "ppcall/same-core", None),
    ("call/same-core", "ppcall/passive", None),
    ("call/same-priority", "ppcall/same-core", None),
];

/// Run the portable suites and the examples on Microkit's boards, with the SDK at $MICROKIT_SDK
#[derive(Parser)]
#[command(bin_name = "cargo xtask test microkit")]
pub(crate) struct Test {
    /// The start of the tests' names, or other text in them; `virtio` for the disk and the gateway
    filter: Option<String>,
    /// Only this board
    #[arg(long, value_parser = BOARDS.map(|(board, ..)| board))]
    board: Option<String>,
    /// Use the release kernels
    #[arg(long)]
    release: bool,
}

impl Test {
    pub(crate) fn run(self) -> Result<()> {
        #[derive(Parser)]
        struct Tool {
            #[command(subcommand)]
            command: cli::Command,
        }

        let Some(sdk) = sdk() else {
            println!("skipped the tests on Microkit's boards: MICROKIT_SDK is not set");
            return Ok(());
        };
        let project = Project::containing(".")?;
        let config = if self.release { "release" } else { "debug" };
        let mut failed = Vec::new();
        for (board, ..) in BOARDS {
            if self.board.as_ref().is_some_and(|only| only != board) {
                continue;
            }
            eprintln!("{:>12} {board}, {config}", "Testing");
            compile_c(&project, &sdk, (board, config), "peer")?;
            if board.ends_with("aarch64") {
                compile_c(&project, &sdk, (board, config), "driver")?;
            }
            let configs = format!("{config},smp-{config}");
            let filter = self.filter.as_deref();
            let mut results = Vec::new();
            if filter != Some(virtio::GROUP) {
                let mut words = vec!["", "test", "--platform=microkit", "--board", board];
                words.extend(["--config", &configs].into_iter().chain(filter));
                results.push(Tool::parse_from(words).command.run());
            }
            if board != PC && filter.is_none_or(|filter| filter == virtio::GROUP) {
                let board = microkit_board(&sdk, board, Some(&configs))?;
                results.push(virtio::test(&project, &Platform::Microkit(board)));
            }
            failed.extend(results.iter().any(Result::is_err).then_some(board));
            results
                .into_iter()
                .for_each(|result| _ = cli::exit_code(result));
        }
        ensure!(failed.is_empty(), "tests failed on {}", failed.join(", "));
        Ok(())
    }
}

/// Counts the steps of calls on Microkit's x86-64 release kernel, beside their targets.
pub(crate) fn bench() -> Result<()> {
    const CONFIG: &str = "smp-release";
    let sdk = sdk().context("this needs Microkit's SDK; name it with MICROKIT_SDK")?;
    let board = microkit_board(&sdk, PC, Some(CONFIG))?;
    let project = Project::containing(".")?;
    compile_c(&project, &sdk, (PC, CONFIG), "call")?;
    let system = project.root().join(PACKAGE).join("bench.system");
    let mut suite = project.guest(&system.to_string_lossy())?;
    suite.set_platform(Platform::Microkit(board));
    let outcome = (project
        .build(&suite)?
        .boot(&suite.machine(Emulator::Bochs))?)
    .finish()?;
    outcome.success().with_context(|| outcome.text())?;
    let steps = |name| {
        let metric = outcome.metrics.iter().find(|metric| metric.name == name);
        metric
            .map(|metric| metric.value)
            .with_context(|| format!("{name} was not measured"))
    };
    println!(
        "{:19}{:>7}  {:19}{:>7}{:>8}{:>8}",
        "case", "steps", "baseline", "steps", "ratio", "target"
    );
    let mut missed = Vec::new();
    for (case, baseline, target) in CASES {
        let (ours, theirs) = (steps(case)?, steps(baseline)?);
        let ratio = ours as f64 / theirs as f64;
        let most = target.map(|most| format!("{most:.3}")).unwrap_or_default();
        println!("{case:19}{ours:7}  {baseline:19}{theirs:7}{ratio:8.3}{most:>8}");
        missed.extend(target.filter(|&most| ratio > most).map(|_| case));
    }
    if !missed.is_empty() {
        println!("over the target: {}", missed.join(", "));
    }
    Ok(())
}

fn sdk() -> Option<PathBuf> {
    env::var_os("MICROKIT_SDK")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// Builds `c/NAME.elf` as Microkit's users do, with its library and its linker script.
fn compile_c(
    project: &Project,
    sdk: &Path,
    (board, config): (&str, &str),
    name: &str,
) -> Result<()> {
    microkit_board(sdk, board, Some(config))?;
    let (_, compiler, flags) = BOARDS
        .iter()
        .find(|it| it.0 == board)
        .expect("it is one of them");
    let kernel = std::path::absolute(sdk)?
        .join("board")
        .join(board)
        .join(config);
    let mut gcc = Command::new(compiler);
    gcc.current_dir(project.root().join(PACKAGE).join("c"));
    gcc.args([
        "-O3",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-ffreestanding",
        "-fno-stack-protector",
    ]);
    gcc.args([
        "-fno-pie",
        "-nostdlib",
        "-static",
        "-Wl,--build-id=none,-znoexecstack",
    ]);
    gcc.args(flags.split(' '));
    gcc.arg("-isystem")
        .arg(kernel.join("include"))
        .arg("-L")
        .arg(kernel.join("lib"));
    gcc.args([
        &format!("{name}.c"),
        "-lmicrokit",
        "-Tmicrokit.ld",
        "-o",
        &format!("{name}.elf"),
    ]);
    let status = gcc
        .status()
        .with_context(|| format!("cannot run {compiler}; install a package that has it"))?;
    ensure!(status.success(), "{compiler} failed on {name}.c");
    Ok(())
}
