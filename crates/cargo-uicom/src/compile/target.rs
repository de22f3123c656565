//! The Rust target of each platform, and the flags that its programs need.

use std::path::Path;

use anyhow::{Result, ensure};
use uicom_system::Platform;
use uicom_system::board::Arch;

use crate::process;

/// Programs use neither Linux nor glibc, but this is the target that every toolchain has.
const X86_64: &str = "x86_64-unknown-linux-gnu";

fn arch(platform: &Platform) -> Arch {
    match platform {
        Platform::Microkit(board) => board.arch(),
        Platform::Uicom | Platform::Linux => Arch::X86_64,
    }
}

pub(super) fn triple(platform: &Platform) -> &'static str {
    match arch(platform) {
        // Naming a target keeps a sanitizer's flags from the macros and build scripts.
        _ if matches!(platform, Platform::Linux) => "host-tuple",
        Arch::Aarch64 => "aarch64-unknown-none",
        Arch::Riscv64 => "riscv64gc-unknown-none-elf",
        Arch::X86_64 => X86_64,
    }
}

pub(super) fn flags(platform: &Platform) -> Vec<&'static str> {
    // Microkit is seL4 too, and a program that asks only that must not need changing for it.
    let runtime: &[_] = match platform {
        Platform::Uicom => &["--cfg=uicom_sel4"],
        Platform::Microkit(_) => &["--cfg=uicom_sel4", "--cfg=uicom_microkit"],
        Platform::Linux => return Vec::new(),
    };
    // The linker's build id would be a hash of the debugging information too, with its paths.
    let link = match arch(platform) {
        Arch::X86_64 => {
            "-Clink-args=-nostartfiles -nostdlib -static -Wl,-z,norelro,--build-id=none"
        }
        Arch::Aarch64 | Arch::Riscv64 => "-Clink-args=-zmax-page-size=4096 -znorelro",
    };
    // A backtrace is made by following frame pointers.
    let code = [
        "-Crelocation-model=static",
        "-Cforce-frame-pointers=yes",
        "--check-cfg=cfg(uicom_sel4,uicom_microkit)",
        link,
    ];
    [runtime, &code].concat()
}

/// Fails, saying how to get it, unless Rust has the platform's target.
pub(crate) fn check(platform: &Platform) -> Result<()> {
    let target = triple(platform);
    let libraries =
        process::output(process::rustc().args(["--print=target-libdir", "--target", target]))?;
    ensure!(
        Path::new(libraries.trim_end()).is_dir(),
        "Rust lacks the target {target}; run `rustup target add {target}`"
    );
    Ok(())
}
