//! The Debian packages that the tool uses.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::cache::Cache;
use crate::process::{self, command};
use crate::progress;

/// Names the need for Python's `venv`, which is neither a program nor a file at a known place.
pub(crate) const VENV: &str = "python3 -m venv";

/// Something that a Debian package provides.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    /// A program on the `PATH`, or the absolute path of a file.
    pub(crate) what: &'static str,
    pub(crate) package: &'static str,
}

impl Need {
    pub(crate) const fn new(what: &'static str, package: &'static str) -> Self {
        Self { what, package }
    }

    pub(crate) fn is_met(self) -> bool {
        match self.what {
            // Debian splits the module that makes environments from the interpreter.
            VENV => {
                let mut python = command("python3");
                process::output(python.args(["-c", "import ensurepip"])).is_ok()
            }
            file if file.starts_with('/') => Path::new(file).exists(),
            program => process::find(program).is_some(),
        }
    }
}

/// The packages that would meet the unmet `needs`.
pub(crate) fn missing(needs: &[Need]) -> BTreeSet<&'static str> {
    let unmet = needs.iter().filter(|need| !need.is_met());
    unmet.map(|need| need.package).collect()
}

/// The shell command that installs `packages`.
pub(crate) fn install_line(packages: &BTreeSet<&str>) -> String {
    format!(
        "sudo apt-get update && sudo apt-get install --no-install-recommends {}",
        spaced(packages)
    )
}

/// Installs what is missing if this user may, and otherwise fails with the line to run.
pub(crate) fn ensure(cache: &Cache, needs: &[Need]) -> Result<()> {
    // Before looking, since a package that another run is installing may be only half there.
    let lock = cache.lock("packages", "system packages");
    let packages = missing(needs);
    if packages.is_empty() {
        return Ok(());
    }
    // Only now, so that a cache that is warm may be read-only.
    let _lock = lock?;
    // An option would reach apt, which runs as root.
    if let Some(odd) = packages.iter().find(|name| !is_package_name(name)) {
        bail!("{odd:?} is not the name of a Debian package");
    }
    let Some(prefix) = as_root().filter(|_| process::find("apt-get").is_some()) else {
        bail!(
            "system packages are missing. Install them with:\n\n    {}",
            install_line(&packages)
        );
    };
    let log = cache.log("packages")?;
    let apt = |arguments: &[&str]| {
        // Not tied to this process: a package that is half installed is worse than a stray one.
        let mut apt = std::process::Command::new(prefix[0]);
        apt.args(&prefix[1..])
            .args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
        log.run(apt.args(["-o", "DPkg::Lock::Timeout=300"]).args(arguments))
    };
    let install = ["install", "--yes", "--no-install-recommends"];
    progress::step("Installing", &spaced(&packages), || {
        // A repository that has nothing to do with us may be down. The next command will tell.
        let _ = apt(&["update"]);
        apt(&install
            .into_iter()
            .chain(packages.iter().copied())
            .collect::<Vec<_>>())
    })
    .context("cannot install system packages")
    .map_err(|error| log.explain(error))?;
    for need in needs {
        let Need { what, package } = need;
        ensure!(
            need.is_met(),
            "{package} is installed, but {what} is not to be found"
        );
    }
    Ok(())
}

fn is_package_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.starts_with(is_plain)
        && !name.ends_with('-')
        && name.chars().all(|c| is_plain(c) || "+-.".contains(c))
}

/// The words that run a command as root with an environment, if that needs no password.
fn as_root() -> Option<&'static [&'static str]> {
    // SAFETY: this call has no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        return Some(&["env"]);
    }
    let allowed = process::output(command("sudo").args(["-n", "true"])).is_ok();
    allowed.then_some(&["sudo", "-n", "env"])
}

fn spaced(packages: &BTreeSet<&str>) -> String {
    Vec::from_iter(packages.iter().copied()).join(" ")
}
