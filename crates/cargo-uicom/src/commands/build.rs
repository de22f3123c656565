//! The `build` subcommand.

use anyhow::Result;

use super::guest::Guest;
use crate::progress;

/// Build a system into the files that a machine boots, without booting it
#[derive(clap::Args)]
pub(crate) struct Build {
    #[command(flatten)]
    guest: Guest,
}

impl Build {
    pub(crate) fn run(self) -> Result<()> {
        let (project, suite) = self.guest.find()?;
        let image = self.guest.build(&project, &suite)?;
        image.write_to(&image.directory)?;
        for file in image.boot_files() {
            progress::status("Wrote", image.directory.join(file).display());
        }
        if let Some(file) = image.boot_files().last() {
            let symbols = image.keep_symbols_beside(&image.directory.join(file))?;
            progress::status("Wrote", symbols.display());
        }
        Ok(())
    }
}
