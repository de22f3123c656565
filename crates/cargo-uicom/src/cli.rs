//! The command line that `cargo uicom` and this repository's `cargo xtask` share.

use std::process::ExitCode;

use anyhow::Result;
use uicom_system::Diagnostics;

use crate::progress::Reported;
use crate::{commands, test};

/// A subcommand with its arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    #[doc(hidden)]
    #[allow(
        private_interfaces,
        reason = "only clap makes one, and only `run` reads it"
    )]
    Any(Subcommand),
}

#[derive(clap::Subcommand)]
enum Subcommand {
    New(commands::new::New),
    Build(commands::build::Build),
    Run(commands::run::Run),
    Test(test::Test),
    Check(commands::describe::Check),
    Graph(commands::describe::Graph),
    Export(commands::describe::Export),
    Iso(commands::iso::Iso),
    Symbolize(commands::symbolize::Symbolize),
    Doctor(commands::doctor::Doctor),
}

impl Command {
    /// Does what the command line says.
    pub fn run(self) -> Result<()> {
        let Self::Any(subcommand) = self;
        match subcommand {
            Subcommand::New(command) => command.run(),
            Subcommand::Build(command) => command.run(),
            Subcommand::Run(command) => command.run(),
            Subcommand::Test(command) => command.run(),
            Subcommand::Check(command) => command.run(),
            Subcommand::Graph(command) => command.run(),
            Subcommand::Export(command) => command.run(),
            Subcommand::Iso(command) => command.run(),
            Subcommand::Symbolize(command) => command.run(),
            Subcommand::Doctor(command) => command.run(),
        }
    }
}

/// Prints the error, if there is one, and gives the status to exit with.
pub fn exit_code(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if error.is::<Reported>() => {}
        Err(error) if error.is::<Diagnostics>() => eprint!("{error}"),
        Err(error) => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}
