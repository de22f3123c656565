//! Finding Linux system calls in a program for seL4.
//!
//! Programs for x86-64 are compiled for a Linux target, so a crate may believe that it is on Linux,
//! and execute SYSCALL itself. seL4 would take whatever is in RDX for the number of one of its own
//! calls, and safe code could then unmap its memory or delete its capabilities.
//!
//! The two are easy to tell apart. seL4 does not keep the stack pointer over a system call, so code
//! that is written for it restores RSP at once, and code for Linux never does.

use anyhow::{Result, bail};
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Register};
use object::elf::{ET_EXEC, PT_INTERP};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Architecture, LittleEndian as Le, Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::symbols::Symbols;

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Fails if `program`, the binary `name`, is for seL4 and makes a Linux system call.
pub(crate) fn refuse(name: &str, program: &[u8]) -> Result<()> {
    let Some(address) = first_in_program(program)? else {
        return Ok(());
    };
    let mut places = String::new();
    for place in Symbols::new(program)?.places(address)? {
        let source = place
            .source
            .map(|(file, line)| format!(", at {file}:{line}"));
        places += &format!("\n  in {}{}", place.function, source.unwrap_or_default());
    }
    bail!(
        "{name} makes a Linux system call at {address:#x}, which seL4 would take for one of its own\
         {places}\n\
         help: do without that crate, or turn off its features that need an operating system"
    )
}

fn first_in_program(program: &[u8]) -> Result<Option<u64>> {
    let elf = ElfFile64::<Le>::parse(program)?;
    let is_for_linux = elf.elf_header().e_type(Le) != ET_EXEC
        || (elf.elf_program_headers().iter()).any(|header| header.p_type(Le) == PT_INTERP);
    if is_for_linux || elf.architecture() != Architecture::X86_64 {
        return Ok(None);
    }
    for section in elf.sections().filter(|one| one.kind() == SectionKind::Text) {
        let (start, code) = (section.address(), section.data()?);
        // Decoding starts again at each symbol, so that data between functions cannot mislead it.
        let symbols = elf.symbols();
        let symbols = symbols.filter(|symbol| symbol.section_index() == Some(section.index()));
        let offsets = symbols.map(|symbol| symbol.address().saturating_sub(start) as usize);
        let mut edges = Vec::from_iter(offsets.filter(|&offset| offset < code.len()));
        edges.extend([0, code.len()]);
        edges.sort_unstable();
        for &[from, to] in edges.array_windows() {
            if let Some(offset) = first_in_function(&code[from..to]) {
                return Ok(Some(start + from as u64 + offset));
            }
        }
    }
    Ok(None)
}

/// The offset of the first SYSCALL that is not made as seL4's are.
fn first_in_function(code: &[u8]) -> Option<u64> {
    code.array_windows().find(|&&pair| pair == SYSCALL)?;
    let decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut instructions = decoder.into_iter().peekable();
    let restores_stack = |next: &Instruction| {
        matches!(next.code(), Code::Mov_r64_rm64 | Code::Mov_rm64_r64)
            && next.op0_register() == Register::RSP
    };
    while let Some(call) = instructions.find(|one| one.code() == Code::Syscall) {
        if !instructions.peek().is_some_and(restores_stack) {
            return Some(call.ip());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mov r14, rsp; syscall; mov rsp, r14`
    const OF_SEL4: [u8; 8] = [0x49, 0x89, 0xe6, 0x0f, 0x05, 0x4c, 0x89, 0xf4];
    /// `mov eax, 39; syscall; ret`
    const OF_LINUX: [u8; 8] = [0xb8, 39, 0, 0, 0, 0x0f, 0x05, 0xc3];

    #[test]
    fn a_call_of_linux_is_found_among_those_of_sel4() {
        assert_eq!(first_in_function(&OF_SEL4), None);
        assert_eq!(first_in_function(&[OF_SEL4, OF_LINUX].concat()), Some(13));
    }

    #[test]
    fn the_same_bytes_in_an_operand_are_no_call() {
        // `mov eax, 0x50f; ret`
        assert_eq!(first_in_function(&[0xb8, 0x0f, 0x05, 0, 0, 0xc3]), None);
    }
}
