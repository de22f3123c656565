//! The file that stands for a machine's disk.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};
use uicom_plan::System;
use uicom_plan::device::{Device, VIRTIO_BLOCK};
use uicom_plan::pci::{CONFIG_PORTS, PciId};
use uicom_plan::system::{PdId, Placement};

use crate::image::Image;

/// What the file is called in a run's directory, so that no emulator has to parse the user's path.
pub(super) const LINK: &str = "disk";
/// Gives a process on Linux that link's path. `uicom-block` reads it.
pub(super) const VARIABLE: &str = "UICOM_DISK";
/// Tells it which of its devices the file stands for.
pub(super) const DEVICE_VARIABLE: &str = "UICOM_DISK_DEVICE";

const SECTOR_SIZE: u64 = 512;
/// The file is sparse, so this takes no room until it is written.
const NEW_SIZE: u64 = 64 << 20;
/// QEMU's disk, on a PC.
const PCI_ID: PciId = PciId {
    vendor: PciId::VIRTIO_VENDOR,
    device: PciId::FIRST_VIRTIO + VIRTIO_BLOCK,
};
const UNUSED: &str =
    "no protection domain would use the disk: none has a <device virtio=\"block\">";

/// The domain that gets the file on Linux, and the name of its device. Two servers that shared the
/// file would overwrite each other's partitions.
pub(super) fn driver(system: &System) -> Result<(PdId, String)> {
    let first = system.pds().find_map(|(pd, spec)| {
        let mut devices = spec.devices.iter();
        let device = devices.find(|it| it.virtio == Some(VIRTIO_BLOCK) && it.index == 0)?;
        Some((pd, device.name.clone()))
    });
    first.context(UNUSED)
}

/// Whether a program could reach an emulator's disk: as its `device`, by PCI's ports, by registers
/// at a fixed address, or as the root task.
fn may_be_driven(system: &System) -> bool {
    let may_be_it = |device: &Device| {
        let is_any_kind = device.virtio.is_none() && device.pci.is_empty();
        device.virtio == Some(VIRTIO_BLOCK) || device.pci.contains(&PCI_ID) || is_any_kind
    };
    let mut ports = system.pds.iter().flat_map(|pd| &pd.io_ports);
    system.pds.is_empty()
        || system.pds.iter().flat_map(|pd| &pd.devices).any(may_be_it)
        || ports.any(|ports| (ports.first..=ports.last).contains(CONFIG_PORTS.start()))
        || (system.regions.iter()).any(|region| matches!(region.placement, Placement::At(_)))
}

/// A disk that no other run can have until this is dropped.
pub(crate) struct Disk(File);

impl Disk {
    /// Locks the file at `path`, and links it into `directory`. One that is missing or empty
    /// becomes a disk of zeros. It is refused if nothing in `image` could drive it.
    pub(crate) fn attach(image: &Image, path: &Path, directory: &Path) -> Result<Self> {
        ensure!(may_be_driven(&image.system), UNUSED);
        let attach = || -> Result<Self> {
            let disk = Self::open(path)?;
            symlink(path::absolute(path)?, directory.join(LINK))?;
            Ok(disk)
        };
        attach().with_context(|| format!("cannot use {} as a disk", path.display()))
    }

    fn open(path: &Path) -> Result<Self> {
        // Before opening, which can have effects on a device.
        ensure!(
            fs::metadata(path).map_or(true, |about| about.is_file()),
            "it is not a regular file"
        );
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another run is using it"),
            locked => locked?,
        }
        let disk = Self(file);
        match disk.0.metadata()?.len() {
            0 => {
                disk.0.set_len(NEW_SIZE)?;
                disk.0.sync_all()?;
                // A guest's flush covers the file's contents, but not its name.
                if let Some(folder) = fs::canonicalize(path)?.parent() {
                    File::open(folder)?.sync_all()?;
                }
            }
            size => ensure!(
                size.is_multiple_of(SECTOR_SIZE),
                "its {size} bytes are not a whole number of {SECTOR_SIZE}-byte sectors"
            ),
        }
        Ok(disk)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Closing would not do: a child that another thread has just forked shares the lock.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attach(path: &Path) -> Result<Disk, String> {
        Disk::open(path).map_err(|error| error.root_cause().to_string())
    }

    #[test]
    fn a_disk_is_made_once_and_never_changed_or_shared() {
        let folder = tempfile::tempdir().unwrap();
        let (path, alias) = (folder.path().join("a"), folder.path().join("b"));
        let first = attach(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().len(), NEW_SIZE);
        fs::hard_link(&path, &alias).unwrap();
        assert_eq!(attach(&alias).err().unwrap(), "another run is using it");
        drop(first);

        fs::write(&path, [7; 1024]).unwrap();
        attach(&path).unwrap();
        assert_eq!(fs::read(&path).unwrap(), [7; 1024]);
    }

    #[test]
    fn what_is_no_disk_is_refused_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |path: &Path| attach(path).err().unwrap();
        assert_eq!(refusal(folder.path()), "it is not a regular file");
        let path = folder.path().join("notes.txt");
        fs::write(&path, "notes").unwrap();
        assert!(refusal(&path).starts_with("its 5 bytes are not a whole number"));
        assert_eq!(fs::read(&path).unwrap(), b"notes");
    }
}
