//! Compiling programs for seL4 with stable Rust.

mod flags;
pub(crate) mod linux_calls;
pub(crate) mod messages;
mod paths;
pub(crate) mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use cargo_metadata::{DependencyKind, Package};
use uicom_system::Description;
use uicom_system::Platform;

use crate::origin::{at_path, dependency_on};
use crate::package::{binaries, binary_name, directory_of};
use crate::process::cargo;
use crate::project::Project;
use crate::setup::cache::lock;

const PROFILE: &[&str] = &[
    "panic='abort'",
    // Enough for backtraces and profiles, and quicker to compile than what describes variables.
    "debug='limited'",
    "strip=false",
    "codegen-units=1",
];

/// Nothing counts steps there.
const LINUX_PROFILE: &[&str] = &["codegen-units=16"];

/// A debugger also shows variables, of the workspace's own code. The rest need not be built again.
const DEBUGGER_PROFILE: &[&str] = &["debug=true", "package.'*'.debug='limited'"];

/// The library that a platform's first program is made of, and that program.
const ROOT_TASK: (&str, &str) = ("uicom-root", "uicom-root-task");
const SUPERVISOR: (&str, &str) = ("uicom-supervisor", "uicom-supervisor-program");

/// Leads from such a program's package to the project. Cargo mixes the absolute path of any package
/// outside a workspace into its symbols, so the image would depend on where the project lies.
const WORKSPACE_LINK: &str = "project";

impl Project {
    /// Cargo, in the workspace's directory.
    #[doc(hidden)]
    pub fn cargo(&self) -> Command {
        let mut command = cargo();
        command.current_dir(self.root());
        command
    }

    /// The binaries that suites boot on uicom's kernel, by package.
    #[doc(hidden)]
    pub fn guest_binaries(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        for suite in (self.suites()?.into_iter()).filter(|suite| suite.boards.is_empty()) {
            let mut names = Vec::from_iter(suite.root_task);
            if let Some(file) = &suite.system {
                let description = Description::load(file, &suite.platform)?;
                let files = description.system().files.iter();
                names.extend(files.map(|file| binary_name(&file.path).to_owned()));
            }
            for name in names {
                if let Some(package) = self.package_of(&name, suite.package.as_deref())? {
                    found
                        .entry(package.name.to_string())
                        .or_default()
                        .insert(name);
                }
            }
        }
        Ok(found)
    }

    /// `cargo SUBCOMMAND`, set up to compile for seL4. The caller adds packages and targets.
    #[doc(hidden)]
    pub fn guest_cargo(&self, subcommand: &str) -> Command {
        self.cargo_for(&Platform::Uicom, subcommand)
    }

    /// Like [`Project::guest_cargo`], for any platform.
    #[doc(hidden)]
    pub fn cargo_for(&self, platform: &Platform, subcommand: &str) -> Command {
        let mut command = self.cargo();
        let (target, mut flags) = (target::triple(platform), target::flags(platform));
        let (is_linux, users) = (matches!(platform, Platform::Linux), env::var("RUSTFLAGS"));
        let remapping = paths::remapping(&self.metadata, &self.output_directory());
        if is_linux {
            // These are ordinary programs, so the user's flags apply, such as a sanitizer's.
            flags.extend(self.settings.rustflags.iter().map(String::as_str));
            flags.extend(users.iter().flat_map(|users| users.split_whitespace()));
        } else {
            flags.push(&remapping);
            flags.extend(flags::extra(target, &self.settings.rustflags));
        }
        command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        command.args([subcommand, "--release", "--target", target, "--target-dir"]);
        command.arg(self.output_directory());
        command.args(release_profile(PROFILE));
        command.args(release_profile(if is_linux { LINUX_PROFILE } else { &[] }));
        command
    }

    /// The package with the binary `name`. If several have one, it must be `preferred`.
    pub(crate) fn package_of(
        &self,
        name: &str,
        preferred: Option<&str>,
    ) -> Result<Option<&Package>> {
        let mut owners = self.metadata.workspace_packages();
        owners.retain(|package| binaries(package).any(|binary| binary == name));
        match (
            owners
                .iter()
                .find(|package| Some(package.name.as_str()) == preferred),
            &owners[..],
        ) {
            (Some(&package), _) | (None, &[package]) => Ok(Some(package)),
            (None, []) => Ok(None),
            (None, [a, b, ..]) => bail!(
                "both {} and {} have a binary called {name:?}",
                a.name,
                b.name
            ),
        }
    }

    /// Compiles binaries of one package, and gives each one's ELF file by name.
    ///
    /// Packages are compiled apart, so that one's features do not leak into another's programs.
    pub(crate) fn compile(
        &self,
        platform: &Platform,
        package: &Package,
        names: &BTreeSet<&str>,
        features: &[String],
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut command = self.cargo_for(platform, "build");
        command.args(["--package", &package.id.repr]);
        command.args(names.iter().map(|name| format!("--bin={name}")));
        command.args(features.iter().map(|name| format!("--features={name}")));
        let _lock = self.lock_programs()?;
        programs(platform, &mut command, &[], &package.name)
    }

