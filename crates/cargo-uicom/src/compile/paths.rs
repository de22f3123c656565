//! Keeping the folders of the machine that builds a program out of what the program loads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, Package};

use crate::package::directory_of;
use crate::process;

/// The flags that rename those folders in panics' locations. The debugging information keeps the real
/// names, for backtraces and debuggers. Cargo already names the workspace's own files from its top.
pub(super) fn remapping(metadata: &Metadata, output: &Path) -> Vec<String> {
    let stores = metadata.packages.iter().filter_map(store_of);
    let mut names = BTreeMap::from_iter(stores.map(|store| (store, "crates")));
    names.insert(output, "target");
    names.extend(library_source().map(|(folder, name)| (&**folder, &**name)));
    let flags = names.into_iter();
    let flags = flags.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    flags.chain(["--remap-path-scope=macro".into()]).collect()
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
