//! Drives the network card, for the one client that is the web server.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use uicom_net::{Driver, Part};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (card, descriptors) = (pd.device("card")?, pd.region("descriptors")?);
    let (frames, rx, tx) = (pd.pool("frames")?, pd.listen("rx")?, pd.listen("tx")?);
    Ok(Driver::new(pd, card, descriptors, frames, rx, tx)?.run()?)
}
