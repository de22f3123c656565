//! Topics, against a publisher that does as it is told.

use core::cell::RefCell;
use core::time::Duration;

use behaviour::Numbers;
use uicom::Error::{Empty, PeerCrashed};
use uicom::topic::{Publisher, Sample, Subscriber};
use uicom::{Handler, Message, Select, Server};
use uicom_pd::{Error, Pd, Shared};

use crate::Outcome;

behaviour::tests! {
    a_slow_subscriber_loses_the_oldest_and_holds_up_nobody,
    the_latest_value_is_there_for_one_who_comes_late,
    select_futures_and_handlers_are_woken,
    a_value_is_never_torn,
    a_handler_accounts_for_every_value,
    subscribers_go_on_after_the_publisher_restarts,
    a_publisher_goes_on_after_a_subscriber_restarts,
}

/// Larger than the default `max_message`.
#[derive(Message)]
struct Page([u64; 64]);

#[uicom::service]
trait Orders {
    /// Publishes the numbers from 1 to `last`.
    fn count(&mut self, last: u32);
    /// Publishes `number` once the caller has had time to fall asleep.
    #[uicom(one_way)]
    fn later(&mut self, number: u32);
    /// Publishes pages that are filled with each number from 1 to `last`.
    #[uicom(one_way)]
    fn pages(&mut self, last: u64);
    fn crash(&mut self);
}

struct Topics<'a>(Pd, &'a RefCell<Publisher<u32>>, Publisher<Page>);

impl Orders for Topics<'_> {
    fn count(&mut self, last: u32) {
        (1..=last).for_each(|number| self.1.borrow_mut().publish(number).unwrap());
    }

    fn later(&mut self, number: u32) {
        self.0.sleep(Duration::from_millis(5)).unwrap();
        self.1.borrow_mut().publish(number).unwrap();
    }

    fn pages(&mut self, last: u64) {
        (1..=last).for_each(|number| self.2.publish(Page([number; _])).unwrap());
    }

    fn crash(&mut self) {
        panic!("as it was told");
    }
}

pub(crate) fn publisher(pd: Pd) -> Outcome {
    let numbers = RefCell::new(Publisher::new(pd.listen("numbers")?)?);
    numbers.borrow_mut().publish(1000 * pd.restarts())?;
    let topics = Topics(pd, &numbers, Publisher::new(pd.listen("pages")?)?);
    let mut server = Server::new(pd.listen("orders")?, OrdersServer::new(topics))?;
    let mut select = Select::new();
    loop {
        select.ready(&mut [&mut server, &mut *numbers.borrow_mut()])?;
        numbers.borrow_mut().poll(4);
        server.poll(4);
    }
}

/// Echoes the news, and crashes the first time.
pub(crate) fn frail_subscriber(pd: Pd) -> Outcome {
    let mut news = Subscriber::<u64>::latest(pd.connect("news")?);
    let first = news.recv()?;
    assert!(pd.restarts() > 0, "as it was meant to");
    let mut echoes = Numbers::new(pd.connect("echoes")?);
    echoes.post(first.value)?;
    Ok(echoes.send(news.recv()?.value)?)
}

fn orders(pd: Pd) -> Result<OrdersClient, Error> {
    let mut orders = OrdersClient::new(pd.connect("orders")?);
    // The publisher's own first value has gone once it answers.
    orders.count(0)?;
    Ok(orders)
}

fn numbers(pd: Pd) -> Result<Subscriber<u32>, Error> {
    Ok(Subscriber::new(pd.connect("numbers")?))
}

fn sample(value: u32, lost: u64) -> Sample<u32> {
    Sample { value, lost }
}

fn a_slow_subscriber_loses_the_oldest_and_holds_up_nobody(pd: Pd) -> Outcome {
    let (mut orders, mut slow, mut quick) = (orders(pd)?, numbers(pd)?, numbers(pd)?);
    for _ in 0..5 {
        orders.count(2)?;
        assert_eq!([quick.recv()?, quick.recv()?], [sample(1, 0), sample(2, 0)]);
    }
    for expected in [sample(1, 6), sample(2, 0), sample(1, 0), sample(2, 0)] {
        assert_eq!(slow.recv()?, expected);
    }
    assert_eq!(slow.try_recv(), Err(Empty));
    Ok(())
}

