//! uicom through its public API, with the server in a process of its own.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use uicom::{Channel, Connection, Geometry, Handler, Lease, Server, Wait};
use uicom_host::{Domain, System};

use crate::payload::{next_number, word};
use crate::round::{Round, STREAM_BATCH, STREAM_DEPTH, Sink, Words};

/// The same room as rtrb's ring has: in slots as large as its chunks, and in slots of one message.
const STREAM: Geometry = Geometry::new(
    STREAM_BATCH * size_of::<Words>(),
    STREAM_DEPTH / STREAM_BATCH,
);
const UNPACKED: Geometry = Geometry::new(size_of::<Words>(), STREAM_DEPTH);
/// One payload is under way at a time, as with iceoryx2's buffer of one.
const PAYLOAD: Geometry = Geometry::new(4 + (64 << 10), 1);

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

#[uicom::service]
trait Reader {
    fn next(&mut self, payload: Lease<'_>) -> u64;
}

impl Reader for Answers {
    fn next(&mut self, payload: Lease<'_>) -> u64 {
        let mut sum = 0;
        payload.for_each_piece(|piece| {
            let words = piece.as_chunks().0.iter().copied();
            sum += words.map(u64::from_le_bytes).sum::<u64>();
        });
        next_number(sum, payload.len() / 8)
    }
}

pub(crate) fn payload<const LEN: usize>(round: &mut Round) -> Result<()> {
    with_server("payload", round, |round, connection| {
        let (mut client, mut words) = (ReaderClient::new(connection), vec![[0; 8]; LEN / 8]);
        round.calls(|number| {
            for (index, place) in words.iter_mut().enumerate() {
                *place = word(number, index).to_le_bytes();
            }
            (client.next(words.as_flattened().into())).expect("the server answers")
        });
    })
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

pub(crate) fn single(round: &mut Round) -> Result<()> {
    with_server("single", round, |round, connection| {
        let mut channel = Channel::<Words, ()>::new(connection);
        let mut post = |words| channel.post(words).expect("the server takes it");
        round.stream(|messages| messages.for_each(&mut post));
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
        "payload" => {
            let mut server = Server::with_connection(connection, ReaderServer::new(Answers))?;
            server.set_wait(Wait::Poll)?;
            server.run()?;
        }
        "channel" => {
            let mut channel = Channel::<u64>::new(connection);
            while channel.await_call(|number| number + 1).is_ok() {}
        }
        "single" => {
            let (mut channel, mut sink) = (Channel::<(), Words>::new(connection), Sink::default());
            while channel.recv().map(|words| sink.take(words)).is_ok() {}
            sink.check();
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
    system.set_options("payload", PAYLOAD);
    system.set_options("single", Geometry::DEFAULT);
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
