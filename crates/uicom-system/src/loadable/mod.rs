//! Whether a program expects anything of its loader that it would not get.
//!
//! The root task maps a program's segments and jumps to its entry point. `uicom-pd` then runs its
//! constructors and destructors. Whatever else an ELF file can ask for is refused here, by name.

use std::ops::Range;

use object::elf;
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol};

use crate::board::Arch;

pub(crate) type Elf<'a> = ElfFile64<'a, Endianness>;

/// The section in which `uicom-pd` gives its version. Unlike a symbol, it survives `strip`.
const VERSION_SECTION: &str = ".uicom.version";
/// Describes the unwinding of stacks, as `PT_GNU_EH_FRAME` does.
const PT_GNU_SFRAME: u32 = 0x6474_e554;
/// Lists the extensions that a RISC-V program uses.
const PT_RISCV_ATTRIBUTES: u32 = 0x7000_0003;
/// The tables of functions that start-up code calls, each with its type of section. A linker marks
/// the table `NAME` with `__NAME_start` and `__NAME_end` if, and only if, some code refers to those.
const TABLES: [(&str, u32); 3] = [
    ("preinit_array", elf::SHT_PREINIT_ARRAY),
    ("init_array", elf::SHT_INIT_ARRAY),
    ("fini_array", elf::SHT_FINI_ARRAY),
];
/// What Microkit's tool writes into every program.
const MICROKIT_SYMBOLS: [&str; 6] = [
    "microkit_name",
    "microkit_passive",
    "microkit_irqs",
    "microkit_notifications",
    "microkit_pps",
    "microkit_ioports",
];
const LINK_STATICALLY: &str = "link it with -static -no-pie -nostdlib";

/// Why a program cannot be loaded, and the way out.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) cause: String,
    pub(crate) help: &'static str,
}

fn refuse<T>(cause: impl Into<String>, help: &'static str) -> Result<T, Refusal> {
    let cause = cause.into();
    Err(Refusal { cause, help })
}

/// Reads an executable for x86-64.
pub(crate) fn parse(bytes: &[u8]) -> Result<Elf<'_>, Refusal> {
    parse_for(Arch::X86_64, bytes)
}

/// Reads an executable for `arch`.
pub(crate) fn parse_for(arch: Arch, bytes: &[u8]) -> Result<Elf<'_>, Refusal> {
    let (wanted, build) = match arch {
        Arch::Aarch64 => (Architecture::Aarch64, "build it for AArch64"),
        Arch::Riscv64 => (Architecture::Riscv64, "build it for RISC-V"),
        Arch::X86_64 => (Architecture::X86_64, "build it for x86-64"),
    };
    let elf = Elf::parse(bytes)
        .or_else(|cause| refuse(format!("this is not a 64-bit ELF file: {cause}"), build))?;
    let machine = elf.architecture();
    if machine != wanted {
        return refuse(
            format!("this program is for {machine:?}, not {arch}"),
            build,
        );
    }
    if !elf.is_little_endian() {
        return refuse("this program is big-endian", build);
    }
    let cause = match elf.elf_header().e_type(elf.endian()) {
        elf::ET_EXEC => return Ok(elf),
        elf::ET_DYN => "this program is not linked at fixed addresses (ET_DYN)",
        elf::ET_REL => "this is an object file (ET_REL), not a linked program",
        _ => "this ELF file is not an executable (ET_EXEC)",
    };
    refuse(cause, LINK_STATICALLY)
}

/// Checks `program`, whose symbols are in `symbols`. Its main thread gets `stack_size` bytes.
pub(crate) fn check(program: &Elf<'_>, symbols: &Elf<'_>, stack_size: u64) -> Result<(), Refusal> {
    check_headers(program, symbols, stack_size)?;
    check_segments(program)?;
    let has_runtime = check_runtime(program, symbols)?;
    check_sections(program, symbols, has_runtime)?;
    if address(symbols, "__stack_chk_fail").is_some()
        && address(symbols, "__stack_chk_guard").is_none()
    {
        return refuse(
            "this program's stack protector (__stack_chk_fail) reads thread-local storage, which is not supported",
            "compile it with -fno-stack-protector, or with -mstack-protector-guard=global",
        );
    }
    Ok(())
}

