//! A debugger: on QEMU with the symbols of every program, or on the host for one process.
//!
//! QEMU's breakpoints are virtual addresses, in whichever address space. So for a debugger each
//! program is linked at an address of its own, and one set of symbols describes the whole system.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use uicom_plan::system::{PdId, System};

use crate::files::file_name;
use crate::image::Image;
use crate::launch::Reservation;
use crate::machine::Machine;
use crate::process;
use crate::run::Run;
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
    machine.timeout = FOR_EVER;
    machine.stop_after = None;
    let mut gdb = process::command(named.unwrap_or("gdb".into()));
    gdb.args(["--quiet", "-ex", "set confirm off"])
        .stdin(Stdio::inherit());
    let advice = r"waits. Set breakpoints, such as `break main.rs:12`, then `continue`.\n";

    if let Some(pd) = machine.debugged {
        let mut run = image.boot(&machine)?;
        let id = loop {
            match run.process_id(&image.system[pd].name) {
                Some(id) => break id,
                None if !show_line(&mut run)? => return run.finish()?.success(),
                None => {}
            }
        };
        // A panic ends the process at once, so this is the last chance to look at it.
        gdb.args([
            "-ex",
            &format!("attach {id}"),
            "-ex",
            "break core::panicking::panic_fmt",
        ]);
        gdb.args(["-ex", &format!("echo The process {advice}")]);
        return follow(gdb, run);
    }

    let reservation = Reservation::new()?;
    let address = reservation.address();
    machine
        .qemu_args
        .extend(["-S".into(), "-gdb".into(), format!("tcp:{address}")]);
    gdb.arg(image.kernel().elf());
    let mut commands = Vec::new();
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
    commands.push(format!("echo The machine {advice}"));
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    follow(gdb, image.boot(&machine)?)
}

/// The protection domain to debug on the host, which needs no name if there is only one.
pub(crate) fn choose(system: &System, name: Option<&str>) -> Result<PdId> {
    let is_it = |pd: &str| name.map_or(system.pds.len() == 1, |name| name == pd);
    let found = system.pds().find(|(_, pd)| is_it(&pd.name));
    found.map(|(pd, _)| pd).with_context(|| {
        let names = Vec::from_iter(system.pds.iter().map(|pd| pd.name.as_str()));
        format!(
            "on the host, --gdb=PD names one of these: {}",
            names.join(", ")
        )
    })
}

/// Runs the debugger, and shows the run's output until the user has left it.
fn follow(mut gdb: Command, mut run: Run<'_>) -> Result<()> {
    let mut gdb = gdb.spawn().context("cannot start the debugger")?;
    // Ctrl-C is now the debugger's, to stop the guest with.
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    while gdb.try_wait()?.is_none() {
        if !show_line(&mut run)? {
            gdb.wait()?;
            return run.finish()?.success();
        }
    }
    Ok(())
}

/// Shows a line if one comes in a moment, and says whether the run goes on.
fn show_line(run: &mut Run<'_>) -> Result<bool> {
    if run.has_line_within(Duration::from_millis(100))? {
        let Some(line) = run.line()? else {
            return Ok(false);
        };
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(true)
}

/// A file name as an argument of a GDB command.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', r"\\").replace('"', "\\\""))
}
