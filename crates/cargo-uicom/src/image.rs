//! A system, its programs and what runs them: what a machine boots.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use uicom_kernel::{Config as KernelConfig, Profile as KernelProfile};
use uicom_plan::image::{self as plan, Contents};
use uicom_plan::needs::{MAX_IMAGE, Needs};
use uicom_plan::report::ROOT;
use uicom_plan::selection::{self, Selection};
use uicom_plan::system::{FileKind, SerialPort, System};
use uicom_system::{Platform, elf};

use crate::files::{KERNEL_FILE, MODULE_FILE};
use crate::microkit::Microkit;
use crate::setup::kernel::Kernel;

/// A guest that is built and ready to boot.
#[derive(Clone)]
pub struct Image {
    /// Where its runs keep their files.
    pub(crate) directory: PathBuf,
    pub(crate) runtime: Runtime,
    /// Empty when the root task is the user's own.
    pub(crate) system: System,
    /// One for each of `system.files`.
    pub(crate) files: Vec<Vec<u8>>,
}

/// What a platform adds to a system's own programs.
#[derive(Clone)]
pub(crate) enum Runtime {
    Root(Root),
    Microkit(Microkit),
    /// Nothing, since the tool is the supervisor.
    Linux,
}

/// uicom's kernel, and the root task that carries the system.
#[derive(Clone)]
pub(crate) struct Root {
    pub(crate) config: KernelConfig,
    pub(crate) kernel: Kernel,
    pub(crate) task: Vec<u8>,
}

impl Runtime {
    /// The program that reports to the tool under the name [`ROOT`], if there is one.
    fn program(&self) -> Option<&[u8]> {
        match self {
            Self::Root(root) => Some(&root.task),
            Self::Microkit(microkit) => microkit.supervisor.as_deref(),
            Self::Linux => None,
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("directory", &self.directory)
            .finish_non_exhaustive()
    }
}

impl Image {
    /// The kernel.
    ///
    /// # Panics
    ///
    /// If the image was built for another platform than uicom's kernel.
    #[doc(hidden)]
    pub fn kernel(&self) -> &Kernel {
        &self.root().expect("only uicom's kernel is built").kernel
    }

    /// The kernel's ELF file, with symbols.
    pub(crate) fn kernel_elf(&self) -> Option<PathBuf> {
        match &self.runtime {
            Runtime::Root(root) => Some(root.kernel.elf()),
            Runtime::Microkit(microkit) => microkit.kernel_elf(),
            Runtime::Linux => None,
        }
    }

    fn root(&self) -> Option<&Root> {
        match &self.runtime {
            Runtime::Root(root) => Some(root),
            _ => None,
        }
    }

    pub(crate) fn microkit(&self) -> Option<&Microkit> {
        match &self.runtime {
            Runtime::Microkit(microkit) => Some(microkit),
            _ => None,
        }
    }

    pub(crate) fn platform(&self) -> Platform {
        match &self.runtime {
            Runtime::Root(_) => Platform::Uicom,
            Runtime::Microkit(microkit) => Platform::Microkit(microkit.board.clone()),
            Runtime::Linux => Platform::Linux,
        }
    }

    /// The files that [`Image::write_to`] writes for a machine to boot.
    pub(crate) fn boot_files(&self) -> &'static [&'static str] {
        match &self.runtime {
            Runtime::Root(_) => &[KERNEL_FILE, MODULE_FILE],
            Runtime::Microkit(microkit) => microkit.boot_files(),
            Runtime::Linux => &[],
        }
    }

    /// Each program's ELF file, with symbols: the root task's under [`ROOT`], then each protection
    /// domain's under its name, in the order of the system file.
    #[doc(hidden)]
    pub fn programs(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let pds = self.system.pds.iter();
        let pds = pds.map(|pd| (pd.name.as_str(), self.files[pd.image.index()].as_slice()));
        let root = self.runtime.program().map(|program| (ROOT, program));
        root.into_iter().chain(pds)
    }

    /// Overwrites the start of the static `symbol` in every program that has one, to pass the guest
    /// a parameter without compiling it again. Says whether any had.
    pub fn set_static(&mut self, symbol: &str, value: &[u8]) -> Result<bool> {
        let kinds = self.system.files.iter().map(|file| file.kind);
        let programs = self
            .files
            .iter_mut()
            .zip(kinds)
            .filter(|(_, kind)| *kind == FileKind::Program);
        let own = match &mut self.runtime {
            Runtime::Root(root) => Some(&mut root.task),
            Runtime::Microkit(_) | Runtime::Linux => None,
        };
        let mut found = false;
        for program in programs.map(|(bytes, _)| bytes).chain(own) {
            if let Some(place) = elf::place_of(program, symbol)? {
                ensure!(
                    value.len() <= place.len(),
                    "{symbol} holds only {} bytes",
                    place.len()
                );
                program[place][..value.len()].copy_from_slice(value);
                found = true;
            }
        }
        Ok(found)
    }

