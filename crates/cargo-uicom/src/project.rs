//! A Cargo workspace, and the systems and suites in it.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Metadata, MetadataCommand, Package};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::origin::Origin;
use crate::package::directory_of;
use crate::process::cargo;
use crate::suite::{PackageSettings, Suite, WorkspaceSettings};

/// The libraries that must have the tool's version, since they share private formats with it.
const VERSIONED_TOGETHER: [&str; 3] = ["uicom-plan", "uicom-pd", "uicom"];

/// A Cargo workspace that uses uicom.
#[derive(Debug)]
pub struct Project {
    pub(crate) metadata: Metadata,
    pub(crate) settings: WorkspaceSettings,
}

impl Project {
    /// The workspace that `directory` is in. Fails if its libraries have another version than this.
    pub fn containing(directory: impl AsRef<Path>) -> Result<Self> {
        let directory = directory.as_ref();
        let mut command = cargo();
        command
            .args(["metadata", "--format-version=1"])
            .current_dir(directory);
        let output = command
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run cargo")?;
        ensure!(
            output.status.success(),
            "Cargo cannot read a workspace at {}",
            path::absolute(directory)?.display()
        );
        let metadata = MetadataCommand::parse(String::from_utf8_lossy(&output.stdout))?;
        let manifest = metadata.workspace_root.join("Cargo.toml");
        let settings = settings(&metadata.workspace_metadata)
            .with_context(|| format!("{manifest}: [workspace.metadata.uicom] is not valid"))?;
        let project = Self { metadata, settings };
        project.check_versions()?;
        Ok(project)
    }

    /// The directory of the workspace's manifest.
    pub fn root(&self) -> &Path {
        self.metadata.workspace_root.as_ref()
    }

    /// Where the tool writes, inside Cargo's target directory.
    #[doc(hidden)]
    pub fn output_directory(&self) -> PathBuf {
        self.metadata.target_directory.join("uicom").into()
    }

    /// Every suite of every package.
    pub fn suites(&self) -> Result<Vec<Suite>> {
        let mut suites = Vec::new();
        for package in self.metadata.workspace_packages() {
            suites.extend(self.package_settings(package)?.suite);
        }
        suites.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some([twice, _]) = suites.array_windows().find(|[a, b]| a.name == b.name) {
            bail!("two suites are called {:?}", twice.name);
        }
        Ok(suites)
    }

    /// The guest that `name` stands for: a system file, a package that has one, or a suite.
    pub fn guest(&self, name: &str) -> Result<Suite> {
        if name.ends_with(".system") || Path::new(name).is_file() {
            return self.system(Path::new(name));
        }
        let mut packages = self.metadata.workspace_packages();
        // A package's name is unique, and its folder's need not be.
        packages.sort_by_key(|package| package.name != name);
        let mut known = Vec::new();
        for &package in &packages {
            let directory = directory_of(package);
            let short = directory.file_name().unwrap_or_default().to_string_lossy();
            if systems_in(directory).is_empty() {
                continue;
            } else if package.name == name || short == name {
                return self.system(&only_system_in(directory)?);
            }
            known.push(short.into_owned());
        }
        let beside = self.root().join(format!("{name}.system"));
        if beside.is_file() {
            return self.system(&beside);
        }
        let suite = self.suites()?.into_iter().find(|suite| suite.name == name);
        suite.with_context(|| match &known[..] {
            [] => format!("there is no system or suite called {name:?}"),
            _ => format!(
                "there is no system or suite called {name:?}; these have systems: {}",
                known.join(", ")
            ),
        })
    }

    /// The system file that is meant when none is named.
    pub(crate) fn default_system(&self) -> Result<PathBuf> {
        match &self.settings.default_system {
            Some(system) => Ok(self.root().join(system)),
            None => only_system_in(self.root()),
        }
    }

