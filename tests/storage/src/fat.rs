//! A client that works on a FAT volume with `embedded-sdmmc`.

use embedded_sdmmc::{Mode, TimeSource, Timestamp, VolumeIdx, VolumeManager};
use uicom_block::{Card, Disk, Error};

struct Clock;

impl TimeSource for Clock {
    fn get_timestamp(&self) -> Timestamp {
        Timestamp::from_calendar(2024, 2, 29, 12, 0, 0).unwrap()
    }
}

#[inline(never)]
pub(crate) fn run(disk: Disk) -> Result<(), Error> {
    copy_in_capitals(Card::new(disk)).unwrap();
    Ok(())
}

/// From `HOST.TXT` to `OUT/GUEST.TXT`.
fn copy_in_capitals(card: Card) -> Result<(), embedded_sdmmc::Error<Error>> {
    let manager = VolumeManager::new(card, Clock);
    let volume = manager.open_volume(VolumeIdx(0))?;
    {
        let root = volume.open_root_dir()?;
        root.make_dir_in_dir("OUT")?;
        let folder = root.open_dir("OUT")?;
        let from = root.open_file_in_dir("HOST.TXT", Mode::ReadOnly)?;
        let to = folder.open_file_in_dir("GUEST.TXT", Mode::ReadWriteCreate)?;
        let mut piece = [0; 1500];
        while !from.is_eof() {
            let len = from.read(&mut piece)?;
            piece.make_ascii_uppercase();
            to.write(&piece[..len])?;
        }
        to.close()?;
    }
    volume.close()
}
