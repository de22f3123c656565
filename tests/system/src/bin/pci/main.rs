//! Drivers of QEMU's PCI devices. The name of the domain chooses the part that it plays.

#![no_std]
#![cfg_attr(not(test), no_main)]

mod edu;
mod granted;
mod ports;
mod second;

use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    match pd.name() {
        "first" => granted::tests(pd),
        "second" => second::obey(pd),
        _ => ports::tests(pd),
    }
}
