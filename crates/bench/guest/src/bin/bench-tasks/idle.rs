//! A call to a server that runs each request as a task, beside connections that make none.

use bench_guest::parts::{Answers, CounterClient, CounterServer, time_calls};
use bench_guest::{Bench, Case};
use uicom::Wait;
use uicom::heapless::Vec;
use uicom_pd::{Error, Pd};
use uicom_task::Mutex;

const MOST: usize = 256;
const CASES: [(&str, usize); 3] = [
    ("tasks/idle/1", 1),
    ("tasks/idle/16", 16),
    ("tasks/idle/256", MOST),
];

pub(crate) fn serve(pd: Pd) -> Result<(), Error> {
    let service = Mutex::new(CounterServer::new(Answers));
    Ok(uicom_task::serve(pd, pd.listen("counter")?, service)?)
}

pub(crate) fn measure(pd: Pd, bench: &mut Bench) -> Result<(), Error> {
    bench.plan(CASES.map(|(name, _)| name));
    let mut clients = Vec::<_, MOST>::new();
    for (name, count) in CASES {
        if !bench.options.wants(name) {
            continue;
        }
        while clients.len() < count {
            let mut client = CounterClient::new(pd.connect("counter")?);
            client.set_wait(Wait::Poll)?;
            client.next(0)?;
            assert!(clients.push(client).is_ok());
        }
        time_calls(bench, Case::new(name).thinned(4), &mut clients[..1]);
    }
    Ok(())
}
