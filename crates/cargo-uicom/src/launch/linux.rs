//! A system on Linux: a process for each protection domain, under a supervisor on a thread of ours.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use uicom_host::internal::{Launcher, supervise};
use uicom_plan::system::PdId;

use super::disk;
use crate::files::file_name;
use crate::image::Image;
use crate::machine::{KeptMemory, Machine};
use crate::process;

/// Names a program, with its arguments, that runs each protection domain's.
const RUNNER: &str = "UICOM_RUNNER";

/// A system that is running. Dropping this ends all its processes.
pub(crate) struct Processes {
    state: Arc<State>,
    console: TcpStream,
    supervisor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    /// The id of each protection domain's latest process.
    ids: Mutex<BTreeMap<PdId, u32>>,
    is_ending: AtomicBool,
}

struct Programs {
    /// By [`PdId`].
    paths: Vec<PathBuf>,
    runner: Vec<String>,
    env: BTreeMap<String, String>,
    /// The file, with the protection domain and the device that get it.
    disk: Option<(PathBuf, (PdId, String))>,
    /// The protection domain that is yet to wait for a debugger.
    debugged: Option<PdId>,
    kept_memory: Option<KeptMemory>,
    state: Arc<State>,
}

impl Processes {
    /// Starts `image`, with its programs in `directory` and its console connected to `serial`.
    pub(crate) fn start(
        image: &Image,
        machine: &Machine,
        directory: &Path,
        serial: SocketAddr,
    ) -> Result<Self> {
        let runner = env::var(RUNNER).unwrap_or_default();
        let runner = Vec::from_iter(runner.split_whitespace().map(String::from));
        if let Some(program) = runner.first() {
            let is_there = program.contains('/') || process::find(program).is_some();
            ensure!(
                is_there,
                "{RUNNER} names {program:?}, which is not on the PATH"
            );
        }
        let state = Arc::<State>::default();
        let mut programs = Programs {
            paths: write_programs(image, directory)?,
            runner,
            env: machine.env.clone(),
            disk: match machine.disk {
                Some(_) => Some((directory.join(disk::LINK), disk::driver(&image.system)?)),
                None => None,
            },
            debugged: machine.debugged,
            kept_memory: machine.kept_memory.clone(),
            state: state.clone(),
        };
        let console = TcpStream::connect(serial)?;
        let (system, files, port) = (
            image.system.clone(),
            image.files.clone(),
            console.try_clone()?,
        );
        let run = move || {
            // The other handle stays open, and whoever reads must not wait on if this panics.
            let _hang_up = HangUp(&port);
            supervise(system, &files, &mut programs, &port);
        };
        Ok(Self {
            state,
            console,
            supervisor: Some(
                thread::Builder::new()
                    .name("supervisor".into())
                    .spawn(run)?,
            ),
        })
    }

    /// The id of each protection domain's latest process.
    pub(crate) fn ids(&self) -> BTreeMap<PdId, u32> {
        (self
            .state
            .ids
            .lock()
            .unwrap_or_else(PoisonError::into_inner))
        .clone()
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.state.is_ending.store(true, Relaxed);
        drop(HangUp(&self.console));
        self.supervisor.take().map(JoinHandle::join);
    }
}

struct HangUp<'a>(&'a TcpStream);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Each gets its protection domain's name, which is what `ps` and a debugger then show.
fn write_programs(image: &Image, directory: &Path) -> Result<Vec<PathBuf>> {
    let write = |(index, (name, program)): (usize, (&str, &[u8]))| {
        let directory = directory.join(index.to_string());
        let path = directory.join(file_name(name));
        let create = |()| {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o755)
                .open(&path)
        };
        let written = fs::create_dir(directory)
            .and_then(create)
            .and_then(|mut file| file.write_all(program));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    };
    image.programs().enumerate().map(write).collect()
}

impl Launcher for Programs {
    fn command(&self, pd: PdId) -> Command {
        let path = &self.paths[pd.index()];
        let mut command = match &self.runner[..] {
            [] => Command::new(path),
            [runner, arguments @ ..] => {
                let mut command = Command::new(runner);
                command.args(arguments).arg(path);
                command
            }
        };
        command.envs(&self.env);
        match &self.disk {
            Some((path, (driver, device))) if *driver == pd => command
                .env(disk::VARIABLE, path)
                .env(disk::DEVICE_VARIABLE, device),
            _ => command.env_remove(disk::VARIABLE),
        };
        if self.debugged == Some(pd) {
            let tool = libc::c_ulong::from(std::process::id());
            // Where only ancestors may trace a process, this lets our other children do so. It fails
            // where there is no such rule.
            let allow = move || {
                // SAFETY: this option takes a process's id and touches no memory.
                unsafe { libc::prctl(libc::PR_SET_PTRACER, tool) };
                Ok(())
            };
            // SAFETY: the closure makes one system call and does not allocate.
            unsafe { command.pre_exec(allow) };
        }
        command
    }

    fn made_region(&mut self, memory: BorrowedFd<'_>) -> io::Result<()> {
        if let Some(kept) = &self.kept_memory {
            kept.files().push(memory.try_clone_to_owned()?.into());
        }
        Ok(())
    }

    fn started(&mut self, pd: PdId, process: u32) -> io::Result<()> {
        (self
            .state
            .ids
            .lock()
            .unwrap_or_else(PoisonError::into_inner))
        .insert(pd, process);
        if self.debugged.take_if(|debugged| *debugged == pd).is_some() {
            let status = format!("/proc/{process}/status");
            while fs::read_to_string(&status)?.contains("TracerPid:\t0\n") {
                if self.state.is_ending.load(Relaxed) {
                    return Err(io::ErrorKind::Interrupted.into());
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(())
    }
}
