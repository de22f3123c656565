//! A Microkit domain that returns each notification, and does what protected calls ask.

#![no_std]
#![cfg_attr(not(test), no_main)]

use behaviour::label;
use uicom_pd::microkit::{Channel, Handler, MessageInfo};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    loop {
        match pd.run(&mut Partner(pd)) {
            Err(Error::Other("as asked")) => {}
            ending => return ending,
        }
    }
}

struct Done;

impl Handler for Done {
    type Error = Error;

    fn is_done(&self) -> bool {
        true
    }
}

struct Partner(Pd);

impl Handler for Partner {
    type Error = Error;

    fn notified(&mut self, channel: Channel) -> Result<(), Error> {
        Ok(channel.notify()?)
    }

    fn protected(&mut self, channel: Channel, message: &MessageInfo) -> Result<MessageInfo, Error> {
        let reply = match (message.label(), message.words()) {
            (label::REVERSE, words) => {
                // Logging uses the IPC buffer too.
                log::info!(
                    "reversing {} words, which must survive this long line",
                    words.len()
                );
                let reversed: heapless::Vec<_, 64> = words.iter().rev().copied().collect();
                MessageInfo::new(channel.index() as u64, &reversed)
            }
            (label::LABEL, &[label]) => MessageInfo::new(label, &[]),
            (label::NOTIFY, &[id]) => {
                Channel::new(id as usize).notify()?;
                Ok(MessageInfo::default())
            }
            (label::BUMP, []) => {
                let board = self.0.region("board")?;
                board.write(0, board.read::<u64>(0)? + 1)?;
                Ok(MessageInfo::default())
            }
            (label::RESTARTS, []) => MessageInfo::new(self.0.restarts().into(), &[]),
            (label::FAIL, []) => return Err("as asked".into()),
            (label::NEST, []) => Ok(self.0.run(&mut Done).map(|()| MessageInfo::default())?),
            (label::PANIC, []) => panic!("as asked"),
            _ => panic!("{message:?} is no request"),
        };
        Ok(reply?)
    }
}
