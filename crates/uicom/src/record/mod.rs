//! Recording in a program's ELF file which methods and message types it uses.
//!
//! The tool compares the records of a system's clients and servers. They lie in the section
//! `.uicom.interfaces`, which is never loaded. Each belongs to a function that is never run, and code
//! that uses the method or the type names that function in a relocation that changes nothing. So the
//! linker keeps a record exactly if it keeps such code, and the code has no instruction more.

pub mod format;
mod section;

use core::marker::PhantomData;

use self::format::{Record, Signature, Usage};
use self::section::{Recorded, keep};

/// A service's trait, as the macro describes it.
pub trait Interface {
    /// Where the trait is, which tells it from another of its name.
    const MODULE: &'static str;
    /// The trait's name.
    const NAME: &'static str;
    /// Its methods.
    const SIGNATURES: &'static [Signature];
}

/// Records that the program calls the method of `I` that has this key.
#[inline(always)]
pub fn calls<I: Interface, const KEY: u64>() {
    method::<I, { Usage::Calls as u8 }, KEY>();
}

/// Records that the program serves it.
#[inline(always)]
pub fn serves<I: Interface, const KEY: u64>() {
    method::<I, { Usage::Serves as u8 }, KEY>();
}

#[inline(always)]
fn method<I: Interface, const USAGE: u8, const KEY: u64>() {
    struct Of<I, const USAGE: u8, const KEY: u64>(PhantomData<I>);

    impl<I: Interface, const USAGE: u8, const KEY: u64> Recorded for Of<I, USAGE, KEY> {
        const RECORD: &'static Record = &{
            let mut index = 0;
            while I::SIGNATURES[index].key != KEY {
                index += 1;
            }
            Record::new(USAGE, [I::MODULE, I::NAME], I::SIGNATURES[index])
        };
    }

    keep::<Of<I, USAGE, KEY>>();
}
