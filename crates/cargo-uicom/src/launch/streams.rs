//! Forwarding TCP.
//!
//! Both emulators listen with a backlog of one, so that of many clients that connect at once most
//! would wait for minutes. So the tool takes the connections, and passes them on one at a time.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::relay::Relay;
use super::reservation::Reservation;
use crate::machine::Network;

/// A full backlog ignores an attempt, which the host would repeat only after a second.
const RETRY: Duration = Duration::from_millis(5);

/// Serves the TCP ports of `network`, and replaces them with those for the emulator.
pub(super) fn relay(network: &mut Network, listeners: Vec<TcpListener>) -> io::Result<Vec<Relay>> {
    let forwards = network.forwards.iter_mut().filter(|forward| !forward.udp);
    let relays = forwards.zip(listeners).map(|(forward, listener)| {
        let emulator = Reservation::new()?;
        forward.host = emulator.address().port();
        Relay::start(listener, move |client, ended| {
            join(client, connect(emulator.address(), ended)?)
        })
    });
    relays.collect()
}

fn connect(emulator: SocketAddr, ended: &AtomicBool) -> io::Result<TcpStream> {
    loop {
        match TcpStream::connect_timeout(&emulator, RETRY) {
            Err(error) if error.kind() == ErrorKind::TimedOut && !ended.load(Relaxed) => {}
            result => return result,
        }
    }
}

fn join(client: TcpStream, emulator: TcpStream) -> io::Result<()> {
    let (client, emulator) = (Arc::new(client), Arc::new(emulator));
    for (from, to) in [(client.clone(), emulator.clone()), (emulator, client)] {
        to.set_nodelay(true)?;
        thread::Builder::new().spawn(move || match io::copy(&mut &*from, &mut &*to) {
            Ok(_) => to.shutdown(Shutdown::Write),
            Err(_) => to
                .shutdown(Shutdown::Both)
                .and(from.shutdown(Shutdown::Both)),
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use socket2::{Domain, Socket, Type};

    use super::*;
    use crate::Forward;

    #[test]
    fn a_port_is_kept_until_the_emulator_listens_on_it() -> anyhow::Result<()> {
        let mut network = Network::default();
        network.forwards.push(Forward::to("10.0.2.15:7".parse()?));
        let ports = network.bind_ports()?;
        let _relays = relay(&mut network, ports.tcp)?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, network.forwards[0].host));
        let taken = Socket::new(Domain::IPV4, Type::STREAM, None)?.bind(&address.into());
        assert_eq!(taken.unwrap_err().kind(), ErrorKind::AddrInUse);
        // This asks to reuse the address, as the emulators do.
        TcpListener::bind(address)?;
        Ok(())
    }
}
