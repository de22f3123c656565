//! Address spaces. A paging structure lives for as long as something is mapped through it.

use alloc::collections::BTreeMap;
use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::Range;

use sel4_abi::{CapRights, ObjectBlueprint, VmAttributes, cap, cap_type};
use uicom_plan::boot::Span;
use uicom_plan::system::PageSize;

use super::window::Window;
use super::{Frames, Object, Slot};
use crate::error::Exhausted;
use crate::init_thread;

/// How a mapping may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) write: bool,
    pub(crate) execute: bool,
    pub(crate) cached: bool,
}

impl Access {
    pub(crate) const READ: Self = Self {
        write: false,
        execute: false,
        cached: true,
    };
    pub(crate) const WRITE: Self = Self {
        write: true,
        ..Self::READ
    };
}

/// An address space, which lasts until its last mapping is dropped.
pub(crate) struct Space(Rc<Inner>);

struct Inner {
    /// `None` in the root's own space.
    top: Option<Object<cap_type::VSpace>>,
    tables: RefCell<BTreeMap<TableKey, Weak<Table>>>,
    /// The addresses that [`Space::place`] chooses from.
    window: RefCell<Window>,
}

/// A paging structure, by how many address bits it covers and the bits above those.
type TableKey = (u8, u64);

const PAGE_TABLE_BITS: u8 = 21;
const DIRECTORY_BITS: u8 = 30;
const PDPT_BITS: u8 = 39;

pub(super) struct Table {
    _object: Object<cap_type::Unspecified>,
    key: TableKey,
    _parent: Option<Rc<Table>>,
    space: Rc<Inner>,
}

impl Drop for Table {
    fn drop(&mut self) {
        self.space.tables.borrow_mut().remove(&self.key);
    }
}

impl Space {
    pub(crate) fn new(window: Range<u64>) -> Result<Self, Exhausted> {
        let top = Object::new(ObjectBlueprint::VSPACE)?;
        init_thread::ASID_POOL
            .asid_pool_assign(top.cap())
            .expect("the pool has room for every protection domain");
        Ok(Self::with_top(Some(top), window))
    }

    pub(super) fn own(window: Range<u64>) -> Self {
        Self::with_top(None, window)
    }

    fn with_top(top: Option<Object<cap_type::VSpace>>, window: Range<u64>) -> Self {
        Self(Rc::new(Inner {
            top,
            tables: RefCell::default(),
            window: Window::new(window).into(),
        }))
    }

    pub(crate) fn cap(&self) -> cap::VSpace {
        self.0.top.as_ref().map_or(init_thread::VSPACE, Object::cap)
    }

    /// Maps `frames` at a free address of the window, with unmapped pages on each side.
    pub(crate) fn place(&self, frames: Rc<Frames>, access: Access) -> Result<Mapping, Exhausted> {
        let (window, len) = (&self.0.window, frames.len());
        let start = window.borrow_mut().take(len, frames.alignment());
        let start = start.ok_or(Exhausted::Addresses)?;
        let mut mapping = (self.map(frames, start, access))
            .inspect_err(|_| window.borrow_mut().give(start, len))?;
        mapping.is_placed = true;
        Ok(mapping)
    }

    /// Maps `frames` at an aligned address outside the window, where nothing else is.
    pub(crate) fn map(
        &self,
        frames: Rc<Frames>,
        start: u64,
        access: Access,
    ) -> Result<Mapping, Exhausted> {
        // A capability makes one mapping. The originals are spent only on frames that no one shares.
        let shared = Rc::strong_count(&frames) > 1;
        let rights = CapRights::new(false, true, access.write);
        let attributes = match access.cached {
            true => VmAttributes::WriteBack,
            false => VmAttributes::Uncacheable,
        };
        let map = match access.execute {
            true => cap::Page::frame_map_executable,
            false => cap::Page::frame_map,
        };
        let mut mapping = Mapping {
            copies: Vec::new(),
            frames,
            tables: Vec::new(),
            start,
            is_placed: false,
            space: self.0.clone(),
        };
        let mut offset = 0;
        while offset < mapping.frames.len() {
            let (mut frame, size) = mapping.frames.frame_at(offset);
            let vaddr = start + offset;
            if offset == 0 || vaddr.is_multiple_of(1 << PAGE_TABLE_BITS) {
                mapping.tables.push(self.table_for(vaddr, size)?);
            }
            if shared {
                frame = mapping
                    .copies
                    .push_mut(Slot::minted(frame, rights, 0)?)
                    .cap();
            }
            map(frame, self.cap(), vaddr as usize, rights, attributes)
                .expect("the address is free");
            offset += size.bytes();
        }
        Ok(mapping)
    }

