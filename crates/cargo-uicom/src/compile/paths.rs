//! Keeping the folders of the machine that builds a program out of what the program loads.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, Package};
use tempfile::NamedTempFile;

use crate::package::directory_of;
use crate::process;
use crate::setup::cache::entry_name;

/// A flag that renames those folders in panics' locations. The debugging information keeps the real
/// names, for backtraces and debuggers. Cargo already names the workspace's own files from its top.
///
/// The options are in a file. If Cargo saw them it would stop keeping builds with different flags
/// apart, and every change of platform would compile everything again.
pub(super) fn remapping(metadata: &Metadata, output: &Path) -> String {
    let options = options(metadata, output);
    let file = output.join(entry_name("paths", [options.as_str()]));
    let write = || {
        fs::create_dir_all(output)?;
        let mut new = NamedTempFile::new_in(output)?;
        new.write_all(options.as_bytes())?;
        anyhow::Ok(new.persist(&file)?)
    };
    if !file.is_file() {
        // The compiler will say that it is missing.
        let _ = write();
    }
    format!("@{}", file.display())
}

fn options(metadata: &Metadata, output: &Path) -> String {
    let mut names = BTreeMap::from([(output.to_owned(), "target")]);
    for store in metadata.packages.iter().filter_map(store_of) {
        names.insert(store.into(), "crates");
        // Projects can then share their builds, whether or not they have a dependency from git.
        let registry = store
            .ancestors()
            .nth(2)
            .filter(|it| it.ends_with("registry"));
        names.extend(registry.map(|it| (it.with_file_name("git/checkouts"), "crates")));
    }
    names.extend(library_source().map(|(folder, name)| (folder.clone(), name.as_str())));
    let option =
        |(from, to): (PathBuf, _)| format!("--remap-path-prefix={}={to}\n", from.display());
    String::from_iter(names.into_iter().map(option)) + "--remap-path-scope=macro\n"
}

/// The folder in which Cargo keeps a package that it has downloaded, among others.
fn store_of(package: &Package) -> Option<&Path> {
    let mut above = directory_of(package).ancestors().skip(1);
    let is_git = package.source.as_ref()?.repr.starts_with("git+");
    let checkouts = above.clone().find(|it| is_git && it.ends_with("checkouts"));
    checkouts.or_else(|| above.next())
}

/// Where the standard library's source is, if that is installed, and what it is called otherwise.
fn library_source() -> Option<&'static (PathBuf, String)> {
    static FOUND: OnceLock<Option<(PathBuf, String)>> = OnceLock::new();
    let ask = |option| process::output(process::rustc().arg(option)).ok();
    let find = || {
        let source = Path::new(ask("--print=sysroot")?.trim_end()).join("lib/rustlib/src/rust");
        let version = source.is_dir().then(|| ask("-vV"))??;
        let commit = (version.lines()).find_map(|line| line.strip_prefix("commit-hash: "))?;
        Some((source, format!("/rustc/{commit}")))
    };
    FOUND.get_or_init(find).as_ref()
}
