//! Where the steps of a whole run on Bochs went: a table of functions, and a flame graph.

pub mod counts;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inferno::flamegraph;
use tempfile::NamedTempFile;
use uicom_plan::report::{ROOT, Text};

use crate::image::Image;
use crate::machine::{Emulator, Machine};
use crate::progress;
use crate::symbols::Symbols;
use counts::{KERNEL, Space, Windows};

/// How many of each program's functions the table shows.
const ROWS: usize = 8;

/// The profile of a run that is about to begin.
pub(crate) struct Profile {
    counts: NamedTempFile,
    /// Where the flame graph goes, if not beside the image.
    graph: Option<PathBuf>,
}

impl Profile {
    /// Has `machine` count.
    pub(crate) fn of(machine: &mut Machine, graph: Option<PathBuf>) -> Result<Self> {
        ensure!(
            machine.emulator == Emulator::Bochs,
            "--profile counts Bochs's steps, so it needs --machine bochs; on the host, use perf"
        );
        ensure!(
            machine.cores != Some(1),
            "--profile needs two cores or more, since only then does Bochs count each step"
        );
        let counts = NamedTempFile::new()?;
        machine.step_profile = Some(counts.path().into());
        machine.env.insert("BOCHS_PROFILE_WHOLE".into(), "1".into());
        Ok(Self { counts, graph })
    }

    /// Prints the table and writes the flame graph, once the run has ended.
    pub(crate) fn report(self, image: &Image) -> Result<()> {
        let whole = counts::read(&fs::read_to_string(self.counts.path())?)?.remove(&0);
        let whole = whole.filter(|whole| whole.count > 0 && !whole.stacks.is_empty());
        let whole =
            whole.context("there is no profile, since no supervisor saw the run through")?;
        let kernel = image.kernel_elf().map(fs::read).transpose()?;
        let mut names = Names::new(image, kernel.as_deref())?;
        write_table(&whole, &mut names, &mut io::stdout())?;
        let file = (self.graph).unwrap_or_else(|| image.directory.join("profile.svg"));
        write_graph(&whole, &mut names, &file)
            .with_context(|| format!("cannot write {}", file.display()))?;
        progress::status("Wrote", file.display());
        Ok(())
    }
}

/// Names programs, and the functions in them.
struct Names<'a> {
    kernel: Option<Symbols<'a>>,
    programs: BTreeMap<Space, (&'a str, Symbols<'a>)>,
    known: BTreeMap<(Space, u64), Vec<String>>,
}

impl<'a> Names<'a> {
    fn new(image: &'a Image, kernel: Option<&'a [u8]>) -> Result<Self> {
        let (mut programs, mut positions) = (BTreeMap::new(), 0..);
        for (name, elf) in image.programs() {
            let position = (name != ROOT).then(|| positions.next()).flatten();
            let space = position.map_or(Space::Supervisor, Space::Pd);
            programs.insert(space, (name, Symbols::new(elf)?));
        }
        Ok(Self {
            kernel: kernel.map(Symbols::new).transpose()?,
            programs,
            known: BTreeMap::new(),
        })
    }

    fn program(&self, space: Space) -> &'a str {
        self.programs.get(&space).map_or("<other>", |it| it.0)
    }

    /// The function of the binary at `address`, then each that is inlined there. Never empty.
    fn functions(&mut self, space: Space, address: u64) -> &[String] {
        let (symbols, prefix) = match address >= KERNEL {
            true => (self.kernel.as_ref(), "kernel: "),
            false => (self.programs.get(&space).map(|it| &it.1), ""),
        };
        self.known.entry((space, address)).or_insert_with(|| {
            let places = symbols.and_then(|symbols| symbols.places(address).ok());
            let places = places.into_iter().flatten().rev();
            let mut names = Vec::from_iter(places.map(|at| format!("{prefix}{}", at.function)));
            names.extend(names.is_empty().then(|| format!("{prefix}?")));
            names
        })
    }
}

fn write_table(whole: &Windows, names: &mut Names<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut programs = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for (&(_, space, address), &[steps, _]) in &whole.steps {
        let function = names.functions(space, address)[0].clone();
        let functions = programs.entry(space).or_default();
        *functions.entry(function).or_default() += steps;
    }
    let total: u64 = whole.steps.values().map(|steps| steps[0]).sum();
    writeln!(
        out,
        "\n{:>12}  share  protection domain and function",
        "steps"
    )?;
    let mut row = |steps: u64, text: String| {
        let share = 100.0 * steps as f64 / total as f64;
        writeln!(
            out,
            "{steps:>12} {share:>5.1}%  {:.100}",
            Text(text).to_string()
        )
    };
    let mut programs = Vec::from_iter(programs);
    programs.sort_by_key(|(_, functions)| Reverse(functions.values().sum::<u64>()));
    for (space, functions) in programs {
        row(functions.values().sum(), names.program(space).into())?;
        let mut functions = Vec::from_iter(functions);
        functions.sort_by_key(|&(_, steps)| Reverse(steps));
        let rest = functions.split_off(ROWS.min(functions.len()));
        for (function, steps) in functions {
            row(steps, format!("  {function}"))?;
        }
        if !rest.is_empty() {
            let steps = rest.iter().map(|(_, steps)| steps).sum();
            row(steps, format!("  ({} more)", rest.len()))?;
        }
    }
    Ok(())
}

fn write_graph(whole: &Windows, names: &mut Names<'_>, file: &Path) -> Result<()> {
    let mut lines = Vec::new();
    for ((space, addresses), steps) in &whole.stacks {
        // The brackets keep a name from passing for a comment.
        let mut frames = vec![format!("[{}]", names.program(*space))];
        for (depth, address) in addresses.iter().enumerate().rev() {
            // A return address may belong to the line after the call, or to the next function.
            let functions = names.functions(*space, address.saturating_sub(u64::from(depth > 0)));
            frames.extend(
                functions
                    .iter()
                    .filter(|it| depth == 0 || *it != "?")
                    .cloned(),
            );
        }
        // A semicolon parts frames, and an array's type has one.
        let frames = frames
            .iter()
            .map(|it| Text(it.replace(';', ",")).to_string());
        lines.push(format!("{} {steps}", Vec::from_iter(frames).join(";")));
    }
    let mut options = flamegraph::Options::default();
    options.title = "Instruction steps on Bochs, sampled".into();
    options.count_name = "steps".into();
    options.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(fs::write(file, svg)?)
}
