//! Drives the profiler of the patched Bochs. Other machines take its commands for unknown CPUID leaves.

/// Stands for the root task, or Microkit's supervisor, among the positions of protection domains.
pub const SUPERVISOR: u32 = u32::MAX;

/// Says that this address space runs the protection domain at `position` in the system file.
pub fn name_space(position: u32) {
    command(0x4f00_0000, position);
}

/// Ends the profile of a whole run. The supervisor calls it before it gives its verdict.
pub fn end() {
    command(0x4f00_0005, 0);
}

fn command(_leaf: u32, _argument: u32) {
    #[cfg(target_arch = "x86_64")]
    core::arch::x86_64::__cpuid_count(_leaf, _argument);
}
