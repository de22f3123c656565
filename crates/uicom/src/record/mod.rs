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
use crate::message::{Message, OwnedMessage, Part, Shape};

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

/// Records that the program sends a `T` over a channel.
#[inline(always)]
pub(crate) fn sends<T: OwnedMessage>() {
    message::<T, { Usage::Sends as u8 }>();
}

/// Records that it receives one.
#[inline(always)]
pub(crate) fn receives<T: OwnedMessage>() {
    message::<T, { Usage::Receives as u8 }>();
}

/// Records that it publishes a topic of `T`.
#[inline(always)]
pub(crate) fn publishes<T: OwnedMessage>() {
    message::<T, { Usage::Publishes as u8 }>();
}

/// Records that it subscribes to one.
#[inline(always)]
pub(crate) fn subscribes<T: OwnedMessage>() {
    message::<T, { Usage::Subscribes as u8 }>();
}

#[inline(always)]
fn message<T: OwnedMessage, const USAGE: u8>() {
    struct Of<T, const USAGE: u8>(PhantomData<T>);

    impl<T: OwnedMessage, const USAGE: u8> Recorded for Of<T, USAGE> {
        const RECORD: &'static Record = &{
            let shape: Shape = <T as Message>::SHAPE;
            let signature = Signature {
                name: "",
                style: "",
                key: shape.hash(),
                size: match shape.max_size() {
                    Some(size) => size,
                    None => 0,
                },
                parts: const { &[Part::new("", <T as Message>::SHAPE)] },
            };
            Record::new(USAGE, ["", ""], signature)
        };
    }

    keep::<Of<T, USAGE>>();
}
