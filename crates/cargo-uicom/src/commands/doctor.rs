//! The `doctor` subcommand.

use anyhow::{Result, ensure};
use uicom_system::Platform;

use crate::setup::packages::{self, Need};
use crate::setup::{self, Cache};
use crate::{Emulator, KernelConfig, Project, compile, gdb, process};

/// Say what is missing and how to get it; install nothing
#[derive(clap::Args)]
pub(crate) struct Doctor {}

impl Doctor {
    pub(crate) fn run(self) -> Result<()> {
        println!("cargo-uicom {}", env!("CARGO_PKG_VERSION"));
        let cache = Cache::of_user()?;
        let mut healthy = report("Rust", rust());
        healthy &= report("cache", cache.check());
        for (entry, damage) in cache.damaged() {
            let text = format!("{damage}; the next command that needs it makes it again");
            line("damaged", &entry, &text);
        }
        let mut test_needs = Vec::new();
        if process::output(process::cargo().arg("locate-project")).is_ok() {
            let project = Project::containing(".").and_then(|project| {
                for package in project.metadata.workspace_packages() {
                    test_needs.extend(project.package_settings(package)?.host_needs());
                }
                Ok(format!(
                    "{} ({} suites)",
                    project.root().display(),
                    project.suites()?.len()
                ))
            });
            healthy &= report("project", project);
        }

        let mut all = Vec::new();
        let mut packages = |purpose, needs: &[Need]| {
            all.extend_from_slice(needs);
            let missing = Vec::from_iter(packages::missing(needs));
            match &missing[..] {
                [] => line("ok", purpose, "its system packages are installed"),
                _ => line("missing", purpose, &missing.join(", ")),
            }
            missing.is_empty()
        };
        healthy &= packages("build", &setup::needs(&cache, &Platform::Uicom, &[]));
        healthy &= packages(
            "Bochs",
            &setup::needs(&cache, &Platform::Uicom, &[Emulator::Bochs]),
        );
        healthy &= packages(
            "QEMU",
            &setup::needs(&cache, &Platform::Uicom, &[Emulator::Qemu]),
        );
        // A project gets by without these.
        if !test_needs.is_empty() {
            packages("test", &test_needs);
        }
        packages("iso", setup::grub::HYBRID_NEEDS);
        packages("--gdb", gdb::NEEDS);

        match cache.get(&setup::kernel::entry(&KernelConfig::default())) {
            Some(entry) => line("ok", "kernel", &entry.to_string_lossy()),
            None => line("later", "kernel", "the next build fetches and compiles it"),
        }
        match setup::bochs::ready(&cache) {
            Some(_) => {
                healthy &= report(
                    "Bochs",
                    setup::bochs::get(&cache).map(|path| path.display().to_string()),
                )
            }
            None => line(
                "later",
                "Bochs",
                "the next run fetches and compiles it, in a minute or two",
            ),
        }
        let missing = packages::missing(&all);
        if !missing.is_empty() {
            println!(
                "\nInstall what is missing with:\n\n    {}\n",
                packages::install_line(&missing)
            );
        }
        ensure!(healthy, "something above needs mending");
        Ok(())
    }
}

fn rust() -> Result<String> {
    let version = process::output(process::rustc().arg("--version"))?;
    let needed = env!("CARGO_PKG_RUST_VERSION");
    let numbers =
        |text: &str| Vec::from_iter(text.split('.').map_while(|part| part.parse::<u32>().ok()));
    let version = version.split(' ').nth(1).unwrap_or_default();
    ensure!(
        numbers(version) >= numbers(needed),
        "{version} is older than {needed}; run `rustup update`"
    );
    compile::target::check(&Platform::Uicom)?;
    Ok(version.into())
}

fn report(subject: &str, finding: Result<String>) -> bool {
    match &finding {
        Ok(text) => line("ok", subject, text),
        Err(error) => line("problem", subject, &format!("{error:#}")),
    }
    finding.is_ok()
}

fn line(state: &str, subject: &str, text: &str) {
    println!("{state:>8}  {subject}: {text}");
}
