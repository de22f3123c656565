//! The options that say which guest to build.

use anyhow::{Result, ensure};
use uicom_system::Platform;
use uicom_system::board::Arch;

use crate::options::PlatformOptions;
use crate::suite::ProfileName;
use crate::{Image, Project, Suite};

/// Which guest to build, and how.
#[derive(clap::Args)]
pub(super) struct Guest {
    /// A system file, a package that has one, or a suite [default: the workspace's system]
    #[arg(value_name = "NAME|FILE.system")]
    name: Option<String>,
    /// The mode that the kernel prefers for the local APICs [default: x2apic]
    #[arg(long)]
    kernel_profile: Option<ProfileName>,
    /// Use a kernel that has assertions and prints its own messages
    #[arg(long)]
    debug_kernel: bool,
    /// The I/O port of the serial console, such as 0x2f8 [default: 0x3f8]
    #[arg(long, value_name = "PORT", value_parser = serial_port)]
    serial: Option<u16>,
    /// Start each line of the log with the guest's time, in seconds
    #[arg(long)]
    timestamps: bool,
    #[command(flatten)]
    platform: PlatformOptions,
}

impl Guest {
    pub(super) fn find(&self) -> Result<(Project, Suite)> {
        let platform = self.platform.platform()?;
        if let Platform::Microkit(board) = &platform {
            ensure!(
                self.kernel_profile.is_none() && !self.debug_kernel,
                "--kernel-profile and --debug-kernel are for uicom's kernel; --config chooses Microkit's"
            );
            ensure!(
                self.serial.is_none() || board.arch() == Arch::X86_64,
                "--serial names an I/O port, which only x86-64 has"
            );
        }
        let project = Project::containing(".")?;
        let mut suite = match &self.name {
            Some(name) => project.guest(name)?,
            None => project.system(&project.default_system()?)?,
        };
        suite.kernel.profile = self.kernel_profile.map_or(suite.kernel.profile, Into::into);
        suite.kernel.debug |= self.debug_kernel;
        suite.set_platform(platform);
        Ok((project, suite))
    }

    /// Fails if an option is about a kernel or a serial port.
    pub(super) fn check_for_linux(&self) -> Result<()> {
        ensure!(
            self.kernel_profile.is_none() && !self.debug_kernel && self.serial.is_none(),
            "--kernel-profile, --debug-kernel and --serial are for seL4, not Linux"
        );
        Ok(())
    }

    pub(super) fn build(&self, project: &Project, suite: &Suite) -> Result<Image> {
        crate::progress::status("Building", &suite.name);
        let mut image = project.build(suite)?;
        if let Some(port) = self.serial {
            image.set_console(port);
        }
        if suite.for_debugger {
            // A domain at a breakpoint has not hung.
            (image.system.pds.iter_mut()).for_each(|pd| pd.supervision.watchdog = None);
        }
        if self.timestamps {
            image.add_timestamps();
        }
        Ok(image)
    }
}

fn serial_port(text: &str) -> Result<u16, &'static str> {
    let port = text
        .strip_prefix("0x")
        .and_then(|digits| u16::from_str_radix(digits, 16).ok());
    port.filter(|port| (1..=0xfff8).contains(port))
        .ok_or("expected a port from 0x1 to 0xfff8")
}
