//! An image for a real machine, and the log that comes back from it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cargo_uicom::{Image, Project};

use crate::boots::{Boot, Purpose, Selection};
use crate::log;
use crate::results::{Results, SERIAL};

/// A whole suite writes less than a thousandth of this.
const MAX_LOG: u64 = 256 << 20;

/// Writes an image whose menu has an entry for each chosen guest.
pub(crate) fn write_image(project: &Project, selection: &Selection, file: &Path) -> Result<()> {
    let build = |guest| Boot::build(project, guest, Purpose::Silicon, selection);
    let boots: Vec<_> = selection.guests().map(build).collect::<Result<_>>()?;
    let entries: Vec<_> = boots.iter().map(|boot| (boot.name, &boot.image)).collect();
    Image::write_menu_iso(&entries, file)?;
    let names: Vec<_> = entries.iter().map(|&(name, _)| name).collect();
    println!(
        "Wrote {}, which boots by BIOS or UEFI, from a CD or a USB stick.\n\
         Capture the serial port at {:#x} (115200 baud, 8N1) in one file, and boot each entry of \
         the menu: {}.\n\
         Reset the machine when a line says `end`. Then: cargo xtask bench --from-serial LOG",
        file.display(),
        selection.port,
        names.join(", ")
    );
    Ok(())
}

pub(crate) fn read_log(file: &Path) -> Result<Results> {
    let read = || {
        let mut bytes = Vec::new();
        (File::open(file)?.take(MAX_LOG + 1)).read_to_end(&mut bytes)?;
        let mebibytes = MAX_LOG >> 20;
        ensure!(bytes.len() as u64 <= MAX_LOG, "it is over {mebibytes} MiB");
        let mut results = log::read(&String::from_utf8_lossy(&bytes), SERIAL)?;
        results.compare();
        Ok(results)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}
