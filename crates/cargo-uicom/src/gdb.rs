//! A debugger on QEMU, with the symbols of every program.
//!
//! QEMU's breakpoints are virtual addresses, in whichever address space. So for a debugger each
//! program is linked at an address of its own, and one set of symbols describes the whole system.

use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::files::file_name;
use crate::image::Image;
use crate::launch::Reservation;
use crate::machine::Machine;
use crate::process;
use crate::setup::Cache;
use crate::setup::packages::{self, Need};

pub(crate) const NEEDS: &[Need] = &[Need::new("gdb", "gdb")];

/// A guest that stands at a breakpoint has not timed out.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// Boots `image` stopped, and shows its output while the user works in the debugger.
pub(crate) fn debug(image: &Image, mut machine: Machine) -> Result<()> {
    let named = env::var_os("UICOM_GDB");
    packages::ensure(
        &Cache::of_user()?,
        if named.is_some() { &[] } else { NEEDS },
    )?;
    let reservation = Reservation::new()?;
    let address = reservation.address();
    machine
        .qemu_args
        .extend(["-S".into(), "-gdb".into(), format!("tcp:{address}")]);
    machine.timeout = FOR_EVER;
    machine.stop_after = None;

    let mut gdb = process::command(named.unwrap_or("gdb".into()));
    gdb.arg("--quiet")
        .arg(image.kernel().elf())
        .stdin(Stdio::inherit());
    let mut commands = vec!["set confirm off".to_owned()];
    let symbols = image.directory.join("symbols");
    fs::create_dir_all(&symbols)?;
    let mut loaded = Vec::new();
    for (index, (name, elf)) in image.programs().enumerate() {
        if !loaded.contains(&elf) {
            loaded.push(elf);
            let file = symbols.join(format!("{index}-{}.elf", file_name(name)));
            fs::write(&file, elf)?;
            commands.push(format!(
                "add-symbol-file {}",
                quoted(&file.to_string_lossy())
            ));
        }
    }
    commands.push(format!("target remote {address}"));
    commands.push(
        r"echo The machine waits. Set breakpoints, such as `break main.rs:12`, then `continue`.\n"
            .into(),
    );
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));

    let mut run = image.boot(&machine)?;
    let mut gdb = gdb.spawn().context("cannot start the debugger")?;
    // Ctrl-C is now the debugger's, to stop the guest with.
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    while gdb.try_wait()?.is_none() {
        if run.has_line_within(Duration::from_millis(100))? {
            let Some(line) = run.line()? else {
                gdb.wait()?;
                return run.finish()?.success();
            };
            writeln!(io::stdout(), "{line}")?;
        }
    }
    Ok(())
}

/// A file name as an argument of a GDB command.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', r"\\").replace('"', "\\\""))
}
