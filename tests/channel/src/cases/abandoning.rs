//! A set-up that is cut short gives the root task back all that it took.

use sel4_abi::cap::Endpoint;
use serde::Deserialize;
use uicom::Error;
use uicom_pd::internal::resources;
use uicom_plan::boot::slot;
use uicom_plan::protocol::{self, MAX_MESSAGE, REQUEST_LABEL, Refusal, Request};
use zerocopy::IntoBytes;

use crate::stage::{Numbers, Stage};

cases! {
    Alike: a_set_up_that_is_abandoned_returns_everything;
}

/// Makes a request as the runtime would, but with none of its care.
fn ask_root<'a, T: Deserialize<'a>>(
    request: Request,
    words: &'a mut [u64; MAX_MESSAGE / 8],
) -> Result<T, Refusal> {
    let len = protocol::encode(&request, words.as_mut_bytes()).unwrap();
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    let reply = unsafe { Endpoint::from_bits(slot::ROOT) }.call(REQUEST_LABEL, &words[..len]);
    reply.read_into(words);
    protocol::decode(words.as_bytes()).unwrap()
}

/// The points at which a connection's life is cut short.
#[derive(Clone, Copy, PartialEq)]
enum Abort {
    /// The root runs out after this many slots.
    InConnect(u32),
    InAccept(u32),
    BeforeAccept,
    /// The listener is dropped with a connection that it has taken from the root.
    InListener,
    ClientFirst,
    ServerFirst,
    CutOff,
}

/// Says whether the set-up was completed.
fn abort(stage: &Stage, at: Abort) -> bool {
    let starve = |slots| ask_root::<()>(Request::Starve(slots), &mut [0; _]).unwrap();
    if stage.is_client() {
        if let Abort::InConnect(slots) = at {
            starve(slots);
        }
        let mut channel = match stage.connect() {
            Err(Error::OutOfResources) => None,
            connection => Some(Numbers::new(connection.unwrap())),
        };
        let connected = channel.is_some();
        if let Some(channel) = &mut channel {
            channel.post(1).unwrap();
        }
        channel.take_if(|_| at == Abort::BeforeAccept);
        stage.meet();
        stage.meet();
        channel.take_if(|_| at == Abort::ClientFirst);
        stage.meet();
        connected
    } else {
        let mut listener = stage.listen();
        stage.meet();
        if let Abort::InAccept(slots) = at {
            starve(slots);
        }
        let mut connection = match at {
            Abort::InListener => uicom::Source::is_ready(&mut listener)
                .then_some(None)
                .unwrap(),
            _ => listener.try_accept().ok(),
        };
        drop(listener);
        let accepted = connection.is_some();
        if let (Some(connection), Abort::CutOff) = (&connection, at) {
            connection.cut_off();
        }
        connection.take_if(|_| at == Abort::ServerFirst);
        stage.meet();
        stage.meet();
        accepted
    }
}

fn a_set_up_that_is_abandoned_returns_everything(stage: &Stage) {
    /// More slots than either request takes.
    const STEPS: u32 = 5;
    let round = || {
        for starved in [Abort::InConnect, Abort::InAccept] {
            let done: [bool; STEPS as usize] =
                core::array::from_fn(|slots| abort(stage, starved(slots as u32)));
            if stage.is_client() == (starved(0) == Abort::InConnect(0)) {
                assert!(!done[0] && done[done.len() - 1], "{done:?}");
            }
        }
        for at in [
            Abort::BeforeAccept,
            Abort::InListener,
            Abort::ClientFirst,
            Abort::ServerFirst,
            Abort::CutOff,
        ] {
            abort(stage, at);
        }
    };
    let settled = || {
        stage.meet();
        let left = resources().unwrap();
        stage.meet();
        left
    };
    // Page tables, and the root's own lists, grow once and stay.
    round();
    let before = settled();
    let thorough = stage.is_long || stage.setting.service() == "auto" && !stage.pd.has_uintr();
    (0..if thorough { 200 } else { 2 }).for_each(|_| round());
    assert_eq!(settled(), before);
}
