//! Decides whose frame is transmitted next.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use net::SHARES;
use uicom_net::tx_mux;
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (driver, clients) = (pd.reconnecting("card-tx")?, pd.listen("tx")?);
    Ok(tx_mux::run(driver, clients, &SHARES)?)
}
