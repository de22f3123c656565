//! The parts of GRUB that boot images are made with.

use super::packages::Need;

pub(crate) const BIOS_MODULES: &str = "/usr/lib/grub/i386-pc";
pub(crate) const UEFI_MODULES: &str = "/usr/lib/grub/x86_64-efi";

/// What a CD that only a BIOS boots needs.
pub(crate) const BIOS_NEEDS: &[Need] = &[
    Need::new("grub-mkimage", "grub-common"),
    Need::new(BIOS_MODULES, "grub-pc-bin"),
    Need::new("xorriso", "xorriso"),
];

/// What an image for BIOS and UEFI needs.
pub(crate) const HYBRID_NEEDS: &[Need] = &[
    Need::new("grub-mkimage", "grub-common"),
    Need::new(BIOS_MODULES, "grub-pc-bin"),
    Need::new("/usr/lib/grub/x86_64-efi/moddep.lst", "grub-efi-amd64-bin"),
    Need::new("mformat", "mtools"),
    Need::new("xorriso", "xorriso"),
];
