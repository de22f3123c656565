//! One to eight clients of a uicom service, with all defaults, each on a core of its own.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use bench_workloads::clients;
use uicom_pd::microkit::Channel;
use uicom_pd::{Error, Pd};

#[uicom::service]
trait Tally {
    /// Counts this call, and gives the count.
    fn count(&mut self) -> u64;
}

impl Tally for u64 {
    fn count(&mut self) -> u64 {
        *self += 1;
        *self
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    bench_guest::join(pd);
    match pd.name() {
        "server" => Ok(pd.listen("tally")?.serve(TallyServer::new(0))?),
        "first" => {
            let (bench, mut tally) = (
                bench_guest::start(pd)?,
                TallyClient::new(pd.connect("tally")?),
            );
            let add = |number| {
                let client = Channel::new(number);
                client.notify().expect("the system file has the channel");
                client.wait().expect("it may wait");
            };
            let call = || tally.count().expect("the server answers");
            clients::measure(&bench, "uicom", add, call);
            Ok(())
        }
        _ => {
            let (first, mut tally) = (Channel::new(0), TallyClient::new(pd.connect("tally")?));
            first.wait()?;
            tally.count()?;
            first.notify()?;
            loop {
                tally.count()?;
            }
        }
    }
}
