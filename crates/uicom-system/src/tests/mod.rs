//! `UPDATE_EXPECT=1 cargo test -p uicom-system` rewrites the expected messages.

mod converting;
mod devices;
mod limits;
mod linking;
mod linux;
mod microkit;
mod pools;
mod reading;
mod robustness;

use std::fs;
use std::path::{Path, PathBuf};

use super::source::Source;
use super::{Description, Diagnostics, export, read};
use crate::platform::Platform;

/// Tests run in the package's folder, so messages have the same paths everywhere.
fn fixtures(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new("fixtures").join(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "system")
    });
    files.sort();
    assert!(!files.is_empty());
    files
}

fn load(path: &Path) -> Result<Description, Diagnostics> {
    Description::load(path, &Platform::Uicom)
}

fn valid(name: &str) -> Description {
    load(Path::new(&format!("fixtures/valid/{name}.system")))
        .unwrap_or_else(|error| panic!("{error}"))
}

fn parse(text: impl AsRef<[u8]>) -> Result<Description, Diagnostics> {
    read::read(
        Source::from_bytes(Path::new("test.system"), text.as_ref())?,
        &Platform::Uicom,
    )
}

/// The text of an export, and its warnings.
fn to_microkit(description: &Description) -> Result<(String, Diagnostics), Diagnostics> {
    let exported = export::microkit(description, export::Addresses::Symbols)?;
    Ok((exported.text, exported.warnings))
}

fn error_of(text: impl AsRef<[u8]>) -> String {
    parse(text).err().expect("the file is refused").to_string()
}

fn pd(name: &str, contents: &str) -> String {
    format!(
        r#"<protection_domain name="{name}"><program_image path="a.elf" />{contents}</protection_domain>"#
    )
}

fn system(contents: impl IntoIterator<Item = String>) -> String {
    format!(
        "<system>\n{}\n</system>",
        Vec::from_iter(contents).join("\n")
    )
}

#[track_caller]
fn assert_says(message: &str, expected: &str) {
    assert!(
        message.contains(expected),
        "expected {expected:?} in:\n{message}"
    );
}
