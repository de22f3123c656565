//! Taking an address from a DHCP server, and keeping it.

use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::socket::dhcpv4::{Event, RetryConfig, Socket};
use smoltcp::time::{Duration, Instant};

use super::host::{Host, set_of};

pub(crate) const CLIENT_PORT: u16 = 68;
/// How soon to ask again. The first request is often sent before the card's link is up.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Dhcp {
    set: SocketSet<'static>,
    pub(crate) due: Instant,
}

impl Dhcp {
    pub(crate) fn new() -> Self {
        let (mut socket, mut retries) = (Socket::new(), RetryConfig::default());
        (retries.discover_timeout, retries.initial_request_timeout) = (RETRY, RETRY);
        socket.set_retry_config(retries);
        Self {
            set: set_of(socket).expect("a stack needs a heap"),
            due: Instant::ZERO,
        }
    }

    pub(crate) fn receive(&mut self, host: &mut Host, frame: &[u8]) {
        host.deliver(frame, &mut self.set);
        self.due = Instant::ZERO;
    }

    /// Sends what is due, and says whether the host's address or router has changed.
    pub(crate) fn transmit(&mut self, host: &mut Host) -> bool {
        host.dispatch(&mut self.set);
        self.due = host.due(&self.set);
        let lease = match self.set.get_mut::<Socket>(SocketHandle::default()).poll() {
            None => return false,
            Some(Event::Configured(lease)) => Some(lease),
            Some(Event::Deconfigured) => None,
        };
        let (interface, address) = (&mut host.interface, lease.as_ref().map(|it| it.address));
        if let (Some(lost), None) = (interface.ipv4_addr(), address) {
            log::warn!("DHCP: the lease of {lost} has ended");
        }
        interface.update_ip_addrs(|all| *all = address.map(Into::into).into_iter().collect());
        interface.routes_mut().remove_default_ipv4_route();
        if let Some(router) = lease.and_then(|lease| lease.router)
            && (interface.routes_mut().add_default_ipv4_route(router)).is_err()
        {
            log::warn!("DHCP: the table of routes has no room for the router {router}");
        }
        if let Some(address) = address {
            log::info!("DHCP: the address is {address}");
            host.announce(address.address());
        }
        true
    }
}
