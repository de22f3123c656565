//! Who is on the network, and the store behind the gateway.

#![no_std]
#![forbid(unsafe_code)]

use core::net::Ipv4Addr;

use uicom::{Connection, Wait};
use uicom_net::rx_mux::Route;
use uicom_net::tx_mux::Share;
use uicom_net::{Link, Stack};
use uicom_pd::{Error, Pd};

/// The store has no room for the entry.
#[derive(Clone, Copy, Debug, uicom::Message)]
pub struct Full;

/// A key-value store.
#[uicom::service]
pub trait Kv {
    /// The value of `key`, if it has one.
    fn get(&mut self, key: &str) -> Option<&[u8]>;
    /// Gives `key` a value.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Full>;
    /// Removes `key`, and says whether it was there.
    fn remove(&mut self, key: &str) -> bool;
}

/// A client, with addresses and a TCP/IP stack of its own.
pub struct Host {
    name: &'static str,
    /// The last byte of both its addresses.
    number: u8,
    /// If it is distrusted, its copier's name, which is also that of the copier's service. It then
    /// has a pool of its own name.
    copier: Option<&'static str>,
}

/// The clients.
#[rustfmt::skip]
pub const HOSTS: [Host; 3] = [
    Host { name: "echo-a", number: 15, copier: None },
    Host { name: "echo-b", number: 16, copier: Some("echo-b-rx") },
    Host { name: "gateway", number: 17, copier: Some("gateway-rx") },
];

/// The gateway's replies go first. The echo servers take turns, and one has a limit.
pub const SHARES: [Share; 3] = [
    Share::new("gateway").priority(1),
    Share::new("echo-a"),
    Share::new("echo-b").limit(100_000_000),
];

impl Host {
    /// The one that `pd` is, or copies for.
    pub fn of(pd: Pd) -> Result<Self, Error> {
        let is_meant = |host: &Self| host.name == pd.name() || host.copier == Some(pd.name());
        Ok(HOSTS.into_iter().find(is_meant).ok_or("no such host")?)
    }

    /// The pool in which it has its frames.
    pub fn pool(&self) -> &'static str {
        self.copier.map_or("card", |_| self.name)
    }

    /// Where the receive multiplexer sends its frames.
    pub fn route(self) -> Route<'static> {
        Route::new(self.copier.unwrap_or(self.name), self.mac())
    }

    /// Joins the network.
    pub fn stack(&self, pd: Pd) -> Result<Stack, Error> {
        let rx = connect(pd, self.copier.unwrap_or("rx"))?;
        let link = Link::new(rx, connect(pd, "tx")?, pd.pool(self.pool())?)?;
        let address = Ipv4Addr::new(10, 0, 2, self.number);
        Ok(Stack::new(link, self.mac(), address, 24))
    }

    fn mac(&self) -> [u8; 6] {
        [0x02, 0, 0, 0, 0, self.number]
    }
}

/// Nine domains share two cores, so one that spun would only keep the next from its work.
pub fn connect(pd: Pd, service: &str) -> Result<Connection, Error> {
    let connection = pd.connect(service)?;
    connection.set_wait(Wait::Block)?;
    Ok(connection)
}
