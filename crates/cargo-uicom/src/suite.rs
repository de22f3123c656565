//! What `[package.metadata.uicom]` says: how to build a guest, where to boot it, what to expect.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use uicom_kernel::{Config as KernelConfig, Profile as KernelProfile};
use uicom_system::Platform;
use uicom_system::board::Arch;

use crate::machine::{Emulator, Machine, Network};
use crate::run::Ending;
use crate::setup::packages::Need;

/// A package's `[package.metadata.uicom]`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct PackageSettings {
    /// Starts the names of its host tests.
    pub(crate) group: Option<String>,
    pub(crate) host_tests: bool,
    /// In seconds, for each of its test programs.
    pub(crate) host_timeout: u64,
    /// The test targets that run under `--cfg loom`; `lib` stands for the library's unit tests.
    pub(crate) loom: Vec<String>,
    /// What its host tests need from the system: each program, and its Debian package.
    pub(crate) host_needs: BTreeMap<String, String>,
    /// The network of its systems, and of those suites that name none.
    pub(crate) network: Option<Network>,
    pub(crate) suite: Vec<Suite>,
}

impl Default for PackageSettings {
    fn default() -> Self {
        Self {
            group: None,
            host_tests: true,
            host_timeout: 600,
            loom: Vec::new(),
            host_needs: BTreeMap::new(),
            network: None,
            suite: Vec::new(),
        }
    }
}

impl PackageSettings {
    pub(crate) fn host_needs(&self) -> Vec<Need> {
        let keep = |text: &String| &*text.clone().leak();
        let need = |(program, package)| Need::new(keep(program), keep(package));
        self.host_needs.iter().map(need).collect()
    }
}

/// A workspace's `[workspace.metadata.uicom]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct WorkspaceSettings {
    /// What `run`, `build` and `iso` take when they are given nothing.
    pub(crate) default_system: Option<PathBuf>,
    /// The words that may start a test's name. Any may, if there are none.
    pub(crate) groups: Vec<String>,
    /// Flags for the compiler, for every program.
    pub(crate) rustflags: Vec<String>,
}

/// One guest, the machines that boot it, and what it should do. `docs/tool.md` lists the keys.
///
/// A suite that does not use `uicom-test`, or that expects output or another ending, counts as a
/// test itself. Any other fails if no test begins. Only the last 32 to 64 MiB of output are kept,
/// so a suite with `output` or `forbid` fails if it prints more. The tool can leave out 8,000 tests
/// when it boots again.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Suite {
    /// Starts the name of each of its tests.
    pub name: String,
    /// The system file. In a manifest, it is relative to the package.
    pub system: Option<PathBuf>,
    /// Instead of a system, the binary that is the root task: for tests of the kernel itself.
    #[doc(hidden)]
    pub root_task: Option<String>,
    /// The package whose binaries are looked at first.
    #[serde(skip)]
    pub(crate) package: Option<String>,
    /// Features of the package that has the suite.
    pub features: Vec<String>,
    /// What it is built for. The command line chooses, not the manifest.
    #[doc(hidden)]
    #[serde(skip)]
    pub platform: Platform,
    /// The kernel.
    ///
    /// In a manifest it is a table: `profile` and `debug` as for `run`; `uintr = false` leaves user
    /// interrupts out; `counters` and `bench` add those options; `without-patches` lists the starts of
    /// the names of patches to leave out.
    #[serde(deserialize_with = "kernel_config")]
    pub kernel: KernelConfig,
    /// The emulators that boot it.
    pub machines: Vec<Emulator>,
    /// If there are any, it runs only on these boards of Microkit's.
    pub boards: Vec<String>,
    /// See [`Machine::cores`].
    pub cores: Option<usize>,
    /// See [`Machine::memory`].
    pub memory: u32,
    /// See [`Machine::quantum`].
    pub quantum: u8,
    /// See [`Machine::network`].
    pub network: Option<Network>,
    /// See [`Machine::env`].
    pub env: BTreeMap<String, String>,
    /// See [`Machine::qemu_args`].
    pub qemu_args: Vec<String>,
    /// See [`Machine::bochs_lines`].
    pub bochs_lines: Vec<String>,
    /// The seconds that one boot may take. `--long` allows ten times as many.
    pub timeout: u64,
    /// Ends the run, as a time-out does, once this text has appeared.
    pub stop_after: Option<String>,
    /// How the run must end.
    pub expect: Ending,
    /// Text that must appear, in this order.
    pub output: Vec<String>,
    /// Text that must not appear.
    pub forbid: Vec<String>,
    /// Whether it runs only under `--long`.
    pub long: bool,
    /// Links each program at an address of its own.
    #[serde(skip)]
    pub(crate) for_debugger: bool,
    /// Has each program record to a ring, for `--trace`.
    #[serde(skip)]
    pub is_traced: bool,
}

