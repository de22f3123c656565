//! What keeps `uicom` fit for other runtimes and other CPUs.

mod adapter;
mod event_loop;
#[allow(unreachable_pub, reason = "`export` writes it for any crate")]
mod system;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use uicom_system::board::Board;
use uicom_system::export::{self, Addresses};
use uicom_system::{Description, Platform};

#[test]
fn the_constants_that_are_tested_are_what_export_writes() {
    let platform = Platform::Microkit(Board::any());
    let description = Description::load(Path::new("foreign.system"), &platform).unwrap();
    let exported = export::microkit(&description, Addresses::Constants).unwrap();
    assert_eq!(exported.constants, include_str!("system.rs"));
    assert!(!exported.text.contains("setvar"));
}

#[test]
fn uicom_brings_no_runtime_with_it() {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--package=uicom", "--edges=normal,no-proc-macro"])
        .args(["--depth=1", "--prefix=none", "--offline"])
        .output()
        .unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    assert_eq!(
        Vec::from_iter(names),
        ["uicom", "heapless", "log", "thiserror"]
    );
    assert_absent(&[
        "panic_handler",
        "global_allocator",
        "no_mangle",
        "thread_local",
        "set_logger",
        "extern crate alloc",
    ]);
}

/// No other target's standard library can be counted on, so this reads the source instead.
#[test]
fn uicom_has_no_code_for_one_kind_of_cpu() {
    assert_absent(&[
        "asm!",
        "arch::",
        "target_arch",
        "target_feature",
        "compiler_fence",
    ]);
}

fn assert_absent(words: &[&str]) {
    let files = sources(Path::new("../../crates/uicom/src"));
    assert!(files.len() > 20);
    // That file has directives for the linker, which assemble to no instruction.
    for file in files
        .iter()
        .filter(|file| !file.ends_with("record/section.rs"))
    {
        let text = fs::read_to_string(file).unwrap();
        for word in words {
            assert!(!text.contains(word), "{} has {word}", file.display());
        }
    }
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| sources(&entry.unwrap().path()))).collect(),
        Err(_) => vec![path.into()],
    }
}
