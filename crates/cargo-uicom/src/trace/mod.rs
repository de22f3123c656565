//! `run --trace`: from the rings that a run leaves in memory to a JSON file, a page and a table.
//!
//! A protection domain can write anything to its own ring, so nothing here trusts a record.

mod html;
mod json;
mod lanes;
mod names;
mod rings;
mod spans;
mod table;
#[cfg(test)]
mod tests;
mod timeline;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{DependencyKind, Package};

pub(crate) use rings::prefill;
use timeline::{Timeline, Unit};

use crate::image::Image;
use crate::machine::{Emulator, KeptMemory, Machine};
use crate::progress;

/// A run that is being traced.
pub(crate) struct Trace {
    json: Output,
    html: Output,
    memory: KeptMemory,
    unit: Unit,
}

struct Output(PathBuf, File);

/// Reads the option. The name must end so, or `--trace kv.system` would overwrite a system file.
pub(crate) fn path(text: &str) -> Result<PathBuf, &'static str> {
    let is_json = Path::new(text).extension().is_some_and(|it| it == "json");
    (is_json.then(|| text.into())).ok_or("the name of a trace must end in .json")
}

/// The feature that has the programs of `package` record, if they can.
pub(crate) fn feature(package: &Package) -> Option<String> {
    let mut dependencies = package.dependencies.iter();
    let runtime =
        dependencies.find(|it| it.name == "uicom-pd" && it.kind == DependencyKind::Normal)?;
    Some(format!(
        "{}/trace",
        runtime.rename.as_ref().unwrap_or(&runtime.name)
    ))
}

impl Trace {
    /// Has `machine` keep its memory. It makes the files now, so that a bad path wastes no run.
    pub(crate) fn begin(json: &Path, machine: &mut Machine) -> Result<Self> {
        Ok(Self {
            json: Output::open(json.into())?,
            html: Output::open(json.with_extension("html"))?,
            memory: machine.kept_memory.insert(KeptMemory::default()).clone(),
            unit: match machine.emulator {
                Emulator::Bochs => Unit::Steps,
                _ => Unit::Nanoseconds,
            },
        })
    }

    /// Writes the files, and prints the table. The machine must have stopped.
    pub(crate) fn end(self, image: &Image, title: &str) -> Result<()> {
        let rings = rings::read(&rings::secrets(image), &self.memory.files());
        let rings = rings.context("cannot read the guest's memory")?;
        let timeline = Timeline::new(image, rings, self.unit);
        let (layout, table) = (lanes::lay_out(&timeline), table::Table::new(&timeline));
        (self.json).write(|file| json::write(&timeline, &layout, file))?;
        (self.html).write(|file| html::write(title, &timeline, &layout, &table, file))?;
        let mut out = io::stdout().lock();
        write!(out, "\n{table}")?;
        (timeline.gaps(layout.left_out)).try_for_each(|gap| writeln!(out, "{gap}"))?;
        let (json, html) = (self.json.0.display(), self.html.0.display());
        progress::status("Wrote", format_args!("{json} and {html}"));
        Ok(())
    }
}

impl Output {
    /// What it holds stays until there is something to replace that.
    fn open(path: PathBuf) -> Result<Self> {
        let mut options = File::options();
        let file = options.write(true).create(true).truncate(false).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(path, file))
    }

    fn write(&self, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
        let mut file = BufWriter::new(&self.1);
        let written = (self.1.set_len(0))
            .and_then(|()| write(&mut file))
            .and_then(|()| file.flush());
        written.with_context(|| format!("cannot write {}", self.0.display()))
    }
}
