//! Drives whichever network card the machine has.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use uicom_net::{Driver, Part};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let (card, descriptors) = (pd.device("card")?, pd.region("descriptors")?);
    let (rx, tx) = (pd.listen("card-rx")?, pd.listen("card-tx")?);
    Ok(Driver::new(pd, card, descriptors, pd.pool("card")?, rx, tx)?.run()?)
}
