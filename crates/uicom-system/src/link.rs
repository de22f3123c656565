//! The checks that need the program images: their addresses and their symbols.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;

use object::{Object, ObjectSegment, ObjectSymbol};
use uicom_plan::system::{FileId, PdId, System, USER_TOP};

use crate::board::Arch;
use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, Span, quoted};
use crate::loadable::{self, Elf, Refusal};
use crate::read;

impl Description {
    /// The system as the root task needs it. `program` gives each ELF file, with its symbols.
    pub fn link<'a>(&self, program: impl Fn(FileId) -> &'a [u8]) -> Result<System, Diagnostics> {
        let mut system = self.system.clone();
        let mut errors = self.missing_data.clone();
        for (id, pd) in self.system.pds() {
            errors.extend(self.link_pd(&mut system, id, program(pd.image)).err());
        }
        match errors[..] {
            [] => Ok(system),
            _ => Err(Diagnostics::new(&self.source, &errors)),
        }
    }

    /// The system as Linux needs it, where a setvar's address is relative to its program's.
    pub fn link_for_linux<'a>(
        &self,
        program: impl Fn(FileId) -> &'a [u8],
    ) -> Result<System, Diagnostics> {
        let (mut system, mut errors) = (self.system.clone(), self.missing_data.clone());
        for (pd, places) in system.pds.iter_mut().zip(&self.places) {
            let elf = Elf::parse(program(pd.image)).ok();
            // One that was linked for seL4 has no C `main`, and its system calls would be Linux's.
            let Some(elf) = elf.filter(|elf| elf.symbol_by_name("main").is_some()) else {
                let error = Diagnostic::error(places.image.clone(), "this is no program for Linux");
                errors.push(
                    error.help("on Linux, a protection domain is a binary of this workspace"),
                );
                continue;
            };
            for (setvar, span) in pd.setvars.iter_mut().zip(&places.setvars) {
                match word_called(&setvar.symbol, span, &elf, &segments(&elf)) {
                    Ok((_, address)) => setvar.vaddr = address,
                    Err(error) => errors.push(error),
                }
            }
        }
        match errors[..] {
            [] => Ok(system),
            _ => Err(Diagnostics::new(&self.source, &errors)),
        }
    }

    /// An error at the first place that names the program `file`. `known` are the paths that exist.
    pub fn image_error<'a>(
        &self,
        file: FileId,
        message: impl Into<String>,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Diagnostics {
        let user = self.system.pds.iter().position(|pd| pd.image == file);
        let span = self.places[user.expect("a program has a user")]
            .image
            .clone();
        let error = Diagnostic::error(span, message).suggest(&self.system[file].path, known);
        Diagnostics::new(&self.source, &[error])
    }

    fn link_pd(&self, system: &mut System, pd: PdId, program: &[u8]) -> Checked<()> {
        let places = &self.places[pd.index()];
        let at_image = |message: String| Diagnostic::error(places.image.clone(), message);
        let arch = self
            .microkit
            .as_ref()
            .map_or(Arch::X86_64, |config| config.arch);
        let elf = loadable::parse_for(arch, program).map_err(refused(&places.image))?;
        let segments = segments(&elf);
        if segments.iter().any(|segment| segment.end > USER_TOP) {
            return Err(at_image(format!(
                "the program ends beyond the last user address, {USER_TOP:#x}"
            )));
        }
        for (map, span) in system[pd].maps.iter().zip(&places.maps) {
            // A map starts and ends on a page, so it shares a page only with a segment that it touches.
            let range = map.vaddr..map.vaddr + system[map.region].size;
            if let Some(segment) = segments
                .iter()
                .find(|s| s.start < range.end && range.start < s.end)
            {
                let message =
                    format!("the map at {range:#x?} overlaps the program's {segment:#x?}");
                return Err(Diagnostic::error(span.clone(), message)
                    .related(places.image.clone(), "the program"));
            }
        }
        if self.microkit.is_none() {
            let full = "the program and its maps leave no 512 GiB free for its stacks and heap";
            let window = read::free_window(system, pd, &segments);
            system[pd].runtime_vaddr = window.ok_or_else(|| at_image(full.into()))?;
        }

        let (symbols, symbols_span) = match &places.symbols {
            Some((path, span)) => {
                let unreadable = |error| {
                    Diagnostic::error(span.clone(), format!("cannot read this file: {error}"))
                };
                (Cow::Owned(fs::read(path).map_err(unreadable)?), span)
            }
            None => (Cow::Borrowed(program), &places.image),
        };
        let symbols = loadable::parse_for(arch, &symbols).map_err(refused(symbols_span))?;
        let check = match self.microkit {
            Some(_) => loadable::check_for_microkit,
            None => loadable::check,
        };
        check(&elf, &symbols, system[pd].stack_size).map_err(refused(&places.image))?;
        for (setvar, span) in system[pd].setvars.iter_mut().zip(&places.setvars) {
            let (name, address) = word_called(&setvar.symbol, span, &symbols, &segments)?;
            setvar.vaddr = address;
            // There it is Microkit's tool that writes the word, and it looks the name up again.
            if self.microkit.is_some() {
                setvar.symbol = name;
            }
        }
        Ok(())
    }
}

fn refused(span: &Span) -> impl FnOnce(Refusal) -> Diagnostic {
    |Refusal { cause, help }| Diagnostic::error(span.clone(), cause).help(help)
}

fn segments(elf: &Elf<'_>) -> Vec<Range<u64>> {
    let loaded = elf.segments().filter(|segment| segment.size() > 0);
    loaded
        .map(|segment| segment.address()..segment.address().saturating_add(segment.size()))
        .collect()
}

/// What `uicom_pd::microkit::var!` puts before a name.
pub(crate) const VAR_PREFIX: &str = "uicom_var.";

/// The symbol and address of the loaded 64-bit word `name`: a `var!`, or else a plain symbol.
fn word_called(
    name: &str,
    span: &Span,
    elf: &Elf<'_>,
    segments: &[Range<u64>],
) -> Checked<(String, u64)> {
    let error = |problem: &str| {
        Diagnostic::error(span.clone(), format!("symbol {} {problem}", quoted(name)))
    };
    let defined = || elf.symbols().filter(ObjectSymbol::is_definition);
    let called = |name: &str| Vec::from_iter(defined().filter(|symbol| symbol.name() == Ok(name)));
    let mut found = called(&format!("{VAR_PREFIX}{name}"));
    if found.is_empty() {
        found = called(name);
    }
    let symbol = match &found[..] {
        [symbol] => symbol,
        [] => {
            let names = defined().filter_map(|symbol| symbol.name().ok());
            return Err(error("is not in the program")
                .help("use it through `microkit::var!`, or as an unmangled static of 8 bytes")
                .suggest(name, names.map(|name| name.trim_start_matches(VAR_PREFIX))));
        }
        _ => return Err(error("is defined more than once in the program")),
    };
    let word = symbol.address()..symbol.address().saturating_add(8);
    if symbol.size() != 8 {
        Err(error(&format!("has {} bytes, not 8", symbol.size())))
    } else if !segments
        .iter()
        .any(|s| s.start <= word.start && word.end <= s.end)
    {
        Err(error("is not in a part of the program that is loaded"))
    } else {
        Ok((symbol.name().unwrap_or(name).into(), word.start))
    }
}
