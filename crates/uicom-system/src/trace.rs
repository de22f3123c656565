//! Giving protection domains the rings that `cargo uicom run --trace` reads.
//!
//! A ring is an ordinary memory region, so every platform maps it, and keeps it across a restart.
//! The regions go into the text of the file, which is what Microkit's file is made from.

use std::collections::BTreeMap;

use object::Object;
use uicom::internal::trace::ring::BYTES;
use uicom_plan::system::{FileKind, PdId, System};

use crate::description::Description;
use crate::diagnostic::Diagnostics;
use crate::element::Element;
use crate::link::VAR_PREFIX;
use crate::loadable::Elf;
use crate::platform::Platform;
use crate::read::read;

/// The variable in which a program that records finds its ring.
const VARIABLE: &str = "uicom_trace_ring";
/// The lowest address for a ring. Every platform has it, and programs lie far from it.
const LOWEST: u64 = 0x20_0000_0000;

impl Description {
    /// The name of the region that is the trace ring of `pd`, and of the file that it starts with.
    pub fn trace_ring(pd: PdId) -> String {
        format!("uicom-trace-{}", pd.0)
    }

    /// Maps a ring into each protection domain whose program records. `files` are the contents of
    /// the system's files, before and after. Each ring starts with what `prefill` gives.
    pub fn add_trace_rings(
        &mut self,
        platform: &Platform,
        files: &mut Vec<Vec<u8>>,
        mut prefill: impl FnMut() -> Vec<u8>,
    ) -> Result<(), Diagnostics> {
        let symbol = format!("{VAR_PREFIX}{VARIABLE}");
        let records = |pd: PdId| {
            let program = Elf::parse(&*files[self.system[pd].image.index()]);
            program.is_ok_and(|elf| elf.symbol_by_name(&symbol).is_some())
        };
        // By where they go. None has a line break, so errors keep their line numbers.
        let mut additions = BTreeMap::<usize, String>::new();
        self.with_root(|root| {
            let mut add = |parent: Element<'_>, text: String| {
                let before_end = &self.source.text[..parent.extent().end];
                let closing_tag = before_end.rfind("</").expect("it has children");
                additions.entry(closing_tag).or_default().push_str(&text);
            };
            for (pd, element) in (0..).map(PdId).zip(root.pds()) {
                if records(pd) {
                    let (name, vaddr) = (Self::trace_ring(pd), free_address(&self.system, pd));
                    let region = format!(r#"name="{name}" size="{BYTES}" prefill_path="{name}""#);
                    let map = format!(r#"mr="{name}" vaddr="{vaddr}" setvar_vaddr="{VARIABLE}""#);
                    add(root, format!("<memory_region {region}/>"));
                    add(element, format!("<map {map}/>"));
                }
            }
            Ok(())
        })?;
        let mut source = self.source.clone();
        for (&at, text) in additions.iter().rev() {
            source.text.insert_str(at, text);
        }
        let mut traced = read(source, platform)?;
        // The caller has read every file but the rings' own, which are on no disk.
        traced.missing_data.clear();
        let contents = |file: &uicom_plan::system::File| match self
            .system
            .files
            .iter()
            .position(|known| known == file)
        {
            Some(index) => std::mem::take(&mut files[index]),
            None => {
                debug_assert_eq!(file.kind, FileKind::Data);
                prefill()
            }
        };
        *files = traced.system.files.iter().map(contents).collect();
        *self = traced;
        Ok(())
    }
}

fn free_address(system: &System, pd: PdId) -> u64 {
    let mut maps = Vec::from_iter(system[pd].maps.iter());
    maps.sort_by_key(|map| map.vaddr);
    maps.into_iter().fold(LOWEST, |start, map| {
        let end = map.vaddr + system[map.region].size;
        match map.vaddr < start + BYTES as u64 && start < end {
            true => end.next_multiple_of(BYTES as u64),
            false => start,
        }
    })
}
