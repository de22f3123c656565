//! `cargo xtask`: the commands of `cargo uicom`, and this repository's own.

mod bench;
mod lint;
mod microkit;
mod virtio;

use std::env;
use std::process::ExitCode;

use cargo_uicom::cli;
use clap::Parser;

/// Build, run and test uicom
///
/// `test microkit` and `bench microkit` run on Microkit, with the SDK at $MICROKIT_SDK.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Task {
    #[command(flatten)]
    Tool(Box<cli::Command>),
    /// Run rustfmt, clippy and rustdoc, with warnings as errors
    Lint,
    /// Measure uicom beside its baselines
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    // These two read like filters, but need an SDK and have options of their own.
    let words = Vec::from_iter(env::args_os().skip(1));
    match &words[..] {
        [task, rest @ ..] if task == "test" && rest.first().is_some_and(|it| it == "microkit") => {
            return cli::exit_code(microkit::Test::parse_from(rest).run());
        }
        [task, filter] if task == "bench" && filter == "microkit" => {
            return cli::exit_code(microkit::bench());
        }
        _ => {}
    }
    cli::exit_code(match Task::parse() {
        Task::Tool(command) => command.run(),
        Task::Lint => lint::run(),
        Task::Bench(bench) => bench.run(),
    })
}
