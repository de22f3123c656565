//! Tells the profiler of the patched Bochs whose address space is whose.

/// Stands for the root task, or Microkit's supervisor, among the positions of protection domains.
pub const SUPERVISOR: u32 = u32::MAX;

/// Says that this address space runs the protection domain at `position` in the system file. Any other
/// machine takes that for a leaf of CPUID that it does not know.
pub fn name_space(position: u32) {
    #[cfg(target_arch = "x86_64")]
    core::arch::x86_64::__cpuid_count(0x4f00_0000, position);
    let _ = position;
}
