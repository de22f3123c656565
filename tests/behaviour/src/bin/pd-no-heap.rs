//! Allocates, though the system file gives it no heap.

#![no_std]
#![cfg_attr(not(test), no_main)]

extern crate alloc;

use uicom_pd::Pd;

#[uicom_pd::main]
fn main(_: Pd) {
    core::hint::black_box(alloc::vec![1_u8]);
}
