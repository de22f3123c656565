//! Keeping a TCP port for an emulator that has yet to listen on it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

/// A port of 127.0.0.1 that is bound but not listened on. Linux then gives it to nobody who asks
/// for a free one, but lets an emulator name it, since both ask to reuse the address.
pub(crate) struct Reservation {
    address: SocketAddr,
    _socket: TcpListener,
}

impl Reservation {
    pub(crate) fn new() -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        let socket = TcpListener::from(socket);
        Ok(Self {
            address: socket.local_addr()?,
            _socket: socket,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}
