//! The project in `tests/frozen`, which every release must build and boot as it is.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::transcript::Terminal;
use crate::user::Users;

crate::tests![frozen_project_is_unchanged, frozen_project_still_works];

/// Never change this to make a test pass: see the project's README.
const CHECKSUM: &str = "64a4e9aeb89aa1b819601d28088c7ad52ba39218ad6bb6e69f2a4dc37c59193d";

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../frozen");

/// The project's files by their relative paths, without what building it in place leaves.
fn files() -> Result<BTreeMap<PathBuf, String>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![PathBuf::from(FROZEN)]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.strip_prefix(FROZEN)?.to_owned();
            if ["target", "Cargo.lock"].map(Path::new).contains(&&*name) {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(name, fs::read_to_string(&path)?);
            }
        }
    }
    Ok(files)
}

fn frozen_project_is_unchanged(_: &Users) -> Result<()> {
    let mut hash = Sha256::new();
    for (name, text) in files()? {
        hash.update(format!("{}\0{text}\0", name.display()));
    }
    let found = String::from_iter(hash.finalize().iter().map(|byte| format!("{byte:02x}")));
    ensure!(
        found == CHECKSUM,
        "tests/frozen has been edited, and its checksum is now {found}: restore it"
    );
    Ok(())
}

fn frozen_project_still_works(users: &Users) -> Result<()> {
    let user = users.of_git()?;
    // A copy takes its libraries from where the user's other projects do, so they are compiled once.
    let demo = fs::read_to_string(user.home.join("demo/Cargo.toml"))?;
    let source = demo.lines().find_map(|line| line.strip_prefix("uicom = "));
    let source = source.context("a new project does not depend on uicom")?;
    let relocate = |line: &str| match line.split_once("{ path = \"../../crates/") {
        Some((name, _)) => format!("{name}{source}\n"),
        None => format!("{line}\n"),
    };
    let mut files = files()?;
    let manifest = files.get_mut(Path::new("Cargo.toml"));
    let manifest = manifest.context("the project has no manifest")?;
    *manifest = manifest.lines().map(relocate).collect();
    for (name, text) in &files {
        let path = user.home.join("frozen").join(name);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    let mut terminal = Terminal::new(user);
    terminal.follow("$ cd frozen")?;
    terminal.follow(&files[Path::new("commands.txt")])
}
