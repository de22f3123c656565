//! What arrives on the serial port: keys for the supervisor, and input for one protection domain.
//!
//! The supervisor always reads the port, so its keys work however far behind the domain is.

use alloc::collections::VecDeque;

use super::{Queries, Supervised};
use crate::System;
use crate::protocol::{self, Refusal};
use crate::report::{Record, key};
use crate::system::PdId;

/// How many bytes can wait for the domain.
const CAPACITY: usize = 4096;

/// What the sender wants of the supervisor.
pub(super) enum Command {
    ShowState,
    Stop,
}

pub(super) struct Input {
    /// The domain that has `serial_input`.
    reader: Option<PdId>,
    bytes: VecDeque<u8>,
    is_escaped: bool,
    is_over: bool,
    /// The tool waits to hear that it may send more.
    is_room_awaited: bool,
    /// Bytes have been dropped since the buffer was last empty.
    has_overflowed: bool,
}

impl Input {
    pub(super) fn new(system: &System) -> Self {
        let reader = system.serial_reader();
        Self {
            reader,
            bytes: VecDeque::with_capacity(reader.map_or(0, |_| CAPACITY)),
            is_escaped: false,
            is_over: false,
            // The tool sends nothing until the port has been set up.
            is_room_awaited: reader.is_some(),
            has_overflowed: false,
        }
    }

    /// Takes a byte from the port. Call [`Input::publish`] after the last.
    pub(super) fn take(&mut self, system: &impl Supervised, byte: u8) -> Option<Command> {
        match (core::mem::take(&mut self.is_escaped), byte) {
            (false, key::STATE) => return Some(Command::ShowState),
            (false, key::ESCAPE) => self.is_escaped = true,
            (true, key::STOP) => return Some(Command::Stop),
            (true, key::ASK_ROOM) => self.is_room_awaited = true,
            (true, key::END) => self.is_over = true,
            _ if self.bytes.len() < CAPACITY => self.bytes.extend(self.reader.map(|_| byte)),
            _ if core::mem::replace(&mut self.has_overflowed, true) => {}
            _ => system.say(format_args!(
                "serial input is being dropped: {} has {CAPACITY} bytes left to read",
                system.name(self.reader?)
            )),
        }
        None
    }

    /// Tells the domain whether a read would give anything, and the tool whether it may send more.
    pub(super) fn publish(&mut self, system: &impl Supervised) {
        let is_ready = !self.bytes.is_empty() || self.is_over;
        if let Some(pd) = self.reader
            && let Some(activity) = system.activity(pd)
            && activity.has_input() != is_ready
        {
            activity.set_has_input(is_ready);
            if is_ready {
                system.wake(pd);
            }
        }
        if self.is_room_awaited && self.bytes.len() + key::BURST <= CAPACITY {
            self.is_room_awaited = false;
            system.record(Record::Room);
        }
    }

    /// Answers [`Request::ReadInput`](protocol::Request::ReadInput).
    pub(super) fn read(
        &mut self,
        system: &impl Supervised,
        pd: PdId,
        most: u8,
    ) -> Result<protocol::Input, Refusal> {
        if self.reader != Some(pd) {
            return Err(system.not_granted(system.name(pd), format_args!("serial input")));
        }
        let mut input = protocol::Input::default();
        let len = self.bytes.len().min(input.bytes.len()).min(most.into());
        (input.len, input.is_over) = (len as u8, self.is_over && self.bytes.is_empty());
        (input.bytes.iter_mut().zip(self.bytes.drain(..len))).for_each(|(to, byte)| *to = byte);
        self.has_overflowed &= !self.bytes.is_empty();
        self.publish(system);
        Ok(input)
    }
}
