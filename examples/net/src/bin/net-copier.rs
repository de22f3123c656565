//! Copies one distrusted client's frames into its own pool, or out of it.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use net::Host;
use uicom_net::{copier, tx_copier};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (host, client) = (Host::of(pd)?, pd.listen(pd.name())?);
    if pd.name().ends_with("-rx") {
        copier::run(pd.reconnecting("rx")?, client, pd.pool(host.pool())?)?;
    } else {
        let (mux, card) = (pd.reconnecting("tx")?, pd.pool("card")?);
        tx_copier::run(mux, client, card, host.sender())?;
    }
    Ok(())
}
