//! The service under test, and a second one that shares its state.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use uicom::heapless::String;
use uicom::{Caller, Error, Message, Reply, Subscriber};
use uicom_pd::{Pd, Shared};

use crate::peers::AdderClient;
use crate::types::{Collections, Entry, Figure, Scalars, Text};

#[uicom::service]
pub trait Lab {
    fn add(&self, a: u64, b: u64) -> u64;
    fn scalars(&self, value: Scalars) -> Scalars;
    fn collections(&self, value: &Collections) -> Collections;
    fn figure(&self, figure: Figure) -> Figure;
    fn entry<'a>(&self, key: &'a str, value: Option<&'a [u8]>) -> Entry<'a>;
    fn shout(&self, text: &str) -> Text;
    fn sevens(&mut self, len: usize) -> &[u8];
    fn who(&self, caller: &Caller) -> Text;

    /// How many calls of this method came before.
    fn stamp(&mut self) -> u64;
    /// Keeps the server busy.
    fn stall(&mut self, time: Duration);
    #[uicom(one_way)]
    fn note(&mut self, number: u32);
    fn take_notes(&mut self) -> Notes;
    /// Calls another service. It gives `None` where it may not wait.
    fn add_elsewhere(&mut self, a: u64, b: u64) -> Option<u64>;
    fn crash(&mut self);

    /// Gives `token` back once released.
    fn park(&mut self, token: u32, reply: Reply<u32>);
    fn sevens_later(&mut self, len: usize, reply: Reply<&'static [u8]>);
    fn abandon(&mut self, reply: Reply<u32>);
    /// How many parked calls and subscriptions are still wanted.
    fn wanted(&mut self) -> usize;
    fn release(&mut self);

    /// Numbers from zero, as they are emitted.
    fn watch(&mut self, events: Subscriber<u32>);
    fn emit(&mut self, count: u32) -> u32;
    fn end_events(&mut self);
    fn watch_movements(&mut self, of: &str, events: Subscriber<Movement>);
}

/// Runs in a handler if the lab runs in a loop, and the other way round.
#[uicom::service]
pub trait Side {
    fn release(&mut self);
    fn emit(&mut self, count: u32) -> u32;
    /// Leaks every parked call and subscription, and says how many there were.
    fn forget(&mut self) -> usize;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Message)]
pub struct Notes {
    pub count: u32,
    pub out_of_order: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Message)]
pub enum Movement {
    Joined,
    Closed,
    Crashed,
    Misbehaved,
}

#[derive(Default)]
struct Waiters {
    parked: Vec<(u32, Reply<u32>)>,
    watchers: Vec<(u32, Subscriber<u32>)>,
}

#[derive(Clone, Default)]
pub struct Desk(Arc<Shared<Waiters>>);

impl Side for Desk {
    /// Answers the newest first.
    fn release(&mut self) {
        while let Some((token, reply)) = self.0.lock(|waiters| waiters.parked.pop()) {
            let _ = reply.send(token);
        }
    }

    fn forget(&mut self) -> usize {
        let Waiters { parked, watchers } = self.0.lock(core::mem::take);
        let count = parked.len() + watchers.len();
        parked.into_iter().for_each(core::mem::forget);
        watchers.into_iter().for_each(core::mem::forget);
        count
    }

    /// Offers each watcher `count` events, and says how many were taken in all.
    fn emit(&mut self, count: u32) -> u32 {
        let mut taken = 0;
        self.0.lock(|waiters| {
            for (next, events) in &mut waiters.watchers {
                for _ in 0..count {
                    if events.try_send(*next).is_ok() {
                        (*next, taken) = (*next + 1, taken + 1);
                    }
                }
            }
        });
        taken
    }
}

pub struct Bench {
    pd: Pd,
    desk: Desk,
    backend: AdderClient,
    sevens: Vec<u8>,
    stamps: u64,
    notes: Notes,
    doormen: Vec<(String<16>, Subscriber<Movement>)>,
}

