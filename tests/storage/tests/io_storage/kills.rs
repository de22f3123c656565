//! Killing the machine under load loses nothing that was flushed.
//!
//! A kill alone proves little, since the host's own cache keeps what QEMU has written, flushed or
//! not. So QEMU also logs each write and flush, and the next boot gets the disk that a loss of power
//! could have left: all up to the last flush, and some sectors of what came after.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use cargo_uicom::{Emulator, Run};
use fastrand::Rng;

const SECTOR: usize = 512;
/// As in `src/load.rs`.
const SLOTS: usize = 32;
const RECORD_SIZE: usize = 10_240;

#[test]
fn three_kills_lose_nothing() -> Result<()> {
    kill_repeatedly(Emulator::Qemu, 3)
}

#[test]
fn three_kills_on_linux_lose_nothing() -> Result<()> {
    kill_repeatedly(Emulator::Host, 3)
}

#[test]
#[ignore = "it boots 101 times"]
fn a_hundred_kills_lose_nothing() -> Result<()> {
    kill_repeatedly(Emulator::Qemu, 100)
}

/// What a guest has said is on its disk.
#[derive(Default)]
struct Promised {
    records: Vec<u64>,
    setting: u64,
}

fn kill_repeatedly(emulator: Emulator, kills: u64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (disk, log) = (folder.path().join("disk"), folder.path().join("log"));
    let (image, mut machine) = crate::build("load", emulator, &disk)?;
    machine.qemu_args.extend(logging_to(&log));
    let (mut random, mut promised) = (Rng::with_seed(kills), Promised::default());
    let mut contents = vec![0; 1 << 19];
    // One more boot finds what the last kill left of the settings.
    for kill in 0..=kills {
        fs::write(&disk, &contents)?;
        fs::write(&log, [])?;
        let mut run = image.boot(&machine)?;
        let checked = promised
            .follow(&mut run, random.usize(..60))
            .and_then(|()| {
                thread::sleep(Duration::from_micros(random.u64(..3000)));
                // This sends SIGKILL to the process that it started.
                drop(run);
                match emulator {
                    Emulator::Qemu => {
                        promised.check_records(&fs::read(&disk)?)?;
                        cut_power(&mut contents, &fs::read(&log)?, &mut random);
                    }
                    _ => contents = fs::read(&disk)?,
                }
                promised.check_records(&contents)
            });
        checked.with_context(|| format!("after {kill} kills"))?;
    }
    let (records, settings) = (promised.records.len(), promised.setting);
    println!("{kills} kills lost none of {records} records and {settings} settings");
    Ok(())
}

impl Promised {
    /// Reads the log until both clients have been promised something new, and `more` lines after.
    fn follow(&mut self, run: &mut Run, mut more: usize) -> Result<()> {
        let (records, setting) = (self.records.len(), self.setting);
        let mut log = String::new();
        loop {
            if self.records.len() > records && self.setting > setting {
                let Some(left) = more.checked_sub(1) else {
                    return Ok(());
                };
                more = left;
            }
            let line = run.line()?.with_context(|| format!("it ended:\n{log}"))?;
            log.extend([line, "\n"]);
            let after = |text| {
                line.split_once(text)
                    .map(|(_, number)| number.parse::<u64>())
            };
            if let Some(number) = after("flushed record ") {
                self.records.push(number?);
            } else if let Some(number) = after("stored setting ") {
                self.setting = number?;
            } else if let Some(found) = after("found setting ") {
                ensure!(found? >= setting, "setting {setting} is lost: {line}");
            }
        }
    }

    /// Each sector of each record must be that record's, or a later one's in the same slot.
    fn check_records(&self, contents: &[u8]) -> Result<()> {
        for &number in self.records.iter().rev().take(2 * SLOTS) {
            let slot = number as usize % SLOTS;
            for sector in contents[slot * RECORD_SIZE..][..RECORD_SIZE].chunks(SECTOR) {
                let found = word(sector, 0);
                let is_whole = sector == found.to_le_bytes().repeat(SECTOR / 8);
                ensure!(
                    is_whole && found >= number && found as usize % SLOTS == slot,
                    "record {number} is lost: a sector of its slot has {found}"
                );
            }
        }
        Ok(())
    }
}

/// Puts QEMU's `blklogwrites` filter between the device and the file that the tool attaches.
fn logging_to(log: &Path) -> [String; 4] {
    let log = log.display().to_string().replace(',', ",,");
    let filter = "driver=blklogwrites,node-name=logged,file=disk-file,log.driver=file";
    let filter = format!("{filter},log.filename={log}");
    ["-blockdev", &filter, "-set", "device.disk.drive=logged"].map(String::from)
}

/// Applies `log` to what the disk held at the boot.
///
/// After a superblock, each entry is a sector with its first sector, its count of sectors and its
/// flags, and then its data. An entry that the kill overtook is zeros, which reads as empty ones.
fn cut_power(contents: &mut [u8], log: &[u8], random: &mut Rng) {
    const FLUSH: u64 = 1;
    let (mut sectors, mut cached) = (log.chunks_exact(SECTOR).skip(1), Vec::new());
    let mut store = |(sector, data): (u64, &[u8])| {
        contents[sector as usize * SECTOR..][..SECTOR].copy_from_slice(data);
    };
    while let Some(entry) = sectors.next() {
        let (first, count) = (word(entry, 0), word(entry, 1));
        cached.extend((first..first + count).zip(&mut sectors));
        if word(entry, 2) & FLUSH != 0 {
            cached.drain(..).for_each(&mut store);
        }
    }
    (cached.into_iter().filter(|_| random.bool())).for_each(store);
}

fn word(sector: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(sector.as_chunks().0[index])
}
