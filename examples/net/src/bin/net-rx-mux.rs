//! Gives each received frame to its client.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use net::{HOSTS, Host};
use uicom_net::rx_mux;
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (driver, clients) = (pd.reconnecting("card-rx")?, pd.listen("rx")?);
    Ok(rx_mux::run(
        driver,
        clients,
        pd.pool("card")?,
        &HOSTS.map(Host::route),
    )?)
}
