//! Two clients that write until the machine is killed, and log what they have been promised.

use sequential_storage::cache::Cache;
use sequential_storage::map::{MapConfig, MapStorage};
use uicom_block::{Disk, Error, Flash, Partition};
use uicom_pd::Pd;

/// `tests/io_storage/kills.rs` has these two as well.
const SLOTS: usize = 32;
const RECORD_WORDS: usize = 1280;
const RECORDS_END: u64 = (SLOTS * RECORD_WORDS * 8) as u64;

/// Few pages, so that kills often find one being moved or erased.
const SETTINGS_SIZE: u32 = 3 * 4096;
const KEYS: u64 = 6;

pub(crate) const PARTITIONS: [Partition; 2] = [
    Partition::range("records", 0..RECORDS_END),
    Partition::range("settings", RECORDS_END..RECORDS_END + SETTINGS_SIZE as u64),
];

/// Each record is its number over and over, and goes to the next slot.
#[inline(never)]
pub(crate) fn write_records(mut disk: Disk) -> Result<(), Error> {
    let (mut record, mut number) = ([[0; 8]; RECORD_WORDS], 0);
    let place = |number: u64| number % SLOTS as u64 * 8 * RECORD_WORDS as u64;
    for slot in 0..SLOTS as u64 {
        disk.read(place(slot), record.as_flattened_mut())?;
        number = record
            .into_iter()
            .map(u64::from_le_bytes)
            .fold(number, u64::max);
    }
    loop {
        number += 1;
        record.fill(number.to_le_bytes());
        disk.write(place(number), record.as_flattened())?;
        disk.flush()?;
        log::info!("flushed record {number}");
    }
}

/// Stores a rising number under each key in turn. At a boot, the keys must have the latest ones.
#[inline(never)]
pub(crate) fn write_settings(pd: Pd, disk: Disk) -> Result<(), Error> {
    pd.block_on(store_for_ever(disk))?
}

async fn store_for_ever(disk: Disk) -> Result<(), Error> {
    let (config, mut scratch) = (MapConfig::new(0..SETTINGS_SIZE), [0; 1024]);
    let mut map = MapStorage::new(Flash::<4096>::new(disk), config, Cache::new_uncached());
    let mut found = [0; KEYS as usize];
    for (key, found) in (0_u64..).zip(&mut found) {
        let value: Option<&[u8]> = map.fetch_item(&mut scratch, &key).await.unwrap();
        *found = value.map_or(0, |value| u64::from_le_bytes(*value.first_chunk().unwrap()));
    }
    let mut number = found.into_iter().fold(0, u64::max);
    for recent in (1..=number).rev().take(KEYS as usize) {
        assert_eq!(found[(recent % KEYS) as usize], recent, "in {found:?}");
    }
    log::info!("found setting {number}");
    loop {
        number += 1;
        let words = [number.to_le_bytes(); 75];
        let value = words[..1 + (number * 29 % 75) as usize].as_flattened();
        (map.store_item(&mut scratch, &(number % KEYS), &value).await).unwrap();
        log::info!("stored setting {number}");
    }
}
