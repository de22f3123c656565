//! Who is on the network, and the store behind the gateway.

#![no_std]
#![forbid(unsafe_code)]

use core::net::Ipv4Addr;

use uicom_net::rx_mux::Route;
use uicom_net::tx_copier::Sender;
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
    /// If it is distrusted, the names of its receive and transmit copiers, which are also those of
    /// their services. It then has a pool of its own name.
    copiers: Option<[&'static str; 2]>,
}

/// The clients.
#[rustfmt::skip]
pub const HOSTS: [Host; 3] = [
    Host { name: "echo-a", number: 15, copiers: None },
    Host { name: "echo-b", number: 16, copiers: Some(["echo-b-rx", "echo-b-tx"]) },
    Host { name: "gateway", number: 17, copiers: Some(["gateway-rx", "gateway-tx"]) },
];

/// The gateway's replies go first. The echo servers take turns, and one has a limit.
pub const SHARES: [Share; 3] = [
    Share::new("gateway-tx").priority(1),
    Share::new("echo-a"),
    Share::new("echo-b-tx").limit(100_000_000),
];

impl Host {
    /// The one that `pd` is, or copies for.
    pub fn of(pd: Pd) -> Result<Self, Error> {
        let is_meant = |host: &Self| pd.name().starts_with(host.name);
        Ok(HOSTS.into_iter().find(is_meant).ok_or("no such host")?)
    }

    /// The pool in which it has its frames.
    pub fn pool(&self) -> &'static str {
        self.copiers.map_or("card", |_| self.name)
    }

    /// Where the receive multiplexer sends its frames.
    pub fn route(self) -> Route<'static> {
        Route::new(self.copiers.map_or(self.name, |[rx, _]| rx), self.mac())
    }

    /// What its transmit copier lets through.
    pub fn sender(&self) -> Sender {
        Sender::new(self.mac()).ipv4(self.address())
    }

    /// Joins the network.
    pub fn stack(&self, pd: Pd) -> Result<Stack, Error> {
        let [rx, tx] = self.copiers.unwrap_or(["rx", "tx"]);
        let (rx, tx) = (pd.reconnecting(rx)?, pd.reconnecting(tx)?);
        let link = Link::new(rx, tx, pd.pool(self.pool())?)?;
        Ok(Stack::new(link, self.mac(), self.address(), 24))
    }

    fn mac(&self) -> [u8; 6] {
        [0x02, 0, 0, 0, 0, self.number]
    }

    fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 0, 2, self.number)
    }
}
