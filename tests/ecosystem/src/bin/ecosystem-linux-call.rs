//! Makes a Linux system call from safe code.

#![no_std]
#![cfg_attr(not(test), no_main)]

#[uicom_pd::main]
fn main(pd: uicom_pd::Pd) {
    pd.report_figure("user", rustix::process::getuid().as_raw().into());
}