    /// The paging structure that holds a frame of this size at `vaddr`.
    pub(super) fn table_for(&self, vaddr: u64, size: PageSize) -> Result<Rc<Table>, Exhausted> {
        match size {
            PageSize::Small => self.table(PAGE_TABLE_BITS, vaddr),
            PageSize::Large => self.table(DIRECTORY_BITS, vaddr),
        }
    }

    fn table(&self, bits: u8, vaddr: u64) -> Result<Rc<Table>, Exhausted> {
        let key = (bits, vaddr >> bits);
        if let Some(table) = self.0.tables.borrow().get(&key).and_then(Weak::upgrade) {
            return Ok(table);
        }
        let (blueprint, parent) = match bits {
            PDPT_BITS => (ObjectBlueprint::PDPT, None),
            DIRECTORY_BITS => (ObjectBlueprint::PAGE_DIRECTORY, Some(PDPT_BITS)),
            _ => (ObjectBlueprint::PAGE_TABLE, Some(DIRECTORY_BITS)),
        };
        let parent = parent.map(|bits| self.table(bits, vaddr)).transpose()?;
        let object = Object::new(blueprint)?;
        let (cap, top, base) = (object.cap(), self.cap(), (key.1 << bits) as usize);
        match bits {
            PDPT_BITS => cap::Pdpt::pdpt_map(cap.cast(), top, base),
            DIRECTORY_BITS => cap::PageDirectory::page_directory_map(cap.cast(), top, base),
            _ => cap::PageTable::page_table_map(cap.cast(), top, base),
        }
        .expect("no such table is mapped yet");
        let table = Rc::new(Table {
            _object: object,
            key,
            _parent: parent,
            space: self.0.clone(),
        });
        let weak = Rc::downgrade(&table);
        self.0.tables.borrow_mut().insert(key, weak);
        Ok(table)
    }
}

/// Frames in an address space. Dropping it unmaps them.
pub(crate) struct Mapping {
    copies: Vec<Slot>,
    frames: Rc<Frames>,
    tables: Vec<Rc<Table>>,
    start: u64,
    /// Whether its addresses came from the window.
    is_placed: bool,
    space: Rc<Inner>,
}

impl Mapping {
    pub(crate) fn span(&self) -> Span {
        Span {
            start: self.start,
            len: self.frames.len(),
        }
    }

    pub(crate) fn frames(&self) -> &Frames {
        &self.frames
    }

    /// Makes the pages at these offsets read-only and uncached. The frames must be small, and shared.
    pub(crate) fn protect_registers(&self, offsets: Range<u64>) {
        let (top, page) = (Space(self.space.clone()).cap(), PageSize::Small.bytes());
        for offset in offsets.step_by(page as usize) {
            let frame: cap::Page = self.copies[(offset / page) as usize].cap();
            let (vaddr, rights) = ((self.start + offset) as usize, CapRights::READ);
            (frame.frame_unmap())
                .and_then(|()| frame.frame_map(top, vaddr, rights, VmAttributes::Uncacheable))
                .expect("the frame was mapped there");
        }
    }

    /// The aligned word at `vaddr`, if this mapping holds it.
    pub(crate) fn read_word(&self, vaddr: u64) -> Option<u64> {
        let offset = vaddr.checked_sub(self.start)?;
        (offset < self.frames.len() && offset.is_multiple_of(8))
            .then(|| self.frames.read_word(offset))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        for copy in &self.copies {
            cap::Page::frame_unmap(copy.cap()).expect("the slot holds a frame");
        }
        if self.is_placed {
            (self.space.window.borrow_mut()).give(self.start, self.frames.len());
        }
    }
}
