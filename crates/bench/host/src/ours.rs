//! uicom through its public API, with the server in a process of its own.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use uicom::{Channel, Connection, Geometry, Handler, Server, Wait};
use uicom_host::{Domain, System};

use crate::round::{Round, STREAM_BATCH, STREAM_DEPTH, Sink, Words};

/// The same room as rtrb's ring has: in slots as large as its chunks, and in slots of one message.
const STREAM: Geometry = Geometry::new(
    STREAM_BATCH * size_of::<Words>(),
    STREAM_DEPTH / STREAM_BATCH,
);
const UNPACKED: Geometry = Geometry::new(size_of::<Words>(), STREAM_DEPTH);

#[uicom::service]
trait Counter {
    fn next(&mut self, number: u64) -> u64;
}

struct Answers;

impl Counter for Answers {
    fn next(&mut self, number: u64) -> u64 {
        number + 1
    }
}

pub(crate) fn call(round: &mut Round) -> Result<()> {
    with_server("call", round, |round, connection| {
        let mut client = CounterClient::new(connection);
        round.calls(|number| client.next(number).expect("the server answers"));
    })
}

pub(crate) fn channel(round: &mut Round) -> Result<()> {
    with_server("channel", round, |round, connection| {
        let mut channel = Channel::<u64>::new(connection);
        round.calls(|number| channel.call(number).expect("the server answers"));
    })
}

pub(crate) fn stream(service: &str, round: &mut Round) -> Result<()> {
    with_server(service, round, |round, connection| {
        let mut channel = Channel::<Words, ()>::new(connection);
        round.stream(|messages| channel.post_batch(messages).expect("the server takes them"));
    })
}

/// The server's process, which ends when its client has gone.
pub(crate) fn serve(service: &str) -> Result<()> {
    let mut listener = Domain::inherited()?.listen(service)?;
    let connection = listener.accept()?;
    connection.set_wait(Wait::Poll)?;
    match service {
        "call" => {
            let mut server = Server::with_connection(connection, CounterServer::new(Answers))?;
            server.set_wait(Wait::Poll)?;
            server.run()?;
        }
        "channel" => {
            let mut channel = Channel::<u64>::new(connection);
            while channel.await_call(|number| number + 1).is_ok() {}
        }
        _ => {
            let (mut channel, mut sink) = (Channel::<(), Words>::new(connection), Sink::default());
            while (channel.recv_batch(STREAM_BATCH, |words| sink.take(words))).is_ok() {}
            sink.check();
        }
    }
    Ok(())
}

fn system() -> System {
    let system = System::with_processes();
    system.set_options("call", Geometry::DEFAULT);
    system.set_options("channel", Geometry::DEFAULT);
    system.set_options("stream", STREAM);
    system.set_options("unpacked", UNPACKED);
    system
}

fn with_server(
    service: &str,
    round: &mut Round,
    client: impl FnOnce(&mut Round, Connection),
) -> Result<()> {
    let (system, mut command) = (system(), Command::new(env::current_exe()?));
    command.arg(service).arg(round.peer_core.to_string());
    let mut server = system.spawn_process(service, command)?;
    let connection = system.domain("client").connect(service)?;
    connection.set_wait(Wait::Poll)?;
    client(round, connection);
    ensure!(server.wait()?.success(), "the server failed");
    Ok(())
}
