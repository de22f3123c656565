//! A call of one word each way, beside Microkit's protected call in `c/call.c`.

use core::arch::x86_64::_rdtsc;

use uicom::Wait;
use uicom_pd::microkit::{Channel, MessageInfo};
use uicom_pd::{Error, Pd};

use crate::counter::{self, CounterClient};

// These match `call.c`.
const WARM_UP: usize = 32;
const SAMPLES: usize = 255;
/// The steps before each call, in which a server falls asleep.
const REST: u64 = 3000;
/// Keeps the two cores from falling into step.
const JITTER: u64 = 256;

/// The name, the service, and how the server and the client wait.
const CASES: [(&str, &str, Wait, Wait); 5] = [
    ("call/spin", "far", Wait::Poll, Wait::Poll),
    ("call/asleep", "far", Wait::Block, Wait::Poll),
    ("call/blocked", "far", Wait::Block, Wait::Block),
    ("call/same-core", "near", Wait::Adaptive, Wait::Adaptive),
    (
        "call/same-priority",
        "equal",
        Wait::Adaptive,
        Wait::Adaptive,
    ),
];
/// By the C caller's channel, from 1.
const BASELINES: [&str; 4] = [
    "ppcall/cross-core",
    "ppcall/same-core",
    "ppcall/passive",
    "notify/cross-core",
];

pub(crate) fn run(pd: Pd) -> Result<(), Error> {
    if let Some(service) = pd.name().strip_prefix("bench-") {
        let mut listener = pd.listen(service)?;
        let mut own = CASES.iter().filter(|case| case.1 == service);
        return own.try_for_each(|&(.., wait, _)| counter::serve(listener.accept()?, wait));
    }
    for (channel, name) in (1..).zip(BASELINES) {
        let reply = Channel::new(0).pp_call(&MessageInfo::new(0, &[channel])?)?;
        pd.report_figure(name, reply.words()[0]);
    }
    for (name, service, _, wait) in CASES {
        let connection = pd.connect(service)?;
        connection.set_wait(wait)?;
        pd.report_figure(name, measure(&mut CounterClient::new(connection)));
    }
    Ok(())
}

fn now() -> u64 {
    // SAFETY: every x86-64 processor has this instruction, and it touches no memory.
    unsafe { _rdtsc() }
}

/// The median steps of a call, without those of reading the clock.
#[inline(never)]
fn measure(client: &mut CounterClient) -> u64 {
    let start = now();
    let overhead = now() - start;
    let mut samples = [0; SAMPLES];
    for number in 0..(WARM_UP + SAMPLES) as u64 {
        let start = now();
        while now() - start < REST + number * 97 % JITTER {}
        let start = now();
        let reply = client.next(number);
        samples[number as usize % SAMPLES] = now() - start - overhead;
        assert_eq!(reply, Ok(number + 1));
    }
    *samples.select_nth_unstable(SAMPLES / 2).1
}
