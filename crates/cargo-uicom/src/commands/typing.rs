//! Passing the tool's standard input to a guest's serial port.

use std::io::{self, IsTerminal, Read, Write};
use std::mem::MaybeUninit;
use std::thread;

use libc::{STDIN_FILENO, TCSANOW, VEOL, termios};
use uicom_plan::report::key;

use crate::Keyboard;

/// Dropping this gives a terminal its settings back.
pub(super) struct Typing(Option<termios>);

impl Typing {
    /// A terminal can always press the state key. Anything else is read only if `has_reader`, since
    /// it may be meant for whatever runs next.
    pub(super) fn start(keyboard: Keyboard, has_reader: bool) -> Self {
        let is_terminal = io::stdin().is_terminal();
        // SAFETY: neither call touches memory.
        let is_foreground = unsafe { libc::tcgetpgrp(STDIN_FILENO) == libc::getpgrp() };
        // Reading a terminal from the background would stop the whole process.
        if !(if is_terminal {
            is_foreground
        } else {
            has_reader
        }) {
            return Self(None);
        }
        let settings = is_terminal.then(end_lines_at_state_key).flatten();
        thread::spawn(move || pass_on(keyboard, is_terminal, has_reader));
        Self(settings)
    }
}

impl Drop for Typing {
    fn drop(&mut self) {
        self.0.iter().for_each(apply);
    }
}

/// Has the key arrive without Enter, and gives the old settings. The terminal still edits and echoes
/// lines, so it stays usable if this process is killed.
fn end_lines_at_state_key() -> Option<termios> {
    let mut old = MaybeUninit::zeroed();
    // SAFETY: zeros are a `termios`, and the call only fills it in.
    let old = unsafe {
        (libc::tcgetattr(STDIN_FILENO, old.as_mut_ptr()) == 0).then(|| old.assume_init())
    }?;
    let mut new = old;
    new.c_cc[VEOL] = key::STATE;
    apply(&new);
    Some(old)
}

fn apply(settings: &termios) {
    // SAFETY: it only reads the settings.
    unsafe { libc::tcsetattr(STDIN_FILENO, TCSANOW, settings) };
}

fn pass_on(mut keyboard: Keyboard, is_terminal: bool, has_reader: bool) {
    let mut buffer = [0; 4096];
    loop {
        let mut bytes = match io::stdin().read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(len @ 1..) => &buffer[..len],
            Ok(0) | Err(_) => return keyboard.close(),
        };
        if let (true, [line @ .., key::STATE]) = (is_terminal, bytes) {
            keyboard.show_state();
            bytes = line;
        }
        if has_reader && keyboard.write_all(bytes).is_err() {
            return;
        }
    }
}
