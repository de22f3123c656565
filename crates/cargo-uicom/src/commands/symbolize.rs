//! The `symbolize` subcommand.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use uicom_plan::report::{MARK, Record};

use crate::run::backtrace::Backtraces;
use crate::run::transcript::{Heard, Source, Transcript};
use crate::symbol_files::{EXTENSION, SymbolFiles};
use crate::{Ending, Project};

/// A week of a serial port that never rests is far more than anybody reads at once.
const MAX_LOG: u64 = 1 << 30;

/// Show a serial log as `run` would have, with functions and lines in its backtraces
#[derive(clap::Args)]
pub(crate) struct Symbolize {
    /// The log, or - for the standard input
    log: PathBuf,
    /// The image, or the folder of symbols that `iso` or `build` wrote beside it; one for each build
    /// in the log [default: the latest of this project]
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

impl Symbolize {
    pub(crate) fn run(self) -> Result<()> {
        let name = self.log.display();
        let bytes = read(&self.log).with_context(|| format!("cannot read {name}"))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let kept = match &self.symbols[..] {
            [] => of_project(),
            paths => Result::from_iter(paths.iter().map(|path| SymbolFiles::open(path)))?,
        };
        // Nothing is shown unless all of it can be.
        let mut builds = BTreeMap::new();
        for (number, line) in (1..).zip(lines(&text)) {
            if let Some(id) = build_in(line).filter(|id| !builds.contains_key(id)) {
                let symbols = find(&kept, id).with_context(|| format!("{name}:{number}"))?;
                builds.insert(id, symbols.read()?);
            }
        }
        Ok(show(&text, &builds, &mut BufWriter::new(io::stdout()))?)
    }
}

fn read(log: &Path) -> Result<Vec<u8>> {
    let file: Box<dyn Read> = match log == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(log)?),
    };
    let mut bytes = Vec::new();
    file.take(MAX_LOG + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_LOG,
        "it has more than 1 GiB; cut out the part that matters"
    );
    Ok(bytes)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| line.trim_matches('\r'))
}

fn build_in(line: &str) -> Option<u64> {
    match Record::parse(&line[line.find(MARK)?..])? {
        Record::Build { id } => Some(id),
        _ => None,
    }
}

/// The symbols in the directories of the project's images, where Microkit has one for each board.
fn of_project() -> Vec<SymbolFiles> {
    let within = |folder: PathBuf| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let guests = Project::containing(".").map(|project| project.guests_directory());
    let paths = guests.into_iter().flat_map(within).flat_map(within);
    paths
        .flat_map(|path| within(path.clone()).chain([path]))
        .filter(|path| path.extension().is_some_and(|it| it == EXTENSION))
        .filter_map(|path| SymbolFiles::open(&path).ok())
        .collect()
}

fn find(kept: &[SymbolFiles], id: u64) -> Result<&SymbolFiles> {
    if let Some(found) = kept.iter().find(|symbols| symbols.build == id) {
        return Ok(found);
    }
    let others = match kept {
        [] => "no symbols were found".into(),
        [only] => format!(
            "{} is of another build, {:016x}",
            only.folder.display(),
            only.build
        ),
        _ => "all the symbols that were found are of another build".into(),
    };
    bail!(
        "this backtrace is from build {id:016x}, and {others}; \
         name the folder that was written beside that image, with --symbols"
    )
}

fn show(
    text: &str,
    builds: &BTreeMap<u64, Vec<(&str, Vec<u8>)>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let backtraces = |build: Option<u64>| {
        let programs = build.into_iter().flat_map(|id| &builds[&id]);
        Backtraces::new(programs.map(|(pd, elf)| (*pd, elf.as_slice())))
    };
    // Like Microkit's port, a saved log may have other text before a record.
    let begin = || Transcript::new(backtraces(None), Source::Microkit { boot_prints: false });
    let (mut transcript, mut build) = (begin(), None);
    for line in lines(text) {
        if let Some(id) = build_in(line).filter(|&id| build != Some(id)) {
            build = Some(id);
            transcript.backtraces = backtraces(build);
        }
        let ending = match transcript.take(without_time(line)) {
            Heard::End(ending) => Some(ending),
            Heard::Text(_) | Heard::Power(_) | Heard::Room | Heard::Nothing => None,
        };
        ending.inspect(|&ending| transcript.end(ending, 0));
        for line in transcript.outcome.log.drain(..) {
            writeln!(out, "{line}")?;
        }
        if let Some(ending) = ending {
            if ending != Ending::Success {
                writeln!(out, "error: {}", transcript.outcome)?;
            }
            // The machine may have booted again, with another image.
            (transcript, build) = (begin(), None);
        }
    }
    out.flush()
}

/// A terminal program may put the time before each line, which is of no use before a record.
fn without_time(line: &str) -> &str {
    match line.find(MARK).map(|mark| line.split_at(mark)) {
        Some((time, record)) if !time.contains(char::is_alphabetic) => record,
        _ => line,
    }
}