impl Default for Suite {
    fn default() -> Self {
        let machine = Machine::new(Emulator::Bochs);
        Self {
            name: String::new(),
            system: None,
            root_task: None,
            package: None,
            features: Vec::new(),
            platform: Platform::default(),
            kernel: KernelConfig::default(),
            machines: Emulator::ALL.into(),
            boards: Vec::new(),
            cores: machine.cores,
            memory: machine.memory,
            quantum: machine.quantum,
            network: machine.network,
            env: machine.env,
            qemu_args: machine.qemu_args,
            bochs_lines: machine.bochs_lines,
            timeout: machine.timeout.as_secs(),
            stop_after: None,
            expect: Ending::Success,
            output: Vec::new(),
            forbid: Vec::new(),
            long: false,
            for_debugger: false,
            is_traced: false,
        }
    }
}

impl Suite {
    /// Moves it to `platform`. The kernels of Microkit's other boards fix the cores and the memory.
    #[doc(hidden)]
    pub fn set_platform(&mut self, platform: Platform) {
        if matches!(&platform, Platform::Microkit(board) if board.arch() != Arch::X86_64) {
            (self.cores, self.memory) = (None, Machine::ENOUGH_MEMORY);
        }
        self.platform = platform;
    }

    /// The machine that this suite asks of `emulator`.
    pub fn machine(&self, emulator: Emulator) -> Machine {
        Machine {
            cores: self.cores,
            memory: self.memory,
            quantum: self.quantum,
            network: self.network.clone(),
            env: self.env.clone(),
            qemu_args: self.qemu_args.clone(),
            bochs_lines: self.bochs_lines.clone(),
            timeout: Duration::from_secs(self.timeout),
            stop_after: self.stop_after.clone(),
            ..Machine::new(emulator)
        }
    }
}

/// A [`KernelProfile`], as a manifest or a command line spells it.
#[derive(Clone, Copy, Debug, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProfileName {
    /// xAPIC, unless the firmware has enabled x2APIC
    Xapic,
    /// x2APIC, if the CPU has it
    X2apic,
}

impl From<ProfileName> for KernelProfile {
    fn from(name: ProfileName) -> Self {
        match name {
            ProfileName::Xapic => Self::Xapic,
            ProfileName::X2apic => Self::X2apic,
        }
    }
}

fn kernel_config<'de, D: Deserializer<'de>>(table: D) -> Result<KernelConfig, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    struct Options {
        profile: Option<ProfileName>,
        uintr: Option<bool>,
        counters: bool,
        bench: bool,
        debug: bool,
        without_patches: Vec<String>,
    }

    let options = Options::deserialize(table)?;
    let mut config = KernelConfig::default();
    config.profile = options.profile.map_or(config.profile, KernelProfile::from);
    config.uintr = options.uintr.unwrap_or(config.uintr);
    config.counters = options.counters;
    config.bench = options.bench;
    config.debug = options.debug;
    config.without_patches = options.without_patches;
    Ok(config)
}
