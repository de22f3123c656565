//! Plays the client's or the server's part, as its name says, in the cases that it is given.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::cell::RefCell;

use channel_tests::orders::{Order, Report};
use channel_tests::{Setting, Stage, cases};
use uicom::platform::Role;
use uicom::{Channel, Wait};
use uicom_pd::Pd;

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), uicom_pd::Error> {
    let (pair, role) = pd.name().split_once('-').unwrap();
    let (role, other) = match role {
        "client" => (Role::Client, "server"),
        _ => (Role::Server, "client"),
    };
    let other_name: heapless::String<32> = heapless::format!("{pair}-{other}").unwrap();
    let mut listener = pd.listen(pd.name())?;
    loop {
        let mut conductor = Channel::new(listener.accept()?);
        conductor.set_wait(Wait::Block)?;
        while let Ok(Order::Play {
            case,
            setting,
            long,
        }) = conductor.recv()
        {
            (cases::all().nth(case).unwrap().play)(&Stage {
                pd,
                role,
                other_name: &other_name,
                setting: Setting::all().nth(setting).unwrap(),
                is_long: long,
                conductor: RefCell::new(&mut conductor),
            });
            conductor.post(Report::Done).unwrap();
        }
    }
}
