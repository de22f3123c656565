//! Plays the client's or the server's part, as its name says, in the cases that it is given.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::cell::RefCell;
use core::pin::Pin;
use core::sync::atomic::AtomicU64;
use core::time::Duration;

use channel_tests::cases;
use channel_tests::orders::{Order, Report, ask_root};
use channel_tests::stage::{Counts, Misuse, Setting, Stage};
use sel4_abi::cap::Notification;
use uicom::platform::{Platform, Role};
use uicom::{Channel, Connection, Error, Handler, Listener, Wait};
use uicom_pd::{Doorbells, Pd};
use uicom_plan::protocol::{End, Request};
use uintr_caps::{TableIndex, Uipi};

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
            (cases::all().nth(case).unwrap().play)(&Actor {
                pd,
                role,
                other_name: &other_name,
                setting: Setting::all().nth(setting).unwrap(),
                long,
                conductor: RefCell::new(&mut conductor),
            });
            conductor.post(Report::Done).unwrap();
        }
    }
}

struct Actor<'a> {
    pd: Pd,
    role: Role,
    other_name: &'a str,
    setting: Setting,
    long: bool,
    conductor: RefCell<&'a mut Channel<Report, Order>>,
}

impl Stage for Actor<'_> {
    fn role(&self) -> Role {
        self.role
    }

    fn setting(&self) -> Setting {
        self.setting
    }

    fn platform(&self) -> &'static dyn Platform {
        self.pd.platform()
    }

    fn is_sel4(&self) -> bool {
        true
    }

    fn has_uintr(&self) -> bool {
        self.pd.has_uintr()
    }

    fn is_one_core(&self) -> bool {
        uicom_pd::internal::boot_record().cpus == 1
    }

    fn is_long(&self) -> bool {
        self.long
    }

    fn other_name(&self) -> &str {
        self.other_name
    }

    fn counts(&self) -> Counts {
        let counters = self.pd.counters();
        let rings = |of: Doorbells| [of.user_interrupts, of.notifications, of.endpoint_messages];
        Counts {
            sent: rings(counters.sent),
            received: rings(counters.received),
            sleeps: counters.sleeps,
            pauses: counters.pauses,
            floods: counters.floods,
        }
    }

    fn meet(&self) {
        let order = self.conductor.borrow_mut().call(Report::Meeting);
        assert_eq!(order, Ok(Order::GoOn));
    }

    fn sleep(&self, duration: Duration) {
        self.pd.sleep(duration).unwrap();
    }

    fn crash(&self) {
        let _ = ask_root::<()>(Request::Fail("as the case asks"), &mut [0; _]);
    }

    fn connect(&self) -> Result<Connection, Error> {
        (self.pd.connect(&self.setting.service())).map_err(|denied| denied.error())
    }

    fn connect_raw(&self, misuse: &mut Misuse<'_>) {
        let reply = &mut [0; _];
        let end: End = ask_root(Request::Connect(&self.setting.service()), reply).unwrap();
        let (start, len) = (
            end.shared.start as *const AtomicU64,
            end.shared.len as usize,
        );
        // SAFETY: the root has mapped it, until the request below.
        let words = unsafe { core::slice::from_raw_parts(start, len / 8) };
        misuse(words, &|| match end.uipi_index {
            // SAFETY: the root made the entry, and the conductor's connection has enabled sending.
            Some(index) => unsafe { Uipi::assume(TableIndex::new(index).unwrap()) }.send(),
            // SAFETY: what this test sends through it leaves its memory and threads alone.
            None => unsafe { Notification::from_bits(end.notification) }.signal(),
        });
        ask_root::<()>(Request::Close(end.id), &mut [0; _]).unwrap();
    }

    fn listen(&self) -> Listener {
        self.pd.listen(&self.setting.service()).unwrap()
    }

    fn drive(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        self.pd.block_on(future).unwrap();
    }

    fn preempt(
        &self,
        mut handler: &mut (dyn Handler + Send),
        body: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        (self.pd.with_handler(&mut handler, |_| body())).map_err(|denied| denied.error())
    }
}