    /// The guest that a system file describes.
    pub(crate) fn system(&self, file: &Path) -> Result<Suite> {
        let whole = file
            .canonicalize()
            .with_context(|| format!("cannot read {}", file.display()))?;
        let packages = self.metadata.workspace_packages().into_iter();
        let around = packages.filter(|package| whole.starts_with(directory_of(package)));
        let innermost = around.max_by_key(|package| package.manifest_path.as_str().len());
        let settings = innermost.map(|package| self.package_settings(package));
        Ok(Suite {
            network: settings.transpose()?.and_then(|settings| settings.network),
            name: file
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            system: Some(file.into()),
            package: innermost.map(|package| package.name.to_string()),
            ..Suite::default()
        })
    }

    pub(crate) fn package_settings(&self, package: &Package) -> Result<PackageSettings> {
        let read = || {
            let mut settings: PackageSettings = settings(&package.metadata)?;
            if let Some(group) = &settings.group {
                self.check_group(group)?;
            }
            for suite in &mut settings.suite {
                let name = &suite.name;
                ensure!(!name.is_empty(), "a suite needs a `name`");
                ensure!(
                    suite.system.is_some() != suite.root_task.is_some(),
                    "suite {name:?} needs either a `system` or a `root-task`"
                );
                ensure!(
                    !suite.machines.is_empty(),
                    "suite {name:?} has no `machines`"
                );
                self.check_group(name)?;
                suite.system = suite
                    .system
                    .take()
                    .map(|file| directory_of(package).join(file));
                suite.package = Some(package.name.to_string());
                suite.network = suite.network.take().or_else(|| settings.network.clone());
                for &emulator in &suite.machines {
                    let checked = suite.machine(emulator).check();
                    checked.with_context(|| format!("suite {:?}", suite.name))?;
                }
            }
            Ok(settings)
        };
        read().with_context(|| {
            format!(
                "{}: [package.metadata.uicom] is not valid",
                package.manifest_path
            )
        })
    }

    fn check_group(&self, name: &str) -> Result<()> {
        let groups = &self.settings.groups;
        ensure!(
            groups.is_empty()
                || groups
                    .iter()
                    .any(|group| name.split("::").next() == Some(group)),
            "{name:?} does not start with one of the groups {}",
            groups.join(", ")
        );
        Ok(())
    }

    fn check_versions(&self) -> Result<()> {
        let ours = env!("CARGO_PKG_VERSION");
        let libraries = self.metadata.packages.iter();
        for package in
            libraries.filter(|package| VERSIONED_TOGETHER.contains(&package.name.as_str()))
        {
            let (name, theirs) = (&package.name, &package.version);
            ensure!(
                theirs.to_string() == ours,
                "this is cargo-uicom {ours}, but the project uses {name} {theirs}\n\
                 Install the tool that matches, with\n\n    {}\n\n\
                 or make the project depend on version {ours} of the uicom crates.",
                Origin::of(package).install_command(&theirs.to_string())
            );
        }
        Ok(())
    }
}

fn settings<T: DeserializeOwned + Default>(metadata: &Value) -> Result<T> {
    Ok(metadata
        .get("uicom")
        .map(T::deserialize)
        .transpose()?
        .unwrap_or_default())
}

fn systems_in(directory: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut systems: Vec<_> = files.map(|file| file.path()).collect();
    systems.retain(|path| path.extension().is_some_and(|ending| ending == "system"));
    systems.sort();
    systems
}

/// The system file in `directory`, or among several the one that is named after it.
fn only_system_in(directory: &Path) -> Result<PathBuf> {
    let mut systems = systems_in(directory);
    if let Some(namesake) = systems
        .iter()
        .find(|file| file.file_stem() == directory.file_name())
    {
        return Ok(namesake.clone());
    }
    match systems.len() {
        0 => bail!("{} has no system file; name one", directory.display()),
        1 => Ok(systems.remove(0)),
        _ => {
            let list: String = systems
                .iter()
                .map(|file| format!("\n    {}", file.display()))
                .collect();
            bail!("there are several system files; name one of them:{list}")
        }
    }
}
