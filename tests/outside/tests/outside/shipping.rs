//! Images that leave the machine that built them, and where a system's steps go.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::failures::cargo;
use crate::user::{Users, fail, succeed};

crate::tests![
    a_log_from_the_field_reads_as_a_run_and_only_with_its_own_symbols,
    the_same_source_gives_the_same_image_in_another_folder,
    a_profile_names_each_domain_and_its_callers,
];

/// What comes out of the serial port of a machine that the tool knows nothing of.
fn serial_log(iso: &Path) -> Result<String> {
    let options = "300 qemu-system-x86_64 -cpu max,family=25 -accel tcg,thread=single -m 256 \
        -nodefaults -display none -no-reboot -serial stdio -cdrom";
    let mut qemu = Command::new("timeout");
    qemu.args(options.split_whitespace()).arg(iso);
    let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut serial = BufReader::new(qemu.stdout.take().context("no pipe")?);
    let mut log = String::new();
    while serial.read_line(&mut log)? != 0 && !log.contains("\x1eexit") {}
    // SAFETY: it touches no memory, and the child has not been reaped.
    unsafe { libc::kill(qemu.id() as libc::pid_t, libc::SIGTERM) };
    qemu.wait()?;
    Ok(log)
}

fn a_log_from_the_field_reads_as_a_run_and_only_with_its_own_symbols(users: &Users) -> Result<()> {
    let tool = |arguments: &str| cargo(users, &format!("uicom {arguments}"));
    succeed(&mut tool("iso faulty/panics.system -o panics.iso")?)?;
    succeed(&mut tool("iso faulty/deadlock.system -o other.iso")?)?;
    let project = users.of_git()?.home.join("troubled");
    let log = serial_log(&project.join("panics.iso"))?;
    let shown = [
        "checking",
        "digit 7 is too large",
        "backtrace of panics:",
        "panics::check\n",
        "panics.rs:11\n",
        "error: the run ended in a panic",
    ];

    fs::write(project.join("field.log"), &log)?;
    succeed(&mut tool("symbolize field.log")?)?.expect(&shown)?;
    // As a terminal program may save it, over two boots.
    let timed = String::from_iter(log.lines().map(|line| format!("[12:00:01] {line}\r\n\r\n")));
    fs::write(project.join("saved.log"), format!("\u{feff}{timed}{timed}"))?;
    let said = succeed(&mut tool("symbolize saved.log --symbols panics.iso")?)?;
    said.expect(&[shown, shown].concat())?;

    let said = fail(&mut tool(
        "symbolize field.log --symbols other.iso.symbols",
    )?)?;
    ensure!(said.stdout.is_empty(), "{}", said.all);
    said.expect(&["field.log:", "other.iso.symbols is of another build"])
}

fn the_same_source_gives_the_same_image_in_another_folder(users: &Users) -> Result<()> {
    let user = users.of_git()?;
    succeed(&mut user.cargo("", "uicom new twin"))?;
    succeed(&mut user.cargo("twin", "uicom iso -o ../first.iso"))?;
    fs::create_dir(user.home.join("elsewhere"))?;
    fs::rename(user.home.join("twin"), user.home.join("elsewhere/twin"))?;
    // Or Cargo would use what it built before the move.
    succeed(Command::new("touch").arg(user.home.join("elsewhere/twin/interface/src/lib.rs")))?;
    succeed(&mut user.cargo("elsewhere/twin", "uicom iso -o ../../second.iso"))?;

    let [first, second] = ["first.iso", "second.iso"].map(|name| fs::read(user.home.join(name)));
    let first = first?;
    ensure!(first == second?, "the images differ");
    for folder in ["/registry/src/", "/git/checkouts/"] {
        let mut pieces = first.windows(folder.len());
        ensure!(!pieces.any(|it| it == folder.as_bytes()), "it has {folder}");
    }
    Ok(())
}

fn a_profile_names_each_domain_and_its_callers(users: &Users) -> Result<()> {
    let user = users.of_git()?;
    let said = succeed(&mut user.cargo("demo", "uicom run --profile=../steps.svg"))?;
    for row in ["%  client\n", "%  server\n", "%  <root>\n", "%    kernel: "] {
        said.expect(&[row])?;
    }
    let graph = fs::read_to_string(user.home.join("steps.svg"))?;
    // Nothing runs in `_start` for long, so only a backtrace finds it.
    for frame in [
        "<title>[client] (",
        "<title>[&lt;root&gt;] (",
        "<title>_start (",
    ] {
        ensure!(graph.contains(frame), "the graph lacks {frame}");
    }
    fail(&mut user.cargo("demo", "uicom run --profile --machine qemu"))?
        .expect(&["needs --machine bochs"])
}
