//! Kernels, with the source and the Python modules that their build needs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::MetadataCommand;
use uicom_kernel::{Config, PYTHON_REQUIREMENTS, Paths, SOURCE_PACKAGE, SOURCE_VERSION};

use super::cache::{Cache, entry_name};
use super::packages::{Need, VENV};
use crate::process::{self, cargo, command};

/// The sha256 of [`SOURCE_PACKAGE`] as published.
const SOURCE_SHA256: &str = "b42578af4c4eb8468e57beaabecc86541ac3a94eca1e92a611457b71f6034822";

/// A kernel in the cache.
#[derive(Clone, Debug)]
pub struct Kernel(PathBuf);

impl Kernel {
    /// The 64-bit ELF file, with symbols.
    pub fn elf(&self) -> PathBuf {
        self.0.join("kernel.elf")
    }

    /// The whole source after the preprocessor, which shows the kernel's ABI.
    pub fn preprocessed(&self) -> PathBuf {
        self.0.join("kernel_all.c_pp")
    }

    /// The same code in a 32-bit ELF file, which every multiboot loader accepts.
    pub(crate) fn bootable(&self) -> PathBuf {
        self.0.join("kernel32.elf")
    }
}

/// What [`get`] needs from the system.
pub(crate) fn needs(cache: &Cache) -> Vec<Need> {
    let programs = uicom_kernel::PROGRAMS.iter();
    let mut needs: Vec<_> = programs
        .map(|&(what, package)| Need::new(what, package))
        .collect();
    needs.push(Need::new("objcopy", "binutils"));
    needs.push(Need::new("python3", "python3"));
    if cache.get(&python_entry()).is_none() {
        needs.push(Need::new(VENV, "python3-venv"));
    }
    needs
}

pub(crate) fn entry(config: &Config) -> String {
    format!("kernel-{config}-{}", config.digest())
}

/// The kernel that `config` describes, built if it is not in the cache.
pub(crate) fn get(cache: &Cache, config: &Config) -> Result<Kernel> {
    let name = entry(config);
    if let Some(entry) = cache.get(&name) {
        return Ok(Kernel(entry));
    }
    let (package, python) = (source(cache)?, python(cache)?);
    let entry = cache.get_or_make(&name, &format!("seL4 ({config})"), |shop| {
        let paths = Paths {
            package: &package,
            python_bin: &python.join("bin"),
            work: &shop.scratch,
            log: shop.log.path(),
        };
        let built = uicom_kernel::build(config, paths)?;
        let kernel = Kernel(shop.product.clone());
        fs::rename(built.elf, kernel.elf())?;
        fs::rename(built.preprocessed, kernel.preprocessed())?;
        let mut objcopy = command("objcopy");
        objcopy.args(["--strip-all", "--output-target=elf32-i386"]);
        shop.log
            .run(objcopy.arg(kernel.elf()).arg(kernel.bootable()))
    })?;
    Ok(Kernel(entry))
}

fn python_entry() -> String {
    entry_name("python", PYTHON_REQUIREMENTS.iter().copied())
}

/// A virtual environment. It survives its move into the cache, since only its `python` is used.
fn python(cache: &Cache) -> Result<PathBuf> {
    // An upgrade of the system's Python leaves an environment without its interpreter or modules.
    if let Some(old) = cache.get(&python_entry())
        && process::output(command(old.join("bin/python")).args(["-c", "import tempita"])).is_err()
    {
        fs::remove_dir_all(old)?;
    }
    cache.get_or_make(&python_entry(), "Python modules for seL4's build", |shop| {
        shop.log
            .run(command("python3").args(["-m", "venv"]).arg(&shop.product))?;
        let mut pip = command(shop.product.join("bin/python"));
        shop.log
            .run(pip.args(["-m", "pip", "install"]).args(PYTHON_REQUIREMENTS))
    })
}

/// A copy of the package that holds the seL4 source, which Cargo fetches for a throwaway package.
fn source(cache: &Cache) -> Result<PathBuf> {
    let name = format!("{SOURCE_PACKAGE}-{SOURCE_VERSION}");
    cache.get_or_make(&name, "the seL4 source", |shop| {
        let manifest = shop.scratch.join("Cargo.toml");
        let text = format!(
            "[package]\nname = \"fetch\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n\
             [target.'cfg(any())'.dependencies]\n{SOURCE_PACKAGE} = \"={SOURCE_VERSION}\"\n"
        );
        fs::write(&manifest, text)?;
        let mut metadata = cargo();
        metadata.args(["metadata", "--format-version=1", "--manifest-path"]);
        let metadata = MetadataCommand::parse(process::output(metadata.arg(manifest))?)?;
        let lock = fs::read_to_string(shop.scratch.join("Cargo.lock"))?;
        ensure!(lock.contains(SOURCE_SHA256), "the registry's {name} does not have the sha256 {SOURCE_SHA256}");
        let package = metadata.packages.iter().find(|p| p.name == SOURCE_PACKAGE);
        let manifest: &Path = package.context("Cargo did not fetch it")?.manifest_path.as_ref();
        let mut copy = command("cp");
        shop.log.run(copy.arg("-R").arg(manifest.with_file_name("seL4")).arg(&shop.product))
    })
}
