//! The names of the files that the tool writes.

/// The name of the kernel's file, wherever an image is written.
pub(crate) const KERNEL_FILE: &str = "kernel.elf";
/// The name of the boot module's file.
pub(crate) const MODULE_FILE: &str = "system.elf";
/// The name of the one file that Microkit makes for a board of Arm or RISC-V.
pub(crate) const LOADER_FILE: &str = "loader.img";
/// The directory, beside those, that has the input and the report of Microkit's tool.
pub(crate) const MICROKIT_DIRECTORY: &str = "microkit";

/// `name`, with a dash for whatever might trouble a file system or a configuration file.
pub(crate) fn file_name(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.replace("::", "-").replace(|c| !plain(c), "-")
}
