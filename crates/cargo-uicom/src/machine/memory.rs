//! A guest's memory, kept in files so that it can be read however the run has ended.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The whole memory of an emulator, or on Linux the memory regions. Clones share the files.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeptMemory(Arc<Mutex<Vec<File>>>);

impl KeptMemory {
    /// Adds an empty file that no disk backs, and gives the path at which an emulator can open it.
    pub(crate) fn create(&self) -> io::Result<String> {
        // SAFETY: the name is a C string.
        let file = match unsafe { libc::memfd_create(c"guest".as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: it has just been opened, and nothing else owns it.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
        self.files().push(file);
        Ok(path)
    }

    pub(crate) fn files(&self) -> MutexGuard<'_, Vec<File>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
