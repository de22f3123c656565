//! A guest that reaches out to servers of the test's own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;

use anyhow::{Context, Result};
use cargo_uicom::{Emulator, Forward, Project, Reach, Suite};

use crate::PATIENCE;

#[test]
fn a_guest_reaches_the_named_ports_of_the_host_and_no_others() -> Result<()> {
    let any = (Ipv4Addr::LOCALHOST, 0);
    let [named_tcp, other_tcp] = [TcpListener::bind(any)?, TcpListener::bind(any)?];
    let [named_udp, other_udp] = [UdpSocket::bind(any)?, UdpSocket::bind(any)?];

    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let project = Project::containing(folder)?;
    let mut suite: Suite = project.guest("io::device")?;
    (suite.name, suite.system) = (
        "io::gateway::dialer".into(),
        Some(folder.join("dialer.system")),
    );
    let mut machine = suite.machine(Emulator::Qemu);
    let (network, orders) = (
        machine.network.insert(Default::default()),
        "10.0.2.15:8".parse()?,
    );
    network.forwards.push(Forward::to(orders));
    network
        .reach
        .push(Reach::Tcp(named_tcp.local_addr()?.port()));
    network
        .reach
        .push(Reach::Udp(named_udp.local_addr()?.port()));
    let image = project.build(&suite)?;
    let mut run = image.boot(&machine)?;
    run.wait_for("dialing from 10.0.2.15")?;
    let orders = run.tcp_port(orders).context("it is forwarded")?;
    let order = |letter: u8, port: u16| -> io::Result<()> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, orders))?;
        stream.write_all(&[&[letter][..], &port.to_be_bytes()].concat())
    };

    order(b't', other_tcp.local_addr()?.port())?;
    assert!(run.wait_for("heard")?.ends_with("refused the connection"));
    order(b't', named_tcp.local_addr()?.port())?;
    let (mut stream, mut text) = (named_tcp.accept()?.0, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.read_to_string(&mut text)?;
    assert_eq!(text, "ping");
    stream.write_all(b"pong")?;
    assert!(run.wait_for("heard")?.ends_with("pong"));

    order(b'u', other_udp.local_addr()?.port())?;
    order(b'u', named_udp.local_addr()?.port())?;
    named_udp.set_read_timeout(Some(PATIENCE))?;
    named_udp.send_to(b"back", named_udp.recv_from(&mut [0; 4])?.1)?;
    order(b'r', 0)?;
    assert!(run.wait_for("heard")?.ends_with("back"));

    other_tcp.set_nonblocking(true)?;
    other_udp.set_nonblocking(true)?;
    let errors = [other_tcp.accept().err(), other_udp.recv(&mut [0; 4]).err()];
    assert_eq!(
        errors.map(|it| Some(it?.kind())),
        [Some(ErrorKind::WouldBlock); 2]
    );
    Ok(())
}
