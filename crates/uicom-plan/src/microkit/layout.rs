//! The regions, maps and channels that the tool adds to a system for Microkit.

use alloc::string::String;
use alloc::vec::Vec;

use super::Plan;
#[cfg(doc)]
use super::Timer;
use crate::system::{PageSize, PdId};

/// What to add to a system file, besides the supervisor itself, to give it to Microkit's tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Each name starts with `uicom-`.
    pub regions: Vec<Region>,
    /// The supervisor's children, with their ids. They include every uicom program's children, for
    /// whom the supervisor acts. A prebuilt program keeps its own.
    pub children: Vec<(PdId, u8)>,
    /// The new channels.
    pub channels: Vec<[End; 2]>,
    /// The priority of the supervisor, and of the ticker if the timer is [`Timer::Ticker`]. Both run
    /// on core 0. The id of the timer's [interrupt](Timer::interrupt) is [`Plan::TIMER`].
    pub priority: u8,
    /// The supervisor's `ioport` elements: the id, the first port, and how many there are.
    pub io_ports: Vec<(u8, u16, u16)>,
    /// The supervisor's `setvar` elements: the symbol, and the `region_paddr`.
    pub phys_vars: Vec<(String, String)>,
    /// What the supervisor is told. It is also the contents of one of the regions.
    pub plan: Plan,
}

/// A `memory_region`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its name.
    pub name: String,
    /// A multiple of the page size.
    pub size: u64,
    /// The size of its pages.
    pub page_size: PageSize,
    /// What it starts as.
    pub contents: Contents,
    /// Where it starts, in every address space that maps it.
    pub vaddr: u64,
    /// Who maps it. None may execute it, and it is cached unless it is a device.
    pub maps: Vec<Map>,
}

/// What a [`Region`] starts as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Zeros.
    Zeros,
    /// The contents of a `prefill_path`. They reach into the region's last page.
    Bytes(Vec<u8>),
    /// `prefill_bootinfo="x86_tsc_freq"`.
    TscFrequency,
    /// The registers at this `phys_addr`.
    Device(u64),
}

/// A `map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    /// Whose it is.
    pub holder: Holder,
    /// Whether it is `rw`, and not `r`.
    pub write: bool,
}

/// A protection domain of the file that Microkit's tool reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The supervisor.
    Supervisor,
    /// The ticker.
    Ticker,
    /// One of the user's.
    Pd(PdId),
}

/// An `end` of a `channel`. Each may notify the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    /// Whose it is.
    pub holder: Holder,
    /// Its id there.
    pub id: u8,
    /// Whether it may make protected calls.
    pub pp: bool,
}
