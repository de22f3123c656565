//! A server and a client that never wait, and run only when they are notified.

use std::ops::Range;
use std::time::Duration;

use uicom::{
    Arm, Buffer, Channel, Error, Feature, Handler, Pending, Progress, Reply, Server, Source,
    Subscriber, Subscription,
};

use crate::adapter::{CLIENT, SERVER};
use crate::system::{client, server};

const SUMS: u64 = 100;
const MESSAGES: u64 = 50;
/// One event for this many sums.
const EVENT_EVERY: u64 = 5;

#[uicom::service]
trait Meter {
    fn add(&mut self, amount: u64) -> u64;
    /// Some of the totals.
    fn watch(&mut self, totals: Subscriber<u64>);
    /// The sum of the feed's messages and the buffer's first byte, once all have come.
    fn feed_total(&mut self, extra: Buffer, reply: Reply<u64>);
}

#[derive(Default)]
struct State {
    total: u64,
    sums: u64,
    totals: Option<Subscriber<u64>>,
    waiting: Option<(u8, Reply<u64>)>,
}

impl Meter for State {
    fn add(&mut self, amount: u64) -> u64 {
        (self.total, self.sums) = (self.total + amount, self.sums + 1);
        if self.sums.is_multiple_of(EVENT_EVERY) {
            self.totals.as_ref().unwrap().try_send(self.total).unwrap();
        }
        self.total
    }

    fn watch(&mut self, totals: Subscriber<u64>) {
        self.totals = Some(totals);
    }

    fn feed_total(&mut self, extra: Buffer, reply: Reply<u64>) {
        let mut byte = [0];
        extra.read_bytes(0, &mut byte).unwrap();
        self.waiting = Some((byte[0], reply));
    }
}

struct Serving {
    server: Server<MeterServer<State>>,
    feed: Channel<(), u64>,
    messages: u64,
    feed_total: u64,
}

impl Serving {
    fn new() -> Self {
        SERVER.join(server::FRAMES);
        let meter = SERVER.open(server::METER_CLIENT);
        let mut server = Server::with_connection(meter, MeterServer::default()).unwrap();
        let mut feed = Channel::new(SERVER.open(server::FEED_CLIENT));
        server.arm(Arm::Always);
        feed.arm(Arm::Always);
        Self {
            server,
            feed,
            messages: 0,
            feed_total: 0,
        }
    }

    fn serve(&mut self) -> Progress {
        let mut polls = std::iter::repeat_with(|| self.server.poll(16));
        polls.find(|progress| *progress != Progress::More).unwrap()
    }

    fn work(&mut self) -> Progress {
        while let Ok(number) = self.feed.try_recv() {
            assert_eq!(number, self.messages);
            (self.messages, self.feed_total) = (self.messages + 1, self.feed_total + number);
        }
        self.serve();
        let waiting = &mut self.server.service_mut().waiting;
        if let Some((extra, reply)) = waiting.take_if(|_| self.messages == MESSAGES) {
            reply.send(self.feed_total + u64::from(extra)).unwrap();
        }
        self.serve()
    }
}

struct Calling {
    meter: MeterClient,
    totals: Subscription<u64>,
    sum: Option<Pending<u64>>,
    feed_total: Option<Pending<u64>>,
    feed: Channel<u64, ()>,
    unsent: Range<u64>,
    sums: u64,
    events: u64,
}

impl Calling {
    fn new(extra: Buffer) -> Self {
        let mut meter = MeterClient::new(CLIENT.open(client::METER));
        let mut feed = Channel::new(CLIENT.open(client::FEED));
        let no_clock = Error::Unsupported(Feature::Clock);
        assert_eq!(feed.recv_until(Duration::from_secs(1)), Err(no_clock));
        meter.arm(Arm::Always);
        feed.room().arm(Arm::Always);
        Self {
            totals: meter.watch().unwrap(),
            feed_total: Some(meter.start_feed_total(extra).unwrap()),
            sum: Some(meter.start_add(2).unwrap()),
            meter,
            feed,
            unsent: 0..MESSAGES,
            sums: 0,
            events: 0,
        }
    }

    /// Does all that can be done now, and says whether that was everything.
    fn work(&mut self) -> bool {
        self.feed.try_send_batch(&mut self.unsent).unwrap();
        // Looking for one result can set another aside, for which no further doorbell will come.
        while self.meter.is_ready() {
            if let Some(sum) = self.sum.take_if(|sum| sum.is_ready(&self.meter)) {
                self.sums += 1;
                assert_eq!(sum.wait(&mut self.meter), Ok(2 * self.sums));
                self.sum = (self.sums < SUMS).then(|| self.meter.start_add(2).unwrap());
            }
            if let Some(total) = self.feed_total.take_if(|total| total.is_ready(&self.meter)) {
                assert_eq!(
                    total.wait(&mut self.meter),
                    Ok((0..MESSAGES).sum::<u64>() + 7)
                );
            }
            while let Ok(total) = self.totals.try_next(&self.meter) {
                self.events += 1;
                assert_eq!(total, Some(2 * EVENT_EVERY * self.events));
            }
        }
        self.sum.is_none() && self.feed_total.is_none() && self.events == SUMS / EVENT_EVERY
    }
}

#[test]
fn notifications_alone_carry_calls_events_a_deferred_reply_a_buffer_and_a_channel() {
    let mut serving = Serving::new();
    serving.work();
    let pool = CLIENT.join(client::FRAMES);
    let mut extra = pool.try_alloc().unwrap();
    extra.fill(&[7]).unwrap();
    let mut calling = Calling::new(extra);
    while !calling.work() {
        assert!(
            SERVER.take_notification(),
            "the server would sleep for ever"
        );
        serving.work();
        assert!(
            CLIENT.take_notification(),
            "the client would sleep for ever"
        );
    }
    assert_eq!((calling.sums, calling.unsent.start), (SUMS, MESSAGES));
    assert_eq!(pool.available(), 2);

    SERVER.take_notification();
    drop(calling);
    assert!(SERVER.take_notification());
    assert_eq!(serving.work(), Progress::Done);
}
