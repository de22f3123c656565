//! Tests of what a Microkit system file grants.

#![no_std]
#![cfg_attr(not(test), no_main)]

mod channels;
mod children;
mod devices;
mod regions;
mod time;

use core::fmt::Display;

use uicom_pd::microkit::{Channel, MessageInfo};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) {
    match pd.region("notice") {
        Ok(_) => behaviour::run(
            pd,
            &[
                channels::TESTS,
                regions::TESTS,
                children::TESTS,
                time::TESTS,
            ],
        ),
        Err(_) => behaviour::run(pd, &[devices::TESTS]),
    }
}

const PARTNER: Channel = Channel::new(1);

fn call(channel: Channel, label: u64, words: &[u64]) -> Result<MessageInfo, Error> {
    Ok(channel.pp_call(&MessageInfo::new(label, words)?)?)
}

#[track_caller]
fn assert_denied<T>(result: Result<T, impl Display>, action: &str) {
    let message = result
        .err()
        .and_then(|error| heapless::format!(200; "{error}").ok());
    let expected = "the system file does not permit it";
    assert_eq!(
        message,
        heapless::format!("\"subject\" cannot {action}: {expected}").ok()
    );
}
