//! What the tool needs to know of a Cargo package.

use std::path::Path;

use cargo_metadata::Package;

/// The directory of its manifest.
pub(crate) fn directory_of(package: &Package) -> &Path {
    let manifest = package.manifest_path.as_std_path();
    manifest.parent().expect("a manifest is in a directory")
}

/// The binary that a system file's program image stands for.
pub(crate) fn binary_name(path: &str) -> &str {
    path.strip_suffix(".elf").unwrap_or(path)
}

/// The names of a package's binaries.
pub(crate) fn binaries(package: &Package) -> impl Iterator<Item = &str> {
    package
        .targets
        .iter()
        .filter(|target| target.is_bin())
        .map(|target| target.name.as_str())
}
