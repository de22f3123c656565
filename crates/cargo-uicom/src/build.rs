//! From a suite to an image.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use uicom_plan::system::{FileId, FileKind, System};
use uicom_system::Description;
use uicom_system::Platform;
use uicom_system::board::Board;

use crate::compile::{linux_calls, target};
use crate::files::file_name;
use crate::image::{Image, Root, Runtime};
use crate::microkit::Microkit;
use crate::package::{binaries, binary_name};
use crate::project::Project;
use crate::suite::Suite;
use crate::{setup, trace};

/// The room that each program gets, when they are linked apart for a debugger.
const PROGRAM_ROOM: u64 = 16 << 20;
/// Code that is not position-independent must lie below this.
const PROGRAMS_END: u64 = 2 << 30;

impl Project {
    /// Builds the kernel and the programs that `suite` names. Cargo's messages and the system
    /// file's warnings go to the standard error.
    pub fn build(&self, suite: &Suite) -> Result<Image> {
        match &suite.platform {
            Platform::Uicom => self.build_for_root(suite),
            Platform::Microkit(board) => self.build_for_microkit(suite, board),
            Platform::Linux => self.build_for_linux(suite),
        }
    }

    fn build_for_linux(&self, suite: &Suite) -> Result<Image> {
        let no_system = || format!("{} is a root task, which Linux cannot run", suite.name);
        let file = suite.system.as_ref().with_context(no_system)?;
        let mut description = Description::load(file, &suite.platform)?;
        eprint!("{}", description.warnings());
        let files = self.files_of(&mut description, suite)?;
        Ok(Image {
            directory: self.directory_for(suite),
            runtime: Runtime::Linux,
            system: description.link_for_linux(|file| &files[file.index()])?,
            files,
        })
    }

    fn build_for_microkit(&self, suite: &Suite, board: &Board) -> Result<Image> {
        let only_ours = || {
            format!(
                "{} is a root task, which only uicom's kernel runs",
                suite.name
            )
        };
        let file = suite.system.as_ref().with_context(only_ours)?;
        let mut description = Description::load(file, &suite.platform)?;
        eprint!("{}", description.warnings());
        // A mistake should not have to wait for the compiler.
        description.check_layout()?;
        let files = self.files_of(&mut description, suite)?;
        let system = description.link(|file| &files[file.index()])?;
        let generated = description.generate(&system, |file| &files[file.index()])?;
        eprint!("{}", generated.warnings);
        let supervisor =
            (generated.is_supervised).then(|| self.compile_supervisor(&suite.platform));
        let config = description.microkit().map(|config| config.name.as_str());
        let variant = format!("{}-{}", board.name, config.unwrap_or_default());
        Ok(Image {
            directory: self.directory_for(suite).join(file_name(&variant)),
            runtime: Runtime::Microkit(Microkit {
                board: board.clone(),
                supervisor: supervisor.transpose()?,
                memory: generated.memory,
                description: description.into(),
            }),
            system,
            files,
        })
    }

    fn build_for_root(&self, suite: &Suite) -> Result<Image> {
        let (system, files, task) = match (&suite.system, &suite.root_task) {
            (Some(file), _) => {
                let mut description = Description::load(file, &suite.platform)?;
                eprint!("{}", description.warnings());
                let files = self.files_of(&mut description, suite)?;
                let system = description.link(|file| &files[file.index()])?;
                (system, files, self.compile_root_task()?)
            }
            (None, Some(name)) => {
                let package = self.package_of(name, suite.package.as_deref())?;
                let package = package.with_context(|| format!("no binary is called {name:?}"))?;
                let mut built = self.compile(
                    &suite.platform,
                    package,
                    &[name.as_str()].into(),
                    &suite.features,
                )?;
                (
                    System::default(),
                    Vec::new(),
                    built.remove(name).context("Cargo built nothing")?,
                )
            }
            (None, None) => return Err(anyhow!("{} has no system and no root task", suite.name)),
        };
        Ok(Image {
            directory: self.directory_for(suite),
            runtime: Runtime::Root(Root {
                config: suite.kernel.clone(),
                kernel: setup::build_kernel(&suite.kernel)?,
                task,
            }),
            system,
            files,
        })
    }

