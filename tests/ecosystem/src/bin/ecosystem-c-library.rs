//! Needs a C library.

#![no_std]
#![cfg_attr(not(test), no_main)]

unsafe extern "C" {
    safe fn getpid() -> i32;
}

#[uicom_pd::main]
fn main(pd: uicom_pd::Pd) {
    pd.report_figure("process", getpid() as u64);
}
