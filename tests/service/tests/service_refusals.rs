//! A server logs the one-way calls that it refuses. This is one test, since a process has one log.

use std::sync::Mutex;

use uicom::{Handler, Server};
use uicom_host::System;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        LINES.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[uicom::service]
#[allow(dead_code, reason = "only its client is used")]
trait Old {
    #[uicom(one_way)]
    fn audit(&mut self, amount: u32);
    #[uicom(one_way)]
    fn withdrawn_method(&mut self, text: &str);
    #[uicom(one_way)]
    fn unchanged(&mut self);
    fn ask(&mut self);
}

#[uicom::service]
trait New {
    #[uicom(one_way)]
    fn audit(&mut self, _amount: u64) {}
    #[uicom(one_way)]
    fn unchanged(&mut self) {}
}

impl New for () {}

#[test]
fn a_refused_one_way_call_is_logged_at_once_by_name_and_cannot_flood_the_log() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let system = System::new();
    let listener = system.domain("bank").listen("bank").unwrap();
    let mut server = Server::new(listener, NewServer::new(())).unwrap();
    let (loud, quiet) = (system.domain("loud"), system.domain("quiet"));
    // The client has gone before the server looks, so it never hears of the refusal.
    let mut logged = |from: uicom_host::Domain, call: fn(&OldClient)| {
        call(&OldClient::new(from.connect("bank").unwrap()));
        server.poll(8);
        std::mem::take(&mut *LINES.lock().unwrap())
    };

    assert_eq!(logged(loud, |old| old.unchanged().unwrap()), [""; 0]);
    assert_eq!(
        logged(loud, |old| old.audit(5).unwrap()),
        [
            "refused loud's one-way call of New::audit: the two ends disagree about the type (1 so far)"
        ]
    );
    assert_eq!(
        logged(loud, |old| old.withdrawn_method("text").unwrap()),
        [
            "refused loud's one-way call of withdrawn_method: the server has no such method (2 so far)"
        ]
    );

    let start = loud.now();
    let flood = (0..200).flat_map(|_| logged(loud, |old| old.audit(5).unwrap()));
    let lines = flood.count() as u64;
    // The first eight, the powers of two, and one for each second that was begun.
    assert!(
        lines <= 6 + 4 + (loud.now() - start).as_secs() + 1,
        "{lines}"
    );
    assert_eq!(logged(quiet, |old| old.audit(5).unwrap()).len(), 1);

    // Nor does a server that is dropped lose one in silence, even behind a call.
    let old = OldClient::new(quiet.connect("bank").unwrap());
    server.poll(8);
    let _asked = old.start_ask().unwrap();
    old.unchanged().unwrap();
    LINES.lock().unwrap().clear();
    drop(server);
    let dropped = "dropped one-way calls from quiet that were sent and have not run";
    assert_eq!(*LINES.lock().unwrap(), [dropped]);

    // Nor a client that connects again, and so has no later call that fails.
    let (shop, shared) = (system.domain("shop"), quiet.reconnecting("shop").unwrap());
    let (_accepted, old) = (
        shop.listen("shop").unwrap().accept(),
        SharedOldClient::new(shared),
    );
    old.unchanged().unwrap();
    shop.crash();
    old.unchanged().unwrap();
    let lost = "one-way calls to shop were sent and have not run: the peer crashed";
    assert!(LINES.lock().unwrap().iter().any(|line| line == lost));
}