    /// Where the files of a suite's image and runs go.
    pub(crate) fn directory_for(&self, suite: &Suite) -> PathBuf {
        self.guests_directory().join(file_name(&suite.name))
    }

    pub(crate) fn guests_directory(&self) -> PathBuf {
        self.output_directory().join("guests")
    }

    /// The contents of each file of a system. `NAME.elf` is the workspace's binary `NAME`, and
    /// failing that a file beside the description.
    ///
    /// It checks the programs' interfaces against each other, which may enlarge a service.
    pub(crate) fn files_of(
        &self,
        description: &mut Description,
        suite: &Suite,
    ) -> Result<Vec<Vec<u8>>> {
        let mut files = self.compile_and_read(description, suite)?;
        if suite.is_traced {
            description.add_trace_rings(&suite.platform, &mut files, trace::prefill)?;
        }
        description.check_interfaces(|file| &files[file.index()])?;
        Ok(files)
    }

    fn compile_and_read(&self, description: &Description, suite: &Suite) -> Result<Vec<Vec<u8>>> {
        let mut files = vec![Vec::new(); description.system().files.len()];
        let mut to_compile = BTreeMap::<_, Vec<(FileId, &str)>>::new();
        for (id, file) in description.system().files() {
            let name = binary_name(&file.path);
            let path = description.data_path(id);
            let package = match file.kind {
                FileKind::Program => self.package_of(name, suite.package.as_deref())?,
                FileKind::Data => None,
            };
            match package {
                Some(package) => to_compile.entry(&package.id).or_default().push((id, name)),
                None if file.kind == FileKind::Program && !path.is_file() => {
                    let packages = self.metadata.workspace_packages().into_iter();
                    let known: Vec<_> = packages
                        .flat_map(binaries)
                        .map(|name| format!("{name}.elf"))
                        .collect();
                    let message = format!(
                        "no binary of this workspace is called {name:?}, and there is no such file"
                    );
                    return Err(description
                        .image_error(id, message, known.iter().map(String::as_str))
                        .into());
                }
                None => {
                    files[id.index()] = fs::read(&path)
                        .with_context(|| format!("cannot read {}", path.display()))?;
                }
            }
        }
        if !to_compile.is_empty() && matches!(suite.platform, Platform::Microkit(_)) {
            target::check(&suite.platform)?;
        }
        let refuse_linux_calls = |name, program: &[u8]| match suite.platform {
            Platform::Linux => Ok(()),
            _ => linux_calls::refuse(name, program),
        };
        let mut bases = bases(description.system());
        for (package, programs) in to_compile {
            let package = &self.metadata[package];
            let is_own = suite.package.as_deref() == Some(package.name.as_str());
            let own = suite.features.iter().filter(|_| is_own).cloned();
            let traced = trace::feature(package).filter(|_| suite.is_traced);
            let features = &Vec::from_iter(own.chain(traced));
            if suite.for_debugger {
                for (id, name) in programs {
                    let base = bases
                        .next()
                        .context("the maps leave no room to link the programs apart")?;
                    files[id.index()] =
                        self.compile_for_debugger(&suite.platform, package, name, features, base)?;
                    refuse_linux_calls(name, &files[id.index()])?;
                }
                continue;
            }
            let names: BTreeSet<_> = programs.iter().map(|&(_, name)| name).collect();
            let built = self.compile(&suite.platform, package, &names, features)?;
            for (id, name) in programs {
                files[id.index()].clone_from(built.get(name).context("Cargo built nothing")?);
                refuse_linux_calls(name, &files[id.index()])?;
            }
        }
        Ok(files)
    }
}

/// Addresses at which programs can lie apart from each other, the root task and every map.
fn bases(system: &System) -> impl Iterator<Item = u64> {
    let is_free = |&base: &u64| {
        let mut maps = system.pds.iter().flat_map(|pd| &pd.maps);
        maps.all(|map| {
            map.vaddr >= base + PROGRAM_ROOM || map.vaddr + system[map.region].size <= base
        })
    };
    (1..PROGRAMS_END / PROGRAM_ROOM)
        .rev()
        .map(|index| index * PROGRAM_ROOM)
        .filter(is_free)
}
