//! More connections than lines, and peers that ring often.

use alloc::vec::Vec;
use core::time::Duration;

use behaviour::{CROWD, Numbers, role};
use uicom::platform::Waiting;
use uicom::{Arm, Handler, Listener, Progress, Source};
use uicom_pd::Pd;

use crate::{Outcome, peer};

behaviour::tests! {
    a_handler_accepts_and_serves_more_connections_than_lines,
    a_peer_that_signals_faster_than_we_take_is_no_flooder,
    a_peer_is_not_blamed_for_the_rings_of_earlier_connections,
}

/// Doubles the numbers of every client.
struct Doubler {
    listener: Listener,
    clients: Vec<Numbers>,
    most_clients: usize,
}

impl Doubler {
    fn new(listener: Listener) -> Self {
        Self {
            listener,
            clients: Vec::new(),
            most_clients: 0,
        }
    }
}

impl Source for Doubler {
    fn is_ready(&mut self) -> bool {
        self.listener.is_ready()
    }

    fn arm(&mut self, arm: Arm) {
        self.clients.iter_mut().for_each(|client| client.arm(arm));
    }

    fn waiting(&self) -> Waiting<'_> {
        self.listener.waiting()
    }
}

impl Handler for Doubler {
    fn poll(&mut self, _: u32) -> Progress {
        while let Ok(connection) = self.listener.try_accept() {
            let mut client = Numbers::new(connection);
            client.arm(Arm::Always);
            self.clients.push(client);
        }
        self.most_clients = self.most_clients.max(self.clients.len());
        self.clients.retain_mut(|client| {
            let served = client.try_await_call(|number| 2 * number);
            !served.is_err_and(uicom::Error::is_disconnected)
        });
        Progress::Worked
    }
}

fn a_handler_accepts_and_serves_more_connections_than_lines(pd: Pd) -> Outcome {
    let mut doubler = Doubler::new(pd.listen("crowd")?);
    let mut far = peer(pd, "far", role::CROWD)?;
    let ending = pd.with_handler(&mut doubler, |_| far.recv())?;
    assert_eq!(ending, Err(uicom::Error::Closed));
    assert_eq!(doubler.most_clients, CROWD);
    Ok(())
}

/// Each sleep is long enough for a flood to be found several times over.
fn a_peer_that_signals_faster_than_we_take_is_no_flooder(pd: Pd) -> Outcome {
    for service in ["far", "far-notification"] {
        let mut far = peer(pd, service, role::GALE)?;
        far.arm(Arm::Always);
        let before = pd.counters();
        for _ in 0..3 {
            far.wait()?;
            pd.sleep(Duration::from_millis(200))?;
        }
        far.check()?;
        let counts = pd.counters() - before;
        let rings = counts.received.user_interrupts + counts.received.notifications;
        assert!(counts.floods == 0 && rings < 100, "{counts:?}");
    }
    Ok(())
}

/// Every answer rings, and each connection is gone before its line's next audit.
fn a_peer_is_not_blamed_for_the_rings_of_earlier_connections(pd: Pd) -> Outcome {
    for _ in 0..120 {
        let mut far = peer(pd, "far", role::ECHO)?;
        far.arm(Arm::Always);
        for number in 0..200 {
            assert_eq!(far.call(number)?, number);
        }
    }
    Ok(())
}
