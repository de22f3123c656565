//! Where the steps of a case go, from the patched Bochs's exact count at each address.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_harness::profiler::label;
use cargo_uicom::profile::counts::{self, KERNEL, Space, Windows};
use cargo_uicom::{Place, Project, Symbols};
use indexmap::IndexMap;

use crate::boots::{Boot, Purpose, Selection};
use crate::results::{BOCHS, Number};
use crate::tables::Table;

/// A row with fewer steps than this in each sample, such as a timer tick's, is only summed.
const RARE: f64 = 0.25;

/// What a row of a profile stands for.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Detail {
    /// A function of the binary, with all that is inlined in it
    Function,
    /// A function of the source, wherever it is inlined
    Inlined,
    /// An instruction, in order of address; needs objdump
    Instruction,
}

struct Program<'a> {
    name: &'a str,
    symbols: Symbols<'a>,
    instructions: HashMap<u64, String>,
}

impl<'a> Program<'a> {
    fn new((name, elf): (&'a str, &'a [u8]), detail: Detail) -> Result<Self> {
        let instructions = (detail == Detail::Instruction).then(|| disassemble(elf));
        Ok(Self {
            name,
            symbols: Symbols::new(elf)?,
            instructions: instructions.transpose()?.unwrap_or_default(),
        })
    }

    /// The cells that say what is at `address`.
    fn describe(&self, address: u64, detail: Detail) -> Result<[String; 4]> {
        let places = self.symbols.places(address)?;
        let name = |place: Option<&Place>| place.map_or("?".into(), |at| shorten(&at.function));
        let (function, code) = match detail {
            Detail::Function => (name(places.last()), None),
            Detail::Inlined => (name(places.first()), None),
            Detail::Instruction => {
                let code = self.instructions.get(&address).map_or("", String::as_str);
                (name(places.last()), Some(format!("{address:x}  {code}")))
            }
        };
        // The standard library's lines say little.
        let mut sources = places.iter().filter_map(|place| place.source.as_ref());
        let source = sources.find(|(file, _)| code.is_some() && !file.starts_with("/rustc/"));
        let source = source.map_or(String::new(), |(file, line)| {
            format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))
        });
        Ok([self.name.into(), code.unwrap_or_default(), source, function])
    }
}

fn shorten(function: &str) -> String {
    function.chars().take(100).collect()
}

fn disassemble(elf: &[u8]) -> Result<HashMap<u64, String>> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(elf)?;
    let mut objdump = Command::new("objdump");
    objdump.args(["-d", "-Mintel", "--no-show-raw-insn"]);
    let output = objdump.arg(file.path()).output();
    let output = output.context("cannot run objdump, which is in the package binutils")?;
    ensure!(output.status.success(), "objdump failed");
    let listing = String::from_utf8_lossy(&output.stdout);
    let instruction = |line: &str| {
        let (address, code) = line.trim_start().split_once(":\t")?;
        let code = code.split(['<', '#']).next()?.replace("WORD PTR", "");
        Some((u64::from_str_radix(address, 16).ok()?, code))
    };
    Ok(listing.lines().filter_map(instruction).collect())
}

/// Prints a profile of each chosen case.
pub(crate) fn run(project: &Project, selection: &Selection, detail: Detail) -> Result<()> {
    let mut found = false;
    for guest in selection.guests() {
        let boot = Boot::build(project, guest, Purpose::Profiling, selection)?;
        let file = tempfile::NamedTempFile::new()?;
        let log = boot.run(selection.iterations, Some(file.path()))?;
        let results = crate::log::read(&log, BOCHS)?;
        let counts = counts::read(&fs::read_to_string(file.path())?)?;

        let kernel = fs::read(boot.image.kernel().elf())?;
        let programs = [("kernel", &kernel[..])].into_iter();
        let programs = programs.chain(boot.image.programs());
        let programs = programs.map(|program| Program::new(program, detail));
        let programs: Vec<_> = programs.collect::<Result<_>>()?;
        for (name, case) in &results.cases {
            let Some(windows) = counts.get(&label(name)) else {
                continue;
            };
            found = true;
            println!("\n{name}: p50 {}. {}", case.p50, results.heading());
            let table = tabulate(windows, &programs, detail)?;
            println!("{}\n{}", table.title, table.text());
        }
    }
    ensure!(found, "no case matches");
    Ok(())
}

/// `programs` holds the kernel, the root task, then each domain.
fn tabulate(windows: &Windows, programs: &[Program<'_>], detail: Detail) -> Result<Table> {
    let mut cores = BTreeMap::<_, IndexMap<_, [f64; 2]>>::new();
    for (&(core, space, address), &steps) in &windows.steps {
        let program = match space {
            _ if address >= KERNEL => Some(&programs[0]),
            Space::Pd(position) => programs.get(2 + position),
            Space::Supervisor => programs.get(1),
            Space::Unnamed => Some(&programs[1]).filter(|_| programs.len() == 2),
        };
        let cells = match program {
            Some(program) => program.describe(address, detail)?,
            None => ["", "", "", "a program without uicom's runtime"].map(Into::into),
        };
        let sums = cores.entry(core).or_default().entry(cells).or_default();
        *sums = add(
            *sums,
            &steps.map(|steps| steps as f64 / windows.count as f64),
        );
    }
    let mut rows = Vec::new();
    for (core, mut places) in cores {
        if detail != Detail::Instruction {
            places.sort_by(|_, a, _, b| b[0].total_cmp(&a[0]));
        }
        let total = places.values().fold([0.0; 2], add);
        let rare = (places.values().filter(|steps| steps[0] < RARE)).fold([0.0; 2], add);
        places.retain(|_, steps| steps[0] >= RARE);
        let summary = |text: &str| ["", "", "", text].map(String::from);
        places.extend((rare[0] > 0.0).then(|| (summary("(all that is rarer)"), rare)));
        places.insert(summary("(total)"), total);
        rows.extend(places.into_iter().map(|(cells, [steps, in_strings])| {
            let in_strings = (in_strings > 0.0).then(|| Number(in_strings).to_string());
            let numbers = [
                core.to_string(),
                Number(steps).to_string(),
                in_strings.unwrap_or_default(),
            ];
            numbers.into_iter().chain(cells).collect()
        }));
    }
    let headings = [
        ">core", ">steps", ">in REP", "program", "code", "source", "function",
    ];
    let title = "Mean steps in a sample, with the watch's own; a core that sleeps takes none";
    Ok(Table::new(title, &headings, rows))
}

fn add(sums: [f64; 2], steps: &[f64; 2]) -> [f64; 2] {
    [sums[0] + steps[0], sums[1] + steps[1]]
}
