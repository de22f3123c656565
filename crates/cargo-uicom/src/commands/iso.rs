//! The `iso` subcommand.

use std::path::PathBuf;

use anyhow::Result;

use super::guest::Guest;
use crate::progress;

/// Write one image that boots by BIOS or UEFI, from a CD or a USB stick
#[derive(clap::Args)]
pub(crate) struct Iso {
    #[command(flatten)]
    guest: Guest,
    /// Where to write it [default: under the target directory]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Iso {
    pub(crate) fn run(self) -> Result<()> {
        let (project, suite) = self.guest.find()?;
        let image = self.guest.build(&project, &suite)?;
        let usual = image.directory.join("boot.iso");
        let output = self.output.unwrap_or(usual.clone());
        image.write_iso(&output)?;
        progress::status("Wrote", output.display());
        progress::status("Wrote", image.keep_symbols_beside(&output)?.display());
        if output != usual {
            // That is where `symbolize` looks unless it is told.
            image.keep_symbols_beside(&usual)?;
        }
        Ok(())
    }
}
