//! Finding each protection domain's ring in a machine's memory, and the records in it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::FileExt;

use uicom::internal::trace::Kind;
use uicom::internal::trace::ring::{BYTES, MAGIC, PAGE_BYTES, PAGE_SLOTS, SLOTS, TAG_BITS};
use uicom_system::Description;

use crate::image::Image;

type Slot = [[u8; 8]; 4];

/// What a domain has recorded, or claims to have.
#[derive(Debug, Default)]
pub(super) struct Ring {
    /// In order of time.
    pub(super) records: Vec<Record>,
    /// How many more it has made, which were overwritten or cut short.
    pub(super) lost: u64,
    /// The ticks of its clock in a second.
    pub(super) hz: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) number: u64,
    pub(super) kind: Kind,
    pub(super) thread: u8,
    /// The `async` request that was being polled, counting from one.
    pub(super) future: u8,
    pub(super) time: u64,
    pub(super) words: [u64; 2],
}

/// What a new ring starts with: a secret, in the second word of its first label.
pub(crate) fn prefill() -> Vec<u8> {
    [0, RandomState::new().hash_one(0)]
        .map(u64::to_le_bytes)
        .concat()
}

/// For each domain, the secret of its ring if it has one.
pub(super) fn secrets(image: &Image) -> Vec<Option<u64>> {
    let secret = |(pd, _)| {
        let name = Description::trace_ring(pd);
        let mut regions = image.system.regions.iter();
        let file = regions.find(|region| region.name == name)?.prefill?;
        Some(u64::from_le_bytes(*image.files[file.index()].last_chunk()?))
    };
    image.system.pds().map(secret).collect()
}

/// The ring that has each of `secrets`.
pub(super) fn read(secrets: &[Option<u64>], memory: &[File]) -> io::Result<Vec<Option<Ring>>> {
    let mut pages = vec![Vec::new(); secrets.len()];
    let mut label = [[0; 8]; 2];
    // On Linux each reboot adds files, and it is the last boot that counts, as in an emulator.
    for file in memory.iter().rev() {
        for at in (0..file.metadata()?.len() / PAGE_BYTES as u64).map(|it| it * PAGE_BYTES as u64) {
            file.read_exact_at(label.as_flattened_mut(), at)?;
            let [magic, secret] = label.map(u64::from_le_bytes);
            // A domain could put its label on all the memory that it has.
            if magic == MAGIC
                && let Some(owner) = secrets.iter().position(|&it| it == Some(secret))
                && pages[owner].len() < BYTES / PAGE_BYTES
            {
                let mut page = vec![Slot::default(); PAGE_SLOTS as usize];
                file.read_exact_at(page.as_flattened_mut().as_flattened_mut(), at)?;
                pages[owner].push(page);
            }
        }
    }
    let ring = |(secret, pages): (&Option<_>, Vec<_>)| secret.map(|_| Ring::of(&pages));
    Ok(secrets.iter().zip(pages).map(ring).collect())
}

impl Ring {
    fn of(pages: &[Vec<Slot>]) -> Self {
        let labels = pages.iter().map(|page| page[0].map(u64::from_le_bytes));
        let (next, hz) = (labels.map(|[_, _, next, hz]| (next, hz)).max()).unwrap_or_default();
        let newest = next.saturating_sub(SLOTS)..next;
        let slots = pages.iter().flat_map(|page| &page[1..]);
        let mut records = Vec::from_iter(slots.filter_map(Record::of).filter(|record| {
            newest.contains(&record.number) && !record.number.is_multiple_of(PAGE_SLOTS)
        }));
        records.sort_by_key(|record| record.number);
        records.dedup_by_key(|record| record.number);
        // A handler can come between a record's number and its time.
        records.sort_by_key(|record| record.time);
        let made = next - next.div_ceil(PAGE_SLOTS);
        Self {
            lost: made - records.len() as u64,
            records,
            hz,
        }
    }
}

impl Record {
    fn of(slot: &Slot) -> Option<Self> {
        let [first, time, a, b] = slot.map(u64::from_le_bytes);
        let [kind, thread, future, ..] = first.to_le_bytes();
        Some(Self {
            number: first >> TAG_BITS,
            kind: *Kind::ALL.get(usize::from(kind))?,
            thread,
            future,
            time,
            words: [a, b],
        })
    }
}
