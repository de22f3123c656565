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
    let runtime = [
        "panic_handler",
        "global_allocator",
        "no_mangle",
        "thread_local",
        "set_logger",
    ];
    assert_eq!(files_with(&runtime), [""; 0]);
    // That module is behind the feature `alloc`.
    assert_eq!(files_with(&["extern crate alloc"]), ["message/heap.rs"]);
}

/// No other target's standard library can be counted on, so this reads the source instead.
#[test]
fn code_for_one_kind_of_cpu_stays_where_others_have_a_way_round_it() {
    // Copying has a portable version, and the directives for the linker are no instructions.
    assert_eq!(
        files_with(&["asm!", "arch::", "target_arch", "target_feature"]),
        ["copy/mod.rs", "copy/x86_64.rs", "record/section.rs"]
    );
    assert_eq!(files_with(&["compiler_fence"]), [""; 0]);
}

/// The source files of `uicom` that have any of `words`.
fn files_with(words: &[&str]) -> Vec<String> {
    let top = Path::new("../../crates/uicom/src");
    let mut files = sources(top);
    files.retain(|file| {
        let text = fs::read_to_string(file).unwrap();
        words.iter().any(|word| text.contains(word))
    });
    files.sort();
    let name = |file: &PathBuf| file.strip_prefix(top).unwrap().display().to_string();
    files.iter().map(name).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| sources(&entry.unwrap().path()))).collect(),
        Err(_) => vec![path.into()],
    }
}
