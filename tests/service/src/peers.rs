//! The domains that the runner talks to.

use alloc::format;
use alloc::vec::Vec;

use futures_util::future::join;
use uicom::{Error, Handler, Message, Select, Server};
use uicom_pd::Pd;

use crate::lab::{Bench, Desk, LabClient, LabServer, SideServer};
use crate::raw::{EVENT, OF_ONE_WAY, REFUSAL, REPLY, Raw};

/// Each serves a lab in its own way.
pub const LABS: [&str; 5] = ["looped", "preemptive", "selected", "future", "near"];

/// Plays the part that the domain's name says, for ever.
pub fn play(pd: Pd) -> Result<(), Error> {
    let listener = pd.listen(pd.name()).unwrap();
    match pd.name() {
        "backend" => listener.serve(AdderServer::new(Sums(0))),
        "puppet" => listener.serve(PuppetServer::new(Strings(pd, Vec::new()))),
        "liar" => lie(pd, listener),
        name => {
            let desk = Desk::default();
            let mut lab = Server::new(listener, LabServer::new(Bench::new(pd, desk.clone())))?;
            let side = pd.listen(&format!("{name}-side")).unwrap();
            let mut side = Server::new(side, SideServer::new(desk))?;
            match name {
                "preemptive" => pd.with_handler(&mut lab, |_| side.run())?,
                "future" => {
                    pd.block_on(join(lab.run_async(), side.run_async()))
                        .unwrap();
                    Ok(())
                }
                "selected" => {
                    let mut select = Select::new();
                    loop {
                        match select.ready(&mut [&mut lab, &mut side])? {
                            0 => lab.poll(8),
                            _ => side.poll(8),
                        };
                    }
                }
                _ => pd.with_handler(&mut side, |_| lab.run())?,
            }
        }
    }
}

#[uicom::service]
pub trait Adder {
    fn add(&mut self, a: u64, b: u64) -> u64;
}

/// Counts its calls.
pub struct Sums(pub u64);

impl Adder for Sums {
    fn add(&mut self, a: u64, b: u64) -> u64 {
        self.0 += 1;
        a + b
    }
}

/// A second client, which does as the runner says.
#[uicom::service]
pub trait Puppet {
    /// Connects to a lab, and gives the name by which that knows it.
    fn visit(&mut self, lab: &str) -> crate::types::Text;
    fn leave(&mut self);
    /// Calls the runner's own service, and says how many answers were right.
    fn call_back(&mut self, calls: u64) -> usize;
    fn crash(&mut self);
}

struct Strings(Pd, Vec<LabClient>);

impl Puppet for Strings {
    fn visit(&mut self, lab: &str) -> crate::types::Text {
        let mut lab = LabClient::new(self.0.connect(lab).unwrap());
        let name = lab.who().unwrap();
        self.1.push(lab);
        name
    }

    fn leave(&mut self) {
        self.1.clear();
    }

    fn call_back(&mut self, calls: u64) -> usize {
        let mut adder = AdderClient::new(self.0.connect("busy").unwrap());
        let is_right = |&number: &u64| adder.add(number, 1) == Ok(number + 1);
        (0..calls).filter(is_right).count()
    }

    fn crash(&mut self) {
        panic!("asked to crash");
    }
}

/// What a client of the liar believes it calls.
#[uicom::service]
pub trait Oracle {
    fn ask(&mut self, lie: Lie) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Message)]
pub enum Lie {
    /// Shows that the forgeries are well made.
    None,
    NoValueOfTheType,
    TooShort,
    TooLong,
    LongerThanTheSlot,
    AnswersAnotherCall,
    UnknownRefusal,
    UnknownKind,
    WrongSequenceNumber,
    /// An event where a reply is due, and then nothing.
    Event,
    /// Endless messages that answer nothing, and break no rule.
    Chatter,
}

fn lie(pd: Pd, mut listener: uicom::Listener) -> Result<(), Error> {
    loop {
        let mut raw = Raw::server(pd, listener.accept()?);
        let Some((call, lie)) = raw.take() else {
            continue;
        };
        match lie.body as u8 {
            0 => raw.send(REPLY, call, 1, 1),
            1 => raw.send(REPLY, call, 1, 2),
            2 => raw.send(REPLY, call, 0, 1),
            3 => raw.send(REPLY, call, 2, 1),
            4 => raw.send(REPLY, call, 0xff_ffff, 1),
            5 => raw.send(REPLY, call + 1, 1, 1),
            6 => raw.send(REFUSAL, 99 << 32 | call, 0, 0),
            7 => raw.send(0xff, call, 1, 1),
            8 => raw.send_out_of_sequence(),
            9 => raw.send(EVENT, call + 1, 1, 1),
            _ => {
                while raw.wait_for_room() {
                    raw.send(REFUSAL, OF_ONE_WAY | 1 << 32, 0, 0);
                }
            }
        }
        while raw.take().is_some() {}
    }
}