/// Like [`check`], for Microkit. A program without `uicom-pd` gets what Microkit gives any other.
pub(crate) fn check_for_microkit(
    program: &Elf<'_>,
    symbols: &Elf<'_>,
    stack_size: u64,
) -> Result<(), Refusal> {
    if let Some(missing) = MICROKIT_SYMBOLS
        .iter()
        .find(|name| address(symbols, name).is_none())
    {
        return refuse(
            format!("this program has no symbol {missing}, so it is not built for Microkit"),
            "link it with the SDK's libmicrokit.a, and keep its symbols; or name a binary of this workspace",
        );
    }
    match check_runtime(program, symbols)? {
        true => check(program, symbols, stack_size),
        false => check_segments(program),
    }
}

fn check_headers(program: &Elf<'_>, symbols: &Elf<'_>, stack_size: u64) -> Result<(), Refusal> {
    let endian = program.endian();
    for header in program.elf_program_headers() {
        let size = header.p_memsz(endian);
        match header.p_type(endian) {
            elf::PT_INTERP | elf::PT_DYNAMIC => {
                let library = needed_library(program).map(|name| format!(", and needs {name:?}"));
                let library = library.unwrap_or_default();
                let cause = "this program is linked dynamically (PT_INTERP or PT_DYNAMIC)";
                return refuse(format!("{cause}{library}"), LINK_STATICALLY);
            }
            elf::PT_TLS if size > 0 => {
                let variable = such_as(symbols, elf::STT_TLS);
                return refuse(
                    format!("thread-local storage (PT_TLS) is not supported{variable}"),
                    "use an ordinary static, and no C library that is made for Linux",
                );
            }
            elf::PT_GNU_STACK if header.p_flags(endian) & elf::PF_X != 0 => {
                return refuse(
                    "this program asks for an executable stack (PT_GNU_STACK)",
                    "if it runs no code there, link it with -z noexecstack",
                );
            }
            elf::PT_GNU_STACK if size > stack_size => {
                return refuse(
                    format!(
                        "this program asks for a stack of {size:#x} bytes (PT_GNU_STACK), and gets {stack_size:#x}"
                    ),
                    "raise the protection domain's stack_size",
                );
            }
            elf::PT_LOAD | elf::PT_GNU_RELRO | elf::PT_GNU_STACK | elf::PT_TLS => {}
            // These only describe the program.
            elf::PT_NULL | elf::PT_NOTE | elf::PT_PHDR => {}
            elf::PT_GNU_EH_FRAME | elf::PT_GNU_PROPERTY | PT_GNU_SFRAME => {}
            PT_RISCV_ATTRIBUTES if program.architecture() == Architecture::Riscv64 => {}
            other => {
                return refuse(
                    format!("this program has a program header of the unknown type {other:#x}"),
                    "`readelf --segments` shows it",
                );
            }
        }
    }
    Ok(())
}

fn check_segments(program: &Elf<'_>) -> Result<(), Refusal> {
    const LINK_AGAIN: &str = "the file is damaged, or its linker script is wrong";
    let (endian, entry) = (program.endian(), program.entry());
    let (mut loaded, mut can_start) = (Vec::new(), false);
    for header in program.elf_program_headers() {
        if header.p_type(endian) != elf::PT_LOAD {
            continue;
        }
        let (start, size) = (header.p_vaddr(endian), header.p_memsz(endian));
        let range = start..start.saturating_add(size);
        if header.p_filesz(endian) > size || header.data(endian, program.data()).is_err() {
            let cause = format!("the file's bytes do not fit the segment at {range:#x?}");
            return refuse(cause, LINK_AGAIN);
        }
        can_start |= range.contains(&entry) && header.p_flags(endian) & elf::PF_X != 0;
        loaded.extend((size > 0).then_some(range));
    }
    loaded.sort_by_key(|range| range.start);
    if let Some([a, b]) = loaded.array_windows().find(|[a, b]| b.start < a.end) {
        let cause = format!("the segments at {a:#x?} and {b:#x?} overlap");
        return refuse(cause, LINK_AGAIN);
    }
    if !can_start {
        return refuse(
            format!("the entry point, {entry:#x}, is in no executable segment"),
            "use #[uicom_pd::main], or define _start",
        );
    }
    Ok(())
}

