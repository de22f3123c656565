//! Drives the disk, and gives the store its first mebibyte.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use uicom_block::{Error, Partition};
use uicom_pd::Pd;

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let drive = uicom_block::open(pd, "disk")?;
    let partitions = [Partition::range("store", 0..1 << 20)];
    uicom_block::serve(pd.listen("block")?, drive, partitions)
}
