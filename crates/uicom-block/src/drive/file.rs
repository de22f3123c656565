//! The file that `run --disk` attaches on Linux.

extern crate std;

use std::os::unix::fs::FileExt;
use std::{env, fs, io};

use crate::error::Error;
use crate::protocol::Failure;

/// The tool sets this to the file's path.
const VARIABLE: &str = "UICOM_DISK";
/// And this to the name of the `device` that the file stands for.
const DEVICE_VARIABLE: &str = "UICOM_DISK_DEVICE";

pub(super) struct File {
    file: fs::File,
    pub(super) size: u64,
}

impl File {
    pub(super) fn attached(device: &str) -> Result<Option<Self>, Error> {
        if env::var_os(DEVICE_VARIABLE).is_none_or(|name| name != device) {
            return Ok(None);
        }
        let open = |path| {
            let file = fs::File::options().read(true).write(true).open(path)?;
            let size = file.metadata()?.len();
            Ok(Self { file, size })
        };
        Ok((env::var_os(VARIABLE).map(open).transpose()).map_err(failed)?)
    }

    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.file.read_exact_at(bytes, offset).map_err(failed)
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.file.write_all_at(bytes, offset).map_err(failed)
    }

    pub(super) fn flush(&self) -> Result<(), Failure> {
        self.file.sync_data().map_err(failed)
    }
}

fn failed(error: io::Error) -> Failure {
    log::error!("cannot use the disk's file: {error}");
    Failure::Io
}
