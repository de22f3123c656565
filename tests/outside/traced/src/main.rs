//! Does one of everything that a trace shows, and then runs for ever.

#![no_std]
#![no_main]

use core::time::Duration;

use uicom::{Reply, Server, Subscriber, Wait, trace};
use uicom_pd::{Error, Pd};

#[uicom::service]
trait Front {
    async fn look_up(&self, key: u32) -> u32;
}

#[uicom::service]
trait Store {
    fn get(&mut self, key: u32) -> u32;
    fn later(&mut self, reply: Reply<()>);
    #[uicom(one_way)]
    fn release(&mut self);
    fn watch(&mut self, events: Subscriber<u32>);
    fn crash(&mut self);
}

struct Forwarder(SharedStoreClient);

impl Front for Forwarder {
    async fn look_up(&self, key: u32) -> u32 {
        self.0.get_async(key).await.unwrap()
    }
}

struct Keeper(Option<Reply<()>>);

impl Store for Keeper {
    fn get(&mut self, key: u32) -> u32 {
        trace::mark("key", key.into());
        key
    }

    fn later(&mut self, reply: Reply<()>) {
        self.0 = Some(reply);
    }

    fn release(&mut self) {
        self.0.take().unwrap().send(()).unwrap();
    }

    fn watch(&mut self, events: Subscriber<u32>) {
        events.try_send(1).unwrap();
    }

    fn crash(&mut self) {
        panic!("as asked");
    }
}

fn client(pd: Pd) -> Result<(), Error> {
    let mut front = FrontClient::new(pd.connect("front")?);
    let mut store = StoreClient::new(pd.connect("store")?);
    front.set_wait(Wait::Block)?;
    pd.sleep(Duration::from_millis(20))?;
    {
        let _span = trace::span("</script><b>\"nested\"\u{1b}");
        front.look_up(1)?;
        pd.block_on(front.look_up_async(2))??;
    }

    for pending in [store.start_get(3)?, store.start_get(4)?] {
        pending.wait(&mut store)?;
    }
    let later = store.start_later()?;
    store.release()?;
    later.wait(&mut store)?;
    let mut events = store.watch()?;
    while events.next(&store)?.is_some() {}

    #[cfg(all(uicom_sel4, not(uicom_microkit)))]
    uicom_task::run(pd, uicom_task::Config::new(), || {
        uicom_task::scope(|scope| scope.spawn(|| trace::mark("in a task", 0)).map(drop))
    })???;

    assert!(store.crash().is_err() && store.get(5).is_err());
    StoreClient::new(pd.connect("store")?).get(6)?;
    log::info!("all done");
    idle(pd)
}

fn idle(pd: Pd) -> Result<(), Error> {
    loop {
        pd.sleep(Duration::from_secs(1000))?;
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    match pd.name() {
        "front" => {
            let forwarder = Forwarder(SharedStoreClient::new(pd.reconnecting("store")?));
            Ok(pd.listen("front")?.serve(FrontServer::new(forwarder))?)
        }
        "store" => {
            let mut server = Server::new(pd.listen("store")?, StoreServer::new(Keeper(None)))?;
            pd.with_handler(&mut server, |_| idle(pd))?
        }
        _ => client(pd),
    }
}
