//! What the layout needs to know of a program, and the copy from which it is restarted.

use alloc::vec::Vec;

use object::elf::{PF_W, PT_LOAD};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, Object};

use super::Reset;
use crate::system::SetVar;

/// A protection domain's program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// Whether it was built with `uicom-pd`. Any other is *prebuilt*.
    pub is_uicom: bool,
    /// Whether the system file makes the domain passive.
    pub passive: bool,
    pub(super) entry: u64,
    writable: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Segment {
    address: u64,
    /// Zeros follow these bytes, up to `len`.
    bytes: Vec<u8>,
    len: u64,
}

/// A file is not a program.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a well-formed 64-bit ELF file")]
pub struct ProgramError;

impl Program {
    /// Reads an ELF file, which must already hold everything that the tool writes into it.
    pub fn read(elf: &[u8], passive: bool) -> Result<Self, ProgramError> {
        let file = ElfFile64::<Endianness>::parse(elf).or(Err(ProgramError))?;
        let endian = file.endian();
        let headers = file.elf_program_headers().iter();
        let writable = headers
            .filter(|it| it.p_type(endian) == PT_LOAD && it.p_flags(endian) & PF_W != 0)
            .map(|header| {
                Ok(Segment {
                    address: header.p_vaddr(endian),
                    bytes: header.data(endian, elf).or(Err(ProgramError))?.to_vec(),
                    len: header.p_memsz(endian),
                })
            });
        Ok(Self {
            is_uicom: file.section_by_name(".uicom.version").is_some(),
            passive,
            entry: file.elf_header().e_entry(endian),
            writable: writable.collect::<Result<_, _>>()?,
        })
    }

    /// A list of [`Reset`], and then the bytes that it refers to.
    ///
    /// It leaves out the words in `setvars`, since Microkit's tool writes those later.
    pub(super) fn resets(&self, setvars: &[SetVar]) -> Vec<u8> {
        let mut pieces: Vec<(u64, u64, &[u8])> = Vec::new();
        for segment in &self.writable {
            let zeros = segment.address + segment.bytes.len() as u64;
            let range = segment.address..=segment.address + segment.len;
            let edges = setvars.iter().flat_map(|var| [var.vaddr, var.vaddr + 8]);
            let mut edges: Vec<_> = edges.filter(|edge| range.contains(edge)).collect();
            edges.extend([*range.start(), zeros, *range.end()]);
            edges.sort_unstable();
            edges.dedup();
            for &[start, end] in edges.array_windows() {
                if !setvars.iter().any(|var| var.vaddr == start) {
                    let offset = |address| (address - segment.address) as usize;
                    let bytes = segment.bytes.get(offset(start)..offset(end));
                    pieces.push((start, end - start, bytes.unwrap_or_default()));
                }
            }
        }
        let list_len = (pieces.len() + 1) * size_of::<Reset>();
        let (mut list, mut contents) = (Vec::new(), Vec::new());
        for (address, len, bytes) in pieces {
            let offset = match bytes {
                [] => 0,
                _ => (list_len + contents.len()) as u64,
            };
            list.extend([address, len, offset].map(u64::to_le_bytes).as_flattened());
            contents.extend_from_slice(bytes);
        }
        list.resize(list_len, 0);
        list.append(&mut contents);
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::Value;

    #[test]
    fn a_restart_restores_all_but_the_variables_that_microkit_sets() {
        let program = Program {
            writable: alloc::vec![Segment {
                address: 8,
                bytes: (1..=24).collect(),
                len: 48,
            }],
            ..Program::default()
        };
        let setvars = [16, 40].map(|vaddr| SetVar {
            symbol: "".into(),
            vaddr,
            value: Value::Constant(0),
        });
        let list = program.resets(&setvars);
        let words = list.as_chunks().0.iter();
        let words: Vec<_> = words.map(|&it| u64::from_le_bytes(it) as usize).collect();
        let mut memory = [0xff; 64];
        for &[address, len, offset] in words.as_chunks().0.iter().take_while(|it| it[1] != 0) {
            match offset {
                0 => memory[address..][..len].fill(0),
                _ => memory[address..][..len].copy_from_slice(&list[offset..][..len]),
            }
        }
        let first_of_each_word: Vec<_> = memory.into_iter().step_by(8).collect();
        assert_eq!(first_of_each_word, [0xff, 1, 0xff, 17, 0, 0xff, 0, 0xff]);
    }
}