    /// Compiles one binary for a debugger, to start at the address `base` unless it is for Linux.
    pub(crate) fn compile_for_debugger(
        &self,
        platform: &Platform,
        package: &Package,
        name: &str,
        features: &[String],
        base: u64,
    ) -> Result<Vec<u8>> {
        let mut command = self.cargo_for(platform, "rustc");
        command.args(["--package", &package.id.repr, "--bin", name]);
        command.args(features.iter().map(|name| format!("--features={name}")));
        let mut link: &[&str] = &[&format!("-Clink-arg=-Wl,--image-base={base:#x}")];
        if matches!(platform, Platform::Linux) {
            // There is time and stack enough to leave the workspace's own code as it is written.
            for member in self.metadata.workspace_packages() {
                let own = ["debug=true", "opt-level=0"]
                    .map(|it| format!("package.'{}'.{it}", member.name));
                command.args(release_profile(&own.each_ref().map(String::as_str)));
            }
            link = &[];
        } else {
            command.args(release_profile(DEBUGGER_PROFILE));
        }
        let _lock = self.lock_programs()?;
        let mut built = programs(platform, &mut command, link, name)?;
        built.remove(name).context("Cargo built nothing")
    }

    /// Compiles the root task, from the `uicom-root` that the project has locked.
    pub(crate) fn compile_root_task(&self) -> Result<Vec<u8>> {
        self.compile_library(&Platform::Uicom, ROOT_TASK)
    }

    /// The same for Microkit's supervisor.
    pub(crate) fn compile_supervisor(&self, platform: &Platform) -> Result<Vec<u8>> {
        self.compile_library(platform, SUPERVISOR)
    }

    /// Cargo will not build a dependency that no target uses, so it gets a package of its own.
    fn compile_library(
        &self,
        platform: &Platform,
        (library, program): (&str, &str),
    ) -> Result<Vec<u8>> {
        let mut packages = self.metadata.packages.iter();
        let package = packages.find(|package| package.name == library);
        let package = package.context("no package of this workspace depends on uicom-pd")?;
        let directory = self
            .output_directory()
            .join(program.trim_start_matches("uicom-"));
        let _lock = self.lock_programs()?;
        fs::create_dir_all(&directory)?;
        let link = directory.join(WORKSPACE_LINK);
        if fs::read_link(&link).ok().as_deref() != Some(self.root()) {
            let _ = fs::remove_file(&link);
            symlink(self.root(), &link)?;
        }
        write_if_changed(
            &directory.join("Cargo.toml"),
            &self.manifest(package, program),
        )?;
        let main = format!(
            "#![no_std]\n#![no_main]\nuse {} as _;\n",
            library.replace('-', "_")
        );
        write_if_changed(&directory.join("main.rs"), &main)?;
        fs::copy(self.root().join("Cargo.lock"), directory.join("Cargo.lock"))?;
        let mut command = self.cargo_for(platform, "build");
        command
            .arg("--manifest-path")
            .arg(directory.join("Cargo.toml"));
        let mut programs = programs(platform, &mut command, &[], library)?;
        programs.remove(program).context("Cargo built nothing")
    }

    fn manifest(&self, library: &Package, program: &str) -> String {
        let dependency = |package: &Package| match directory_of(package).strip_prefix(self.root()) {
            Ok(member) if package.source.is_none() => {
                at_path(&Path::new(WORKSPACE_LINK).join(member))
            }
            _ => dependency_on(package),
        };
        let mut manifest = format!(
            "[package]\nname = \"{program}\"\nedition = \"2024\"\n\n\
             [workspace]\nexclude = [\"{WORKSPACE_LINK}\"]\n\n\
             [[bin]]\nname = \"{program}\"\npath = \"main.rs\"\n\n\
             [dependencies]\n{} = {}\n\n[patch.crates-io]\n",
            library.name,
            dependency(library)
        );
        for package in self.patched_below(library).into_values() {
            manifest += &format!("{} = {}\n", package.name, dependency(package));
        }
        manifest
    }

    /// The dependencies of `top` that ask for the registry, but that a `[patch]` has replaced.
    fn patched_below<'a>(&'a self, top: &'a Package) -> BTreeMap<&'a str, &'a Package> {
        let (mut patched, mut to_visit) = (BTreeMap::new(), vec![top]);
        let is_published =
            |package: &Package| package.source.as_ref().is_some_and(|s| s.is_crates_io());
        while let Some(package) = to_visit.pop() {
            for dependency in package
                .dependencies
                .iter()
                .filter(|d| d.kind != DependencyKind::Development)
            {
                let mut candidates = self.metadata.packages.iter();
                if let Some(local) =
                    candidates.find(|p| p.name == dependency.name && !is_published(p))
                {
                    to_visit.push(local);
                    if dependency
                        .source
                        .as_ref()
                        .is_some_and(|source| source.is_crates_io())
                    {
                        patched.insert(local.name.as_str(), local);
                    }
                }
            }
        }
        patched
    }

    /// Binaries of different packages may share a name, and so a path. Until this is dropped, no
    /// other run replaces one between its build and our reading it.
    fn lock_programs(&self) -> Result<fs::File> {
        fs::create_dir_all(self.output_directory())?;
        lock(&self.output_directory().join("lock"), "the build directory")
    }
}

fn release_profile(settings: &[&str]) -> impl Iterator<Item = String> {
    let option = |setting| format!("--config=profile.release.{setting}");
    settings.iter().map(option)
}

fn programs(
    platform: &Platform,
    command: &mut Command,
    for_rustc: &[&str],
    what: &str,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let advice = match platform {
        Platform::Linux => |_: &_| None,
        _ => messages::advice_for_sel4,
    };
    let built = messages::executables(command, for_rustc, what, advice)?;
    built
        .into_iter()
        .filter_map(|artifact| Some((artifact.target.name, artifact.executable?)))
        .map(|(name, path)| Ok((name, fs::read(path)?)))
        .collect()
}

/// Leaves the file's time alone when it can, since Cargo rebuilds by it.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
