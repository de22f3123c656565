//! The behaviour suite on Linux.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use channel_tests::stage::{Counts, Doorbell, GEOMETRY, Misuse};
use channel_tests::{Case, Setting, Stage, cases};
use libtest_mimic::{Arguments, Failed, Trial};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use uicom::platform::{Platform, Role};
use uicom::{Connection, Error, Handler, Listener};
use uicom_host::{Delivery, Domain, Options, System};

/// How long the parties may go without meeting or connecting. A whole case can take far longer on a
/// busy host, where each of its thousands of turns waits for a time slice.
const PATIENCE: Duration = Duration::from_secs(60);
const SERVICE: &str = "subject";

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    AcrossCores,
    SameCore,
    /// Each reaches the broker through a socket and maps its own memory, as a process would.
    OverSockets,
}

fn main() {
    let arguments = Arguments::from_args();
    let long = arguments.include_ignored;
    let mut trials = Vec::new();
    for (placement, name) in [
        (Placement::AcrossCores, "across_cores"),
        (Placement::SameCore, "same_core"),
        (Placement::OverSockets, "over_sockets"),
    ] {
        for setting in Setting::all().filter(|setting| !setting.needs_waitpkg()) {
            let Some(options) = options(setting, placement) else {
                continue;
            };
            for case in cases::all().filter(|case| case.runs_in(setting, false)) {
                let name = format!("{name}::{setting}::{}", case.name);
                let run = move || run(case, setting, placement, options, long);
                trials.push(Trial::test(name, run));
            }
        }
    }
    libtest_mimic::run(&arguments, trials).exit();
}

/// The host's one doorbell that always rings stands for a Notification.
fn options(setting: Setting, placement: Placement) -> Option<Options> {
    let delivery = |doorbell| match doorbell {
        Doorbell::Auto => Some(Delivery::Auto),
        Doorbell::Frame => Some(Delivery::Never),
        Doorbell::Notification => Some(Delivery::Always),
        _ => None,
    };
    let options = Options::from(GEOMETRY)
        .doorbell(delivery(setting.to_server)?)
        .reply_doorbell(delivery(setting.to_client)?);
    Some(options.same_core(placement == Placement::SameCore))
}

fn run(
    case: &'static Case,
    setting: Setting,
    placement: Placement,
    options: Options,
    long: bool,
) -> Result<(), Failed> {
    let system = match placement {
        Placement::OverSockets => System::with_processes(),
        _ => System::new(),
    };
    system.set_options(SERVICE, options);
    let meeting = Arc::new(Barrier::new(2));
    let progressed = Arc::new(AtomicBool::new(false));
    let (finished, results) = mpsc::channel();
    let mut core = CpuSet::new();
    core.set(sched_getcpu());
    for (role, name) in [(Role::Client, "client"), (Role::Server, "server")] {
        let domain = match placement {
            Placement::OverSockets => system.domain_over_socket(name)?,
            _ => system.domain(name),
        };
        let party = Party {
            domain,
            role,
            setting,
            long,
            meeting: meeting.clone(),
            progressed: progressed.clone(),
        };
        let playing = thread::spawn(move || {
            if placement == Placement::SameCore {
                sched_setaffinity(None, &core).unwrap();
            }
            (case.play)(&party);
        });
        let finished = finished.clone();
        thread::spawn(move || finished.send(playing.join().or(Err(name))));
    }
    for _ in 0..2 {
        let result = loop {
            let result = results.recv_timeout(if long { 10 * PATIENCE } else { PATIENCE });
            if result.is_ok() || !progressed.swap(false, Relaxed) {
                break result;
            }
        };
        result?.map_err(|name| format!("the {name} panicked"))?;
    }
    Ok(())
}

struct Party {
    domain: Domain,
    role: Role,
    setting: Setting,
    long: bool,
    meeting: Arc<Barrier>,
    progressed: Arc<AtomicBool>,
}

impl Stage for Party {
    fn role(&self) -> Role {
        self.role
    }

    fn setting(&self) -> Setting {
        self.setting
    }

    fn platform(&self) -> &'static dyn Platform {
        self.domain.platform()
    }

    fn is_sel4(&self) -> bool {
        false
    }

    fn has_uintr(&self) -> bool {
        false
    }

    fn is_long(&self) -> bool {
        self.long
    }

    fn other_name(&self) -> &str {
        match self.role {
            Role::Client => "server",
            Role::Server => "client",
        }
    }

    fn counts(&self) -> Counts {
        let counters = self.domain.counters();
        Counts {
            sent: [0, counters.sent, 0],
            received: [0, counters.received, 0],
            sleeps: counters.sleeps,
            ..Counts::default()
        }
    }

    fn meet(&self) {
        self.meeting.wait();
        self.progressed.store(true, Relaxed);
    }

    fn sleep(&self, duration: Duration) {
        self.domain.sleep(duration).unwrap();
    }

    fn crash(&self) {
        self.domain.crash();
    }

    fn connect(&self) -> Result<Connection, Error> {
        self.progressed.store(true, Relaxed);
        Ok(self.domain.connect(SERVICE).unwrap())
    }

    fn connect_raw(&self, misuse: &mut Misuse<'_>) {
        let connection = self.connect().unwrap();
        let tap = self.domain.tap(&connection).unwrap();
        misuse(tap.words(), &|| tap.ring());
    }

    fn listen(&self) -> Listener {
        self.domain.listen(SERVICE).unwrap()
    }

    fn drive(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        self.domain.block_on(future).unwrap();
    }

    fn preempt(
        &self,
        mut handler: &mut (dyn Handler + Send),
        body: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        self.domain.with_handler(&mut handler, |_| body())
    }
}