/// Says whether the program has `uicom-pd`. That reads the root task's records, whose layout may
/// change with any version.
fn check_runtime(program: &Elf<'_>, symbols: &Elf<'_>) -> Result<bool, Refusal> {
    const OURS: &str = env!("CARGO_PKG_VERSION");
    let is_of_runtime = |name: &str| name == "__uicom_main" || name.contains("8uicom_pd");
    let theirs = match program.section_by_name(VERSION_SECTION) {
        Some(section) => match section.data().unwrap_or_default() {
            version if version == OURS.as_bytes() => return Ok(true),
            version => format!("uicom-pd {}", version.escape_ascii()),
        },
        None if (symbols.symbols()).any(|symbol| symbol.name().is_ok_and(is_of_runtime)) => {
            "an earlier uicom-pd".into()
        }
        None => return Ok(false),
    };
    refuse(
        format!("this program was built with {theirs}, and the root task is of {OURS}"),
        "build it again",
    )
}

fn check_sections(program: &Elf<'_>, symbols: &Elf<'_>, has_runtime: bool) -> Result<(), Refusal> {
    let endian = program.endian();
    for section in program.sections().filter(|section| section.size() > 0) {
        let header = section.elf_section_header();
        if header.sh_flags(endian) & u64::from(elf::SHF_ALLOC) == 0 {
            continue;
        }
        let (name, kind) = (section.name().unwrap_or_default(), header.sh_type(endian));
        let range = section.address()..section.address().saturating_add(section.size());
        // What follows a second dot is a priority.
        let stem = name.split('.').nth(1).unwrap_or_default();
        let table = TABLES
            .iter()
            .find(|table| table.1 == kind || table.0 == stem);
        if let Some((table, _)) = table {
            let is_run = match bounds(symbols, table) {
                Some(bounds) => bounds.start <= range.start && range.end <= bounds.end,
                None => has_runtime && name.strip_prefix('.') == Some(table),
            };
            if !is_run {
                return refuse(
                    format!(
                        "nothing would run the functions in {name:?}: no symbols __{table}_start and __{table}_end enclose it"
                    ),
                    "uicom-pd runs them; other start-up code must do so itself, and keep those symbols",
                );
            }
        } else if matches!(kind, elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR) {
            let function = such_as(symbols, elf::STT_GNU_IFUNC);
            return refuse(
                format!("relocations ({name:?}) and ifuncs are not supported{function}"),
                "call the function through a pointer that a constructor sets",
            );
        } else if matches!(stem, "ctors" | "dtors")
            // Some linker scripts put the entry point's code there.
            || matches!(name, ".init" | ".fini") && !range.contains(&program.entry())
        {
            return refuse(
                format!("nothing would run what is in {name:?}"),
                "list the functions in .init_array or .fini_array, as -fuse-init-array does",
            );
        }
    }
    Ok(())
}

fn bounds(symbols: &Elf<'_>, table: &str) -> Option<Range<u64>> {
    let [start, end] = ["start", "end"].map(|edge| address(symbols, &format!("__{table}_{edge}")));
    Some(start?..end?)
}

fn address(symbols: &Elf<'_>, name: &str) -> Option<u64> {
    let symbol = symbols.symbol_by_name(name)?;
    (!symbol.is_undefined()).then(|| symbol.address())
}

/// The end of a message: the name of a symbol of the type `kind`, if there is one.
fn such_as(symbols: &Elf<'_>, kind: u8) -> String {
    let mut of_kind = (symbols.symbols()).filter(|symbol| symbol.elf_symbol().st_type() == kind);
    let name = of_kind.find_map(|symbol| symbol.name().ok());
    name.map(|name| format!(": this program has {name:?}"))
        .unwrap_or_default()
}

/// The first shared library that a program names.
fn needed_library(program: &Elf<'_>) -> Option<String> {
    let (endian, data, sections) = (
        program.endian(),
        program.data(),
        program.elf_section_table(),
    );
    let (entries, strings) = sections.dynamic(endian, data).ok()??;
    let needed = (entries.iter()).find(|entry| entry.tag32(endian) == Some(elf::DT_NEEDED))?;
    let name = needed.string(endian, sections.strings(endian, data, strings).ok()?);
    Some(String::from_utf8_lossy(name.ok()?).into())
}

#[cfg(test)]
mod tests;
