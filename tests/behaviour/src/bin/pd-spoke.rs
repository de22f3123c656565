//! Sleeps until the hub's handler wakes it, and says so.

#![no_std]
#![cfg_attr(not(test), no_main)]

use behaviour::{Numbers, ROUNDS};
use uicom::Wait;
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let mut hub = Numbers::new(pd.listen(pd.name())?.accept()?);
    hub.set_wait(Wait::Block)?;
    for round in 0..ROUNDS {
        hub.wait()?;
        if pd.name() == "a" {
            assert_eq!(hub.call(round)?, round);
            hub.signal()?;
        } else {
            hub.post(round)?;
        }
    }
    assert_eq!(hub.wait(), Err(uicom::Error::Closed));
    Ok(())
}
