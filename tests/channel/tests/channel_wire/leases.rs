//! An argument that is read in place keeps its slot for as long as its method runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use channel_tests::wire::Half;
use uicom::platform::Role;
use uicom::{Error, Geometry, Handler, Lease, Reply, Server};

use crate::tapped;
use crate::values::connected;

#[uicom::service]
trait Reader {
    fn now(&mut self, bytes: Lease<'_>);
    fn later(&mut self, bytes: Lease<'_>, reply: Reply<()>);
    #[uicom(one_way)]
    fn never(&mut self, bytes: Lease<'_>);
    fn echo<'a>(&mut self, bytes: Lease<'a>) -> Lease<'a> {
        bytes
    }
}

struct With<F>(F);

impl<F: FnMut(Lease<'_>)> Reader for With<F> {
    fn now(&mut self, bytes: Lease<'_>) {
        self.0(bytes);
    }

    fn later(&mut self, bytes: Lease<'_>, _: Reply<()>) {
        self.0(bytes);
    }

    fn never(&mut self, bytes: Lease<'_>) {
        self.0(bytes);
    }
}

fn serve_one(connection: uicom::Connection, method: impl FnMut(Lease<'_>)) {
    let service = ReaderServer::new(With(method));
    Server::with_connection(connection, service)
        .unwrap()
        .poll(1);
}

fn to_vec(lease: Lease<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    lease.for_each_piece(|piece| {
        assert!(bytes.len().is_multiple_of(64));
        bytes.extend(piece);
    });
    bytes
}

#[test]
fn a_lease_gives_its_bytes_and_no_others() {
    for len in [0, 1, 127, 128, 129, 700] {
        let sent = Vec::from_iter((0..len).map(|index| (index % 251) as u8));
        let check = |lease: Lease<'_>| {
            assert_eq!((lease.len(), to_vec(lease)), (len, sent.clone()));
            let mut half = vec![0; len - len / 2];
            assert_eq!(lease.read_bytes(len / 2, &mut half), Ok(()));
            assert_eq!(half, sent[len / 2..]);
            for past in [len, usize::MAX] {
                assert_eq!(lease.read_bytes(past, &mut [0]), Err(Error::OutOfRange));
            }
        };
        connected(Geometry::new(800, 2), |client, server, _| {
            let mut client = ReaderClient::new(client);
            let read = client.start_now((&sent).into()).unwrap();
            let echo = client.start_echo((&sent).into()).unwrap();
            let mut server =
                Server::with_connection(server, ReaderServer::new(With(check))).unwrap();
            server.poll(2);
            assert_eq!(read.wait(&mut client), Ok(()));
            check(echo.wait(&mut client).unwrap());
        });
    }
}

#[test]
fn a_slot_is_freed_only_when_its_lease_is_over() {
    let starts: [fn(&ReaderClient, Lease<'_>); 3] = [
        |client, bytes| drop(client.start_now(bytes).unwrap()),
        |client, bytes| drop(client.start_later(bytes).unwrap()),
        |client, bytes| client.never(bytes).unwrap(),
    ];
    for start in starts {
        let geometry = Geometry::new(48, 1);
        connected(geometry, |client, server, words| {
            let freed = || words[Half::of(Role::Server, geometry).taken].load(Relaxed) as u32;
            let (client, mut during) = (ReaderClient::new(client), None);
            start(&client, b"bytes".into());
            serve_one(server, |_| during = Some(freed()));
            assert_eq!((during, freed()), (Some(0), 1));
        });
    }
}

#[test]
#[cfg_attr(miri, ignore = "it makes system calls")]
fn a_call_whose_server_dies_in_a_lease_may_have_run_and_the_next_has_not() {
    let (client, server) = (
        uicom_host::Domain::new("client"),
        uicom_host::Domain::new("server"),
    );
    let (ours, theirs) = client.connect_to(server, Geometry::new(48, 2));
    let mut client = ReaderClient::new(ours);
    let calls = [(); 2].map(|()| client.start_now(b"".into()).unwrap());
    let (mut calls, mut outcomes) = (Some(calls), Vec::new());
    serve_one(theirs, |_| {
        server.crash();
        let failures = calls
            .take()
            .unwrap()
            .map(|call| call.wait(&mut client).unwrap_err());
        outcomes.extend(failures.map(|failed| (failed.error(), failed.may_have_run())));
    });
    assert_eq!(
        outcomes,
        [(Error::PeerCrashed, true), (Error::PeerCrashed, false)]
    );
}

#[test]
#[cfg_attr(miri, ignore = "it makes system calls")]
fn a_method_that_panics_gives_the_slot_back() {
    let (client, server, _) = tapped(Geometry::new(48, 1));
    let service = ReaderServer::new(With(|_: Lease<'_>| panic!("on purpose")));
    let (client, mut server) = (
        ReaderClient::new(client),
        Server::with_connection(server, service).unwrap(),
    );
    client.never(b"".into()).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| server.poll(1))).is_err());
    assert_eq!(
        client.never_until(b"".into(), std::time::Duration::ZERO),
        Ok(())
    );
}
