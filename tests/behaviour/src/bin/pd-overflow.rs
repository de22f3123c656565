//! A handler that recurses without end.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::hint::black_box;

use behaviour::Chore;
use uicom::Progress;
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    Ok(pd.install(Chore(pd, || descend(&[0; 64])))?.join()?)
}

fn descend(above: &[u64; 64]) -> Progress {
    match black_box(true) {
        true => black_box(descend(&black_box(*above))),
        false => Progress::Done,
    }
}
