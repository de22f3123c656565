//! A service that does as little as a call can.

use uicom::{Connection, Handler, Server, Wait};
use uicom_pd::Error;

#[uicom::service]
pub(crate) trait Counter {
    fn next(&mut self, number: u64) -> u64;
}

struct AddOne;

impl Counter for AddOne {
    fn next(&mut self, number: u64) -> u64 {
        number + 1
    }
}

/// Serves one client, until it leaves.
pub(crate) fn serve(connection: Connection, wait: Wait) -> Result<(), Error> {
    let mut server = Server::with_connection(connection, CounterServer::new(AddOne))?;
    server.set_wait(wait)?;
    Ok(server.run()?)
}
