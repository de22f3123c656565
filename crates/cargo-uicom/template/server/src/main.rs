//! Serves the counter.

#![no_std]
#![cfg_attr(not(test), no_main)]

use interface::{Counter, CounterServer, Overflow};
use uicom_pd::{Error, Pd};

#[derive(Default)]
struct Total(u64);

impl Counter for Total {
    fn add(&mut self, amount: u64) -> Result<u64, Overflow> {
        self.0 = self.0.checked_add(amount).ok_or(Overflow)?;
        Ok(self.0)
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    log::info!("serving on core {}", pd.cpu());
    let server = CounterServer::new(Total::default());
    Ok(pd.listen("counter")?.serve(server)?)
}

#[cfg(test)]
mod tests {
    use interface::CounterClient;
    use uicom_host::System;

    use super::*;

    /// The real `main`, with the grants and the message sizes of the system file.
    #[test]
    fn an_overflow_leaves_the_total_alone() {
        let system = System::from_file("../@NAME@.system").unwrap();
        system.spawn("server", main);
        let client = Pd::from(system.domain("client"));

        let mut counter = CounterClient::new(client.connect("counter").unwrap());
        assert_eq!(counter.add(1).unwrap(), Ok(1));
        assert_eq!(counter.add(u64::MAX).unwrap(), Err(Overflow));
        assert_eq!(counter.add(1).unwrap(), Ok(2));
    }
}
