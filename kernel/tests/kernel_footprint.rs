//! The extension stays out of seL4's own files, and out of a kernel that does not ask for it.

use std::fs;
use std::path::Path;

use cargo_uicom::{KernelConfig, build_kernel};
use object::{Object, ObjectSegment};

/// How the names of the extension's patches start.
const HOOKS: [&str; 2] = ["5", "6"];
/// Those of them that belong to no option.
const UNCONDITIONAL_HOOKS: [&str; 7] = ["56", "57", "58", "59", "60", "62", "63"];

/// The address and contents of each part of the kernel that is loaded.
fn segments(config: &KernelConfig) -> Vec<(u64, Vec<u8>)> {
    let elf = fs::read(build_kernel(config).unwrap().elf()).unwrap();
    let elf = object::File::parse(&*elf).unwrap();
    elf.segments()
        .map(|segment| (segment.address(), segment.data().unwrap().to_vec()))
        .collect()
}

#[test]
fn with_the_option_off_the_hooks_change_no_byte() {
    let mut config = KernelConfig::default();
    config.uintr = false;
    config.without_patches = UNCONDITIONAL_HOOKS.map(String::from).into();
    let switched_off = segments(&config);
    config.without_patches.extend(HOOKS.map(String::from));
    assert!(!switched_off.is_empty());
    assert!(switched_off == segments(&config), "the kernels differ");
}

#[test]
fn each_hook_is_a_few_lines() {
    const IN_ONE_PLACE: usize = 8;
    const IN_ALL: usize = 250;

    let mut total = 0;
    for patch in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("patches")).unwrap() {
        let patch = patch.unwrap();
        let name = patch.file_name().into_string().unwrap();
        if !HOOKS.iter().any(|start| name.starts_with(start)) {
            continue;
        }
        let text = fs::read_to_string(patch.path()).unwrap();
        for file in text.split("\n+++ b/").skip(1) {
            let (name, hunks) = file.split_once('\n').unwrap();
            for hunk in hunks.split("\n@@") {
                let added = hunk.lines().filter(|line| line.starts_with('+')).count();
                total += added;
                // The interface is declared in one piece, and holds no logic.
                assert!(
                    added <= IN_ONE_PLACE || name.ends_with(".xml"),
                    "a hook adds {added} lines to {name}: move its logic to kernel/uintr"
                );
            }
        }
    }
    assert!((1..=IN_ALL).contains(&total), "the hooks add {total} lines");
}