fn the_latest_value_is_there_for_one_who_comes_late(pd: Pd) -> Outcome {
    let mut orders = orders(pd)?;
    orders.count(7)?;
    let mut latest = Subscriber::latest(pd.connect("numbers")?);
    assert_eq!(latest.recv()?, sample(7, 0));
    assert_eq!(latest.try_recv(), Err(Empty));
    for last in [3, 10] {
        orders.count(last)?;
        assert_eq!(latest.recv()?, sample(last, u64::from(last) - 1));
    }
    Ok(())
}

fn select_futures_and_handlers_are_woken(pd: Pd) -> Outcome {
    let (orders, mut numbers) = (orders(pd)?, numbers(pd)?);
    let mut pages = Subscriber::<Page>::new(pd.connect("pages")?);
    orders.later(1)?;
    let first = loop {
        Select::new().ready(&mut [&mut pages, &mut numbers])?;
        assert!(pages.try_recv().is_err());
        if let Ok(first) = numbers.try_recv() {
            break first;
        }
    };
    assert_eq!(first, sample(1, 0));

    orders.later(2)?;
    assert_eq!(pd.block_on(numbers.recv_async())??, sample(2, 0));

    let last = Shared::new(0);
    let mut handler = numbers.on_sample(|sample| last.lock(|last| *last = sample.value));
    pd.with_handler(&mut handler, |_| {
        for number in 3..6 {
            orders.later(number)?;
            pd.wait_for(|| last.lock(|last| *last == number))?;
        }
        Ok(())
    })?
}

fn a_value_is_never_torn(pd: Pd) -> Outcome {
    const LAST: u64 = 1000;
    let (mut pages, orders) = (Subscriber::new(pd.connect("pages")?), orders(pd)?);
    orders.pages(LAST)?;
    let mut number = 0;
    while number < LAST {
        let Sample { value, lost }: Sample<Page> = pages.recv()?;
        number += lost + 1;
        assert_eq!(value.0, [number; _]);
    }
    Ok(())
}

fn a_handler_accounts_for_every_value(pd: Pd) -> Outcome {
    const LAST: u32 = 300;
    let (seen, mut orders) = (Shared::new(0), orders(pd)?);
    let count = |sample: Sample<u32>| seen.lock(|seen| *seen += sample.lost + 1);
    pd.with_handler(&mut numbers(pd)?.on_sample(count), |handler| {
        orders.count(LAST)?;
        pd.wait_for(|| handler.is_done() || seen.lock(|seen| *seen == LAST.into()))?;
        assert!(!handler.is_done());
        Ok(())
    })?
}

fn subscribers_go_on_after_the_publisher_restarts(pd: Pd) -> Outcome {
    let mut doomed = orders(pd)?;
    let mut every = Subscriber::new(pd.reconnecting("numbers")?);
    let latest = Subscriber::<u32>::latest(pd.reconnecting("numbers")?);
    let (mut plain, last) = (numbers(pd)?, Shared::new(0));
    let mut handler = latest.on_sample(|sample| last.lock(|last| *last = sample.value));
    pd.with_handler(&mut handler, |_| {
        doomed.count(1)?;
        assert!(doomed.crash().is_err());
        assert_eq!(
            [plain.recv(), plain.recv()],
            [Ok(sample(1, 0)), Err(PeerCrashed)]
        );
        drop((plain, doomed));
        assert_eq!(
            [every.recv()?, every.recv()?],
            [sample(1, 0), sample(1000, 0)]
        );
        pd.wait_for(|| last.lock(|last| *last == 1000))?;
        orders(pd)?.count(1)?;
        assert_eq!(every.recv()?, sample(1, 0));
        Ok(pd.wait_for(|| last.lock(|last| *last == 1))?)
    })?
}

fn a_publisher_goes_on_after_a_subscriber_restarts(pd: Pd) -> Outcome {
    let mut news = Publisher::<u64>::new(pd.listen("news")?)?;
    news.publish(1)?;
    let news = pd.install(news)?;
    let mut echoes = Numbers::new(pd.listen("echoes")?.accept()?);
    assert_eq!(echoes.recv()?, 1);
    let mut news = news.remove();
    news.publish(2)?;
    assert_eq!(echoes.recv()?, 2);
    Ok(())
}
