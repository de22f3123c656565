//! One run of a protection domain, as a child process.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::protocol::{LastWords, Request};
use crate::socket::Socket;

/// A longer line of its output is passed on in pieces.
const MAX_LINE: usize = 4096;

/// Dropping this ends the process.
pub(super) struct Process {
    child: Child,
    pub(super) socket: Socket,
    /// Its standard output and error, until it closes them.
    pub(super) output: Option<PipeReader>,
    /// What has come of the next line there.
    partial: Vec<u8>,
    /// The request in which it first said why it ends.
    last_words: Vec<u8>,
    /// It has been told to end, since it did not feed its watchdog.
    pub(super) has_hung: bool,
    is_reaped: bool,
}

impl Process {
    pub(super) fn spawn(command: impl Fn() -> Command) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let mut tries = 0;
        let (socket, child) = loop {
            let mut command = command();
            // In a group of its own, Ctrl-C in a debugger does not reach it.
            command.process_group(0).stdin(Stdio::null());
            command
                .stdout(writer.try_clone()?)
                .stderr(writer.try_clone()?);
            match Socket::spawn(command) {
                // Another thread forked while the program's file was being written, and that child
                // has it open until it executes something.
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy && tries < 1000 => {
                    tries += 1;
                    std::thread::sleep(Duration::from_millis(10));
                }
                result => break result?,
            }
        };
        Ok(Self {
            child,
            socket,
            output: Some(output),
            partial: Vec::new(),
            last_words: Vec::new(),
            has_hung: false,
            is_reaped: false,
        })
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Has it give a backtrace as its last words.
    pub(super) fn ask_where(&self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::QUIT);
    }

    /// One that is ending already keeps its status.
    pub(super) fn kill(&self) {
        // Until it is reaped, no other process can have its id. The group has a runner's children.
        if !self.is_reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
    }

    /// Ends it. Once this returns, it can write nothing more.
    pub(super) fn reap(&mut self) -> ExitStatus {
        self.kill();
        self.is_reaped = true;
        let _ = self.child.kill();
        self.child.wait().expect("it is this process's child")
    }

    /// Keeps a request that holds its last words, unless it has said others.
    pub(super) fn keep_last_words(&mut self, request: &[u8]) {
        if self.last_words.is_empty() {
            self.last_words = request.into();
        }
    }

    pub(super) fn last_words(&self) -> Option<LastWords<'_>> {
        match postcard::from_bytes(&self.last_words) {
            Ok(Request::LastWords(words)) => Some(words),
            _ => None,
        }
    }

    /// The lines that it has printed, as far as one full pipe holds them. It does not wait.
    pub(super) fn take_lines(&mut self) -> Vec<String> {
        let Some(output) = &self.output else {
            return Vec::new();
        };
        let read = output.take(64 << 10).read_to_end(&mut self.partial);
        let is_over = self.is_reaped || matches!(read, Ok(0));
        let whole = match self.partial.iter().rposition(|&byte| byte == b'\n') {
            _ if is_over || self.partial.len() > MAX_LINE && !self.partial.contains(&b'\n') => {
                self.partial.len()
            }
            last => last.map_or(0, |at| at + 1),
        };
        self.output.take_if(|_| is_over);
        let text = Vec::from_iter(self.partial.drain(..whole));
        String::from_utf8_lossy(&text)
            .lines()
            .map(String::from)
            .collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap();
    }
}
