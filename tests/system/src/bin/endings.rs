//! Does what its name in the system file says, for suites that check how a run ends.

#![no_std]
#![cfg_attr(not(test), no_main)]

use core::time::Duration;

use uicom::Channel;
use uicom_pd::{Error, Pd, microkit};

#[uicom::service]
trait Journal {
    #[uicom(one_way)]
    fn append(&mut self, number: u32);
    fn count(&mut self) -> u32;
    /// Returns once the entry is stored.
    fn commit(&mut self, number: u32);
}

/// Takes its time over each entry, and passes it on if there is a next.
struct Slow {
    pd: Pd,
    next: Option<JournalClient>,
    count: u32,
}

impl Journal for Slow {
    fn append(&mut self, number: u32) {
        assert!(self.pd.name() != "fragile", "a bug in the last receiver");
        // By the end of the longer pause, the root's looks at the drain are far apart.
        let pause = match self.pd.name() {
            "tardy" | "laggard" => 400,
            _ => 10,
        };
        self.pd.sleep(Duration::from_millis(pause)).unwrap();
        self.count += 1;
        match &mut self.next {
            Some(next) if self.pd.name() == "awaiting" => {
                let committed = self.pd.block_on(next.commit_async(number));
                committed.unwrap().unwrap();
            }
            Some(next) => next.append(number).unwrap(),
            None => log::info!("stored {number}"),
        }
    }

    fn count(&mut self) -> u32 {
        self.count
    }

    fn commit(&mut self, number: u32) {
        self.append(number);
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let journal = |service| pd.connect(service).map(JournalClient::new);
    let serve = |name, next| {
        let service = JournalServer::new(Slow { pd, next, count: 0 });
        Ok(pd.listen(name)?.serve(service)?)
    };
    match pd.name() {
        "store" | "fragile" | "laggard" => serve("store", None),
        "relay" | "awaiting" | "tardy" => serve("relay", Some(journal("store")?)),
        "writer" => {
            let relay = journal("relay")?;
            Ok((0..4).try_for_each(|number| relay.append(number))?)
        }
        "brief" => Ok(journal("relay")?.append(0)?),
        "parent" => Ok(()),
        "orphan" => {
            journal("relay")?.append(0)?;
            panic!("a bug in a child")
        }
        "deaf" => Ok(pd.sleep(Duration::from_secs(3600))?),
        "source" => {
            let mut sink = Channel::<u64>::new(pd.connect("sink")?);
            Ok(sink.post_batch(0..)?)
        }
        "sink" => {
            let mut source = Channel::<u64>::new(pd.listen("sink")?.accept()?);
            loop {
                source.recv_batch(64, drop)?;
                pd.sleep(Duration::from_millis(5))?;
            }
        }
        "bad" => {
            journal("store")?.count()?;
            panic!("a bug in one client")
        }
        "good" => {
            // It goes on only once the root has dealt with the panic.
            if let Ok(bad) = pd.connect("bad") {
                let _ = Channel::<()>::new(bad).recv();
            }
            log::info!("the store has {}", journal("store")?.count()?);
            Ok(())
        }
        "forsaken" => Ok(microkit::Channel::new(1).wait()?),
        _ => system_tests::recovery::play(pd),
    }
}
