//! The options that choose a platform.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use uicom_system::Platform;
use uicom_system::board::Board;

use crate::machine::Emulator;
use crate::sdk;

#[derive(clap::Args)]
pub(crate) struct PlatformOptions {
    /// The kernel under the system
    #[arg(long, default_value = "uicom")]
    platform: PlatformName,
    /// Microkit's board, such as qemu_virt_aarch64
    #[arg(long)]
    board: Option<String>,
    /// Microkit's SDK [default: $MICROKIT_SDK]
    #[arg(long, value_name = "DIRECTORY")]
    sdk: Option<PathBuf>,
    /// The SDK's configuration, or the first of a list that has the cores [default: debug,smp-debug]
    #[arg(long)]
    config: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PlatformName {
    /// uicom's own seL4, with user interrupts
    Uicom,
    /// Microkit, from an SDK of yours
    Microkit,
    /// Linux, with a process for each protection domain; `--machine host` implies it
    Linux,
}

impl PlatformOptions {
    /// The platform to build for.
    pub(crate) fn platform(&self) -> Result<Platform> {
        if self.platform != PlatformName::Microkit {
            ensure!(
                !self.names_a_board(),
                "--board, --sdk and --config need --platform microkit"
            );
            return Ok(match self.platform {
                PlatformName::Linux => Platform::Linux,
                _ => Platform::Uicom,
            });
        }
        self.board().map(Platform::Microkit)
    }

    /// The platform to read a file for, which needs no SDK unless a board is named.
    pub(crate) fn for_reading(&self) -> Result<Platform> {
        match self.platform {
            PlatformName::Uicom | PlatformName::Linux => self.platform(),
            PlatformName::Microkit => self.microkit_for_reading(),
        }
    }

    /// Like [`Self::for_reading`], whatever `--platform` says.
    pub(crate) fn microkit_for_reading(&self) -> Result<Platform> {
        let board = self.names_a_board().then(|| self.board()).transpose()?;
        Ok(Platform::Microkit(board.unwrap_or_else(Board::any)))
    }

    fn names_a_board(&self) -> bool {
        self.board.is_some() || self.sdk.is_some() || self.config.is_some()
    }

    fn board(&self) -> Result<Board> {
        let usual = || env::var_os("MICROKIT_SDK").filter(|path| !path.is_empty());
        let sdk = self.sdk.clone().or_else(|| usual().map(PathBuf::from));
        let sdk = sdk.ok_or_else(sdk::no_sdk)?;
        let board = self.board.as_ref().ok_or_else(|| sdk::no_board(&sdk))?;
        sdk::microkit_board(&sdk, board, self.config.as_deref())
    }
}

/// The machine that `--machine` and `--platform` name between them, if they do.
pub(crate) fn machine_for(
    platform: &Platform,
    named: Option<Emulator>,
) -> Result<Option<Emulator>> {
    match (platform, named) {
        (Platform::Linux, None | Some(Emulator::Host)) => Ok(Some(Emulator::Host)),
        (Platform::Linux, Some(other)) => {
            bail!("--platform linux runs on the host, not on {other}")
        }
        (Platform::Microkit(_), Some(Emulator::Host)) => {
            bail!("--machine host is Linux, not Microkit")
        }
        _ => Ok(named),
    }
}
