//! The folder of symbols that is kept beside an image.
//!
//! It holds each program's ELF file, which any debugger reads, and an index.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::files::file_name;
use crate::image::Image;

pub(crate) const EXTENSION: &str = "symbols";
const INDEX_FILE: &str = "index.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    /// In hexadecimal, as the log has it.
    build: String,
    /// Each one's file, by the name of its protection domain.
    programs: BTreeMap<String, PathBuf>,
}

/// A folder of symbols, whose index has been read.
pub(crate) struct SymbolFiles {
    pub(crate) folder: PathBuf,
    pub(crate) build: u64,
    programs: BTreeMap<String, PathBuf>,
}

impl Image {
    /// Writes the symbols of the image `file` to `file.symbols`, and gives that path.
    pub(crate) fn keep_symbols_beside(&self, file: &Path) -> Result<PathBuf> {
        let folder = file.with_added_extension(EXTENSION);
        let name = folder.display();
        let is_there = folder.symlink_metadata().is_ok();
        ensure!(
            !is_there || folder.join(INDEX_FILE).is_file(),
            "{name} is in the way of the image's symbols"
        );
        let build = format!("{:016x}", self.build_id()?);
        // The older symbols stay until the new ones are whole.
        let write = || {
            let beside = tempfile::tempdir_in(path::absolute(&folder)?.with_file_name(""))?;
            let new = beside.path().join("new");
            fs::create_dir(&new)?;
            let (mut programs, mut written) = (BTreeMap::new(), BTreeMap::new());
            for (number, (pd, elf)) in self.programs().enumerate() {
                let own = || format!("{number}-{}.elf", file_name(pd).trim_matches('-'));
                let file = written.entry(elf).or_insert_with(own);
                programs.insert(pd.into(), file.clone().into());
            }
            for (elf, file) in written {
                fs::write(new.join(file), elf)?;
            }
            let index = Index {
                format: FORMAT,
                build,
                programs,
            };
            fs::write(new.join(INDEX_FILE), serde_json::to_vec_pretty(&index)?)?;
            if is_there {
                fs::rename(&folder, beside.path().join("old"))?;
            }
            fs::rename(new, &folder)
        };
        write().with_context(|| format!("cannot write {name}"))?;
        Ok(folder)
    }
}

impl SymbolFiles {
    /// `path` is the folder, or the image that it lies beside.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let folder = match path.is_file() {
            true => path.with_added_extension(EXTENSION),
            false => path.into(),
        };
        let file = folder.join(INDEX_FILE);
        let read = || {
            let index: Index = serde_json::from_slice(&fs::read(&file)?)?;
            ensure!(
                index.format == FORMAT,
                "it has format {}, and this tool reads {FORMAT}",
                index.format
            );
            Ok((u64::from_str_radix(&index.build, 16)?, index.programs))
        };
        let (build, programs) =
            read().with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self {
            folder,
            build,
            programs,
        })
    }

    /// Each program's ELF file, by the name of its protection domain.
    pub(crate) fn read(&self) -> Result<Vec<(&str, Vec<u8>)>> {
        let programs = self.programs.iter().map(|(pd, file)| {
            let file = self.folder.join(file);
            let elf = fs::read(&file).with_context(|| format!("cannot read {}", file.display()));
            Ok((pd.as_str(), elf?))
        });
        programs.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_later_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let open = |format| {
            let index = format!(
                r#"{{"format": {format}, "build": "00000000000000ab", "programs": {{"a": "1-a.elf"}}}}"#
            );
            fs::write(folder.path().join(INDEX_FILE), index).unwrap();
            SymbolFiles::open(folder.path())
        };
        fs::write(folder.path().join("1-a.elf"), "x").unwrap();
        let symbols = open(1).unwrap();
        assert_eq!(symbols.build, 0xab);
        assert_eq!(symbols.read().unwrap(), [("a", b"x".to_vec())]);
        assert!(format!("{:#}", open(2).err().unwrap()).contains("it has format 2"));
    }
}