impl Bench {
    pub fn new(pd: Pd, desk: Desk) -> Self {
        Self {
            pd,
            desk,
            backend: AdderClient::new(pd.connect("backend").unwrap()),
            sevens: Vec::new(),
            stamps: 0,
            notes: Notes::default(),
            doormen: Vec::new(),
        }
    }

    fn report(&mut self, caller: &Caller, movement: Movement) {
        self.doormen.retain(|(name, events)| {
            events.is_wanted() && (name != caller.name() || events.try_send(movement).is_ok())
        });
    }
}

impl Lab for Bench {
    fn add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn scalars(&self, value: Scalars) -> Scalars {
        value
    }

    fn collections(&self, value: &Collections) -> Collections {
        value.clone()
    }

    fn figure(&self, figure: Figure) -> Figure {
        figure
    }

    fn entry<'a>(&self, key: &'a str, value: Option<&'a [u8]>) -> Entry<'a> {
        Entry { key, value }
    }

    fn shout(&self, text: &str) -> Text {
        Text(text.to_uppercase())
    }

    fn sevens(&mut self, len: usize) -> &[u8] {
        self.sevens.resize(len.min(1000), 7);
        &self.sevens
    }

    fn who(&self, caller: &Caller) -> Text {
        Text(alloc::format!("{caller} {:?}", caller.connection()))
    }

    fn stamp(&mut self) -> u64 {
        self.stamps += 1;
        self.stamps - 1
    }

    fn stall(&mut self, time: Duration) {
        let end = self.pd.now() + time;
        while self.pd.now() < end {
            core::hint::spin_loop();
        }
    }

    fn note(&mut self, number: u32) {
        self.notes.out_of_order += u32::from(number != self.notes.count);
        self.notes.count += 1;
    }

    fn take_notes(&mut self) -> Notes {
        core::mem::take(&mut self.notes)
    }

    fn add_elsewhere(&mut self, a: u64, b: u64) -> Option<u64> {
        match self.backend.add(a, b) {
            Err(failed) if failed.error() == Error::WaitInHandler && !failed.may_have_run() => None,
            sum => Some(sum.unwrap()),
        }
    }

    fn crash(&mut self) {
        panic!("asked to crash");
    }

    fn park(&mut self, token: u32, reply: Reply<u32>) {
        (self.desk.0).lock(|waiters| waiters.parked.push((token, reply)));
    }

    fn sevens_later(&mut self, len: usize, reply: Reply<&'static [u8]>) {
        let _ = reply.send(self.sevens(len));
    }

    fn abandon(&mut self, _: Reply<u32>) {}

    fn wanted(&mut self) -> usize {
        self.desk.0.lock(|waiters| {
            waiters.parked.retain(|(_, reply)| reply.is_wanted());
            waiters.watchers.retain(|(_, events)| events.is_wanted());
            waiters.parked.len() + waiters.watchers.len()
        })
    }

    fn release(&mut self) {
        self.desk.release();
    }

    fn watch(&mut self, events: Subscriber<u32>) {
        (self.desk.0).lock(|waiters| waiters.watchers.push((0, events)));
    }

    fn emit(&mut self, count: u32) -> u32 {
        self.desk.emit(count)
    }

    fn end_events(&mut self) {
        self.desk.0.lock(|waiters| waiters.watchers.clear());
    }

    fn watch_movements(&mut self, of: &str, events: Subscriber<Movement>) {
        self.doormen.push((of.try_into().unwrap(), events));
    }

    fn client_joined(&mut self, caller: &Caller) {
        self.report(caller, Movement::Joined);
    }

    fn client_left(&mut self, caller: &Caller, reason: Error) {
        self.wanted();
        let movement = match reason {
            Error::Closed => Movement::Closed,
            Error::PeerCrashed => Movement::Crashed,
            _ => Movement::Misbehaved,
        };
        self.report(caller, movement);
    }
}