    /// Chooses the tests that `uicom-test` runs. Says whether any program uses it.
    pub(crate) fn select(&mut self, tests: Selection<'_>) -> Result<bool> {
        let bytes = tests
            .write()
            .context("too many tests have run to boot again without them")?;
        self.set_static(selection::SYMBOL, &bytes)
    }

    /// The number of cores that the system file uses.
    pub(crate) fn cores(&self) -> usize {
        self.system.cores()
    }

    /// Whether a `device` of the system names this kind of virtio device.
    pub(crate) fn asks_for_virtio(&self, kind: &str) -> bool {
        let mut devices = self.system.pds.iter().flat_map(|pd| &pd.devices);
        devices.any(|device| {
            let is_named = |number| uicom_plan::device::VIRTIO_TYPES.contains(&(kind, number));
            device.virtio.is_some_and(is_named)
        })
    }

    pub(crate) fn console(&self) -> SerialPort {
        self.system.console
    }

    /// Moves the console to the serial port whose registers start at `port`.
    pub fn set_console(&mut self, port: u16) {
        self.system.console = SerialPort::at(port);
    }

    /// Has each line of the log start with the guest's time.
    pub fn add_timestamps(&mut self) {
        self.system.timestamps = true;
    }

    /// The kernel's command line.
    pub(crate) fn arguments(&self) -> String {
        let port = self.system.console.base;
        let apic = match self.root().map(|root| root.config.profile) {
            Some(KernelProfile::Xapic) => " disable_x2apic",
            _ => "",
        };
        format!("console_port={port:#x} debug_port={port:#x}{apic}")
    }

    /// Writes the [boot files](Image::boot_files) into `directory`.
    pub(crate) fn write_to(&self, directory: &Path) -> Result<()> {
        match &self.runtime {
            Runtime::Root(root) => self.write_with(root, directory),
            Runtime::Microkit(microkit) => microkit.write(&self.stamped()?, &self.files, directory),
            Runtime::Linux => Ok(()),
        }
    }

    fn write_with(&self, root: &Root, directory: &Path) -> Result<()> {
        let module = self.module(root)?;
        let path = root.kernel.bootable();
        let kernel = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        fs::create_dir_all(directory)
            .and_then(|()| fs::write(directory.join(KERNEL_FILE), kernel))
            .and_then(|()| fs::write(directory.join(MODULE_FILE), module))
            .with_context(|| format!("cannot write to {}", directory.display()))
    }

    pub(crate) fn needs(&self) -> Result<Needs> {
        Ok(Needs::of(&self.system, Some(&self.contents(&self.files)?)))
    }

    /// A hash of each program's name and of all that it loads. It is never 0.
    pub(crate) fn build_id(&self) -> Result<u64> {
        let mut hash = Sha256::new();
        for (name, program) in self.programs() {
            let mut program = program.to_vec();
            elf::forget_sections(&mut program)?;
            hash.update([name.as_bytes(), b"\0"].concat());
            if let Contents::Program { segments, .. } = elf::contents(&program)? {
                for segment in segments {
                    hash.update([segment.vaddr, segment.size].map(u64::to_le_bytes).concat());
                    hash.update(segment.data);
                }
            }
        }
        Ok(u64::from_be_bytes(hash.finalize()[..8].try_into()?).max(1))
    }

    fn stamped(&self) -> Result<System> {
        Ok(System {
            build: Some(self.build_id()?),
            ..self.system.clone()
        })
    }

    fn contents<'a>(&self, files: &'a [Vec<u8>]) -> Result<Vec<Contents<'a>>> {
        let files = self.system.files.iter().zip(files);
        let contents = files.map(|(file, bytes)| match file.kind {
            FileKind::Program => elf::contents(bytes),
            FileKind::Data => Ok(Contents::Data(bytes)),
        });
        contents.collect()
    }

    fn module(&self, root: &Root) -> Result<Vec<u8>> {
        let root_task = elf::loaded_part(&root.task)?;
        if self.system.pds.is_empty() {
            return Ok(root_task);
        }
        let size = self.needs()?.image;
        ensure!(
            size <= MAX_IMAGE,
            "the programs and prefill files take {} MiB, and the kernel can load at most {} MiB",
            size.div_ceil(1 << 20),
            MAX_IMAGE >> 20
        );
        let mut files = self.files.clone();
        for (file, bytes) in self.system.files.iter().zip(&mut files) {
            if file.kind == FileKind::Program {
                elf::forget_sections(bytes)?;
            }
        }
        let image = plan::Image {
            system: self.stamped()?,
            files: self.contents(&files)?,
        };
        Ok(image.append_to(&root_task)?)
    }
}
