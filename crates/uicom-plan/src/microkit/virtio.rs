//! The virtio-MMIO windows of QEMU's boards.
//!
//! Several windows may share a page, and whoever maps it can drive them all. So only the first of
//! each page is used, and windows go by the numbers of their pages.

use serde::{Deserialize, Serialize};

use crate::boot::PAGE_SIZE;

/// A row of windows, with an interrupt for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VirtioBus {
    /// The physical address of the first.
    first: u64,
    first_irq: u32,
    per_page: u8,
    /// How many pages they fill.
    pub pages: u8,
}

impl VirtioBus {
    /// That of `qemu_virt_aarch64`.
    pub const ARM: Self = Self {
        first: 0xa00_0000,
        first_irq: 48,
        per_page: 8,
        pages: 4,
    };
    /// That of `qemu_virt_riscv64`.
    pub const RISCV: Self = Self {
        first: 0x1000_1000,
        first_irq: 1,
        per_page: 1,
        pages: 8,
    };

    /// The window of the first disk.
    pub const DISK: u8 = 0;
    /// The window of the first network card.
    pub const CARD: u8 = 1;
    /// The first of those that the other devices take, in the order of the system file.
    pub const OTHERS: u8 = 2;
    /// The bytes of a window's registers.
    pub const WINDOW_SIZE: u64 = 0x200;

    /// The physical address of a window.
    pub fn address(self, window: u8) -> u64 {
        self.first + u64::from(window) * PAGE_SIZE
    }

    /// The N of its bus, which QEMU calls `virtio-mmio-bus.N`.
    pub fn bus_number(self, window: u8) -> u32 {
        u32::from(window) * u32::from(self.per_page)
    }

    /// Its interrupt.
    pub fn irq(self, window: u8) -> u32 {
        self.first_irq + self.bus_number(window)
    }
}
