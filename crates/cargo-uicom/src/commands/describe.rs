//! The subcommands that need a system file and nothing else.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use uicom_plan::System;
use uicom_plan::needs::Needs;
use uicom_system::Platform;
use uicom_system::export::Addresses;
use uicom_system::{Description, export, graph};

use crate::options::PlatformOptions;
use crate::project::Project;

/// Validate a system file and print the memory that it needs, without building its programs
#[derive(clap::Args)]
pub(crate) struct Check {
    /// The system files [default: the workspace's system]
    #[arg(value_name = "FILE.system")]
    files: Vec<PathBuf>,
    /// Fail if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    #[command(flatten)]
    platform: PlatformOptions,
}

impl Check {
    pub(crate) fn run(mut self) -> Result<()> {
        if self.files.is_empty() {
            self.files.push(default_system()?);
        }
        let platform = self.platform.for_reading()?;
        for file in &self.files {
            let description = load(file, &platform)?;
            let more = description.microkit().map(|_| description.check_layout());
            let more = more
                .transpose()?
                .map(|it| it.to_string())
                .unwrap_or_default();
            eprint!("{more}");
            ensure!(
                !self.deny_warnings || !description.has_warnings() && more.is_empty(),
                "{} has warnings",
                file.display()
            );
            let system = description.system();
            let parts = [
                (system.pds.len(), "protection domain"),
                (system.cores(), "core"),
                (system.services.len(), "service"),
                (system.channels.len(), "channel"),
                (system.regions.len(), "memory region"),
            ];
            let parts: Vec<_> = (parts.iter().filter(|(count, _)| *count > 0))
                .map(|&(count, noun)| {
                    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
                })
                .collect();
            writeln!(
                io::stdout(),
                "{} is valid: {}",
                file.display(),
                parts.join(", ")
            )?;
            let detail = match (&platform, description.microkit()) {
                (Platform::Microkit(board), Some(config)) if board.sdk.is_some() => {
                    format!(
                        "  it is for Microkit's {}, in the configuration {}",
                        board.name, config.name
                    )
                }
                (Platform::Microkit(_), _) => {
                    "  give --board to check it against a board's kernel".into()
                }
                _ => memory_needed(system),
            };
            writeln!(io::stdout(), "{detail}")?;
        }
        Ok(())
    }
}

fn memory_needed(system: &System) -> String {
    let needs = Needs::of(system, None);
    let [least, most] = [needs.least_ram(), needs.most_ram()].map(|bytes| bytes.div_ceil(1 << 20));
    let mut text = format!("  it needs {least} MiB of memory besides its programs");
    if most > least {
        text += &format!(", or {most} MiB to have every connection open");
    }
    text
}

/// Draw the protection domains, cores, services and regions of a system as an SVG
#[derive(clap::Args)]
pub(crate) struct Graph {
    #[command(flatten)]
    files: Conversion,
}

impl Graph {
    pub(crate) fn run(self) -> Result<()> {
        let (file, description) = self.files.load(&self.files.platform.for_reading()?)?;
        write(
            self.files.output.as_deref(),
            &graph::svg(description.system()),
            &file,
        )
    }
}

/// Write a plain Microkit system file, with each service and pool as regions and channels
#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    files: Conversion,
    /// Also write a Rust module with every address, id and geometry; no symbols are then set
    #[arg(long, value_name = "FILE.rs")]
    rust: Option<PathBuf>,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let platform = self.files.platform.microkit_for_reading()?;
        let addresses = (self.rust.as_ref()).map_or(Addresses::Symbols, |_| Addresses::Constants);
        let (file, description) = self.files.load(&platform)?;
        let exported = export::microkit(&description, addresses)?;
        eprint!("{}", exported.warnings);
        let output = self.files.output.as_deref();
        if let Some(rust) = &self.rust {
            ensure!(
                output != Some(rust),
                "--rust and --output name the same file"
            );
            write(Some(rust), &exported.constants, &file)?;
        }
        write(output, &exported.text, &file)
    }
}

#[derive(clap::Args)]
struct Conversion {
    /// The system file [default: the workspace's system]
    #[arg(value_name = "FILE.system")]
    file: Option<PathBuf>,
    /// Write to this file instead of the standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    platform: PlatformOptions,
}

impl Conversion {
    fn load(&self, platform: &Platform) -> Result<(PathBuf, Description)> {
        let file = self.file.clone().map_or_else(default_system, Ok)?;
        let description = load(&file, platform)?;
        Ok((file, description))
    }
}

/// Writes to `output`, or else to the standard output, but never over `input`.
fn write(output: Option<&Path>, text: &str, input: &Path) -> Result<()> {
    let Some(output) = output else {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    };
    ensure!(
        !same_file::is_same_file(input, output).unwrap_or(false),
        "the output would overwrite {}",
        input.display()
    );
    fs::write(output, text).with_context(|| format!("cannot write {}", output.display()))
}

fn default_system() -> Result<PathBuf> {
    Project::containing(".")?.default_system()
}

fn load(file: &Path, platform: &Platform) -> Result<Description> {
    let description = Description::load(file, platform)?;
    eprint!("{}", description.warnings());
    Ok(description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_gives_both_figures_in_whole_mebibytes() {
        let description = load(
            Path::new("../../tests/system/systems/broker.system"),
            &Platform::Uicom,
        )
        .unwrap();
        let text = memory_needed(description.system());
        let figures = Vec::from_iter(text.split(' ').filter_map(|word| word.parse::<u64>().ok()));
        // One of its services allows 16 connections of 26 MiB.
        assert!(matches!(figures[..], [34..64, 450..520]), "{text}");
    }
}
