//! A service whose calls wait until a test opens them, and that records what happens.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use uicom::heapless::String;
use uicom::{Buffer, Caller, Deadline, Error, Handler, Reply, Server};
use uicom_host::{Domain, Options, System};

/// For what must happen, even on a machine that is overloaded.
pub(crate) const PATIENTLY: Duration = Duration::from_secs(60);

#[uicom::service]
pub(crate) trait Desk {
    /// Gives `id` back once it is open.
    async fn wait(&self, id: u32) -> u32;
    /// The same, but it stops if the caller does.
    async fn heed(&self, caller: &Caller, id: u32) -> bool;
    #[uicom(idempotent)]
    async fn look(&self, id: u32) -> u32;
    async fn keep(&self, text: &str, id: &u32) -> String<16>;
    async fn name(&self, yes: bool) -> &str;
    async fn size(&self, buffer: Buffer) -> usize;
    fn open(&self, id: u32);
    #[uicom(one_way)]
    fn note(&self, id: u32);

    /// Each gives the caller's deadline, in nanoseconds.
    fn deadline(&self, caller: &Caller) -> Option<u64>;
    fn deadline_later(&self, reply: Reply<Option<u64>>);
    async fn deadline_awaited(&self, caller: &Caller) -> Option<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    Started(u32),
    Ended(u32),
    Stopped(u32, Error),
    Noted(u32),
}

#[derive(Default)]
struct State {
    open: Vec<u32>,
    events: Vec<Event>,
    wakers: Vec<Waker>,
}

#[derive(Clone, Default)]
pub(crate) struct Board(Arc<(Mutex<State>, Condvar)>);

impl Board {
    pub(crate) fn events(&self) -> Vec<Event> {
        self.0.0.lock().unwrap().events.clone()
    }

    pub(crate) fn started(&self) -> Vec<u32> {
        let id = |event| match event {
            Event::Started(id) => Some(id),
            _ => None,
        };
        self.events().into_iter().filter_map(id).collect()
    }

    #[track_caller]
    pub(crate) fn expect(&self, event: Event) {
        let (state, changed) = &*self.0;
        let is_missing = |state: &mut State| !state.events.contains(&event);
        let waited = changed.wait_timeout_while(state.lock().unwrap(), PATIENTLY, is_missing);
        assert!(!waited.unwrap().1.timed_out(), "{event:?} never happened");
    }

    /// Serves on a thread of its own.
    pub(crate) fn serve(&self, domain: Domain) {
        let server = Server::new(
            domain.listen("desk").unwrap(),
            DeskServer::new(self.clone()),
        );
        std::thread::spawn(|| server.unwrap().run());
    }

    fn record(&self, event: Event) {
        self.0.0.lock().unwrap().events.push(event);
        self.0.1.notify_all();
    }
}

pub(crate) fn nanos(deadline: Deadline) -> Option<u64> {
    match deadline {
        Deadline::At(time) => Some(time.as_nanos()),
        _ => None,
    }
}

impl Desk for Board {
    async fn wait(&self, id: u32) -> u32 {
        self.record(Event::Started(id));
        poll_fn(|context| {
            let mut state = self.0.0.lock().unwrap();
            if state.open.contains(&id) {
                return Poll::Ready(());
            }
            state.wakers.push(context.waker().clone());
            Poll::Pending
        })
        .await;
        self.record(Event::Ended(id));
        id
    }

    async fn heed(&self, caller: &Caller, id: u32) -> bool {
        if let Err(error) = caller.while_waiting(self.wait(id)).await {
            self.record(Event::Stopped(id, error));
        }
        caller.is_waiting()
    }

    async fn look(&self, id: u32) -> u32 {
        self.wait(id).await
    }

    async fn keep(&self, text: &str, id: &u32) -> String<16> {
        let before = text.to_string();
        self.wait(*id).await;
        assert_eq!(text, before);
        text.try_into().unwrap()
    }

    async fn name(&self, yes: bool) -> &str {
        if yes { "desk" } else { "" }
    }

    async fn size(&self, buffer: Buffer) -> usize {
        buffer.len()
    }

    fn open(&self, id: u32) {
        let mut state = self.0.0.lock().unwrap();
        state.open.push(id);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    fn note(&self, id: u32) {
        self.record(Event::Noted(id));
    }

    fn deadline(&self, caller: &Caller) -> Option<u64> {
        nanos(caller.deadline())
    }

    fn deadline_later(&self, reply: Reply<Option<u64>>) {
        let deadline = nanos(reply.caller().deadline());
        reply.send(deadline).unwrap();
    }

    async fn deadline_awaited(&self, caller: &Caller) -> Option<u64> {
        nanos(caller.deadline())
    }
}

/// A server that runs only when the test says, so that the order of events is exact.
pub(crate) struct Office {
    pub(crate) system: System,
    pub(crate) domain: Domain,
    pub(crate) board: Board,
    server: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl Office {
    pub(crate) fn new<const CONCURRENCY: usize>(options: impl Into<Options>) -> Self {
        let system = System::new();
        system.set_options("desk", options);
        Self::of::<CONCURRENCY>(&system)
    }

    pub(crate) fn of<const CONCURRENCY: usize>(system: &System) -> Self {
        let (domain, board) = (system.domain("desk"), Board::default());
        let service = DeskServer::new(board.clone()).with_concurrency::<CONCURRENCY>();
        let mut server = Server::new(domain.listen("desk").unwrap(), service).unwrap();
        Self {
            system: system.clone(),
            domain,
            board,
            server: Box::pin(async move { server.run_async().await }),
        }
    }

    pub(crate) fn client(&mut self, name: &str) -> DeskClient {
        let client = DeskClient::new(self.system.domain(name).connect("desk").unwrap());
        self.run();
        client
    }

    /// Does all that there is to do.
    pub(crate) fn run(&mut self) {
        for _ in 0..8 {
            assert!(poll_once(self.server.as_mut()).is_none());
        }
    }

    pub(crate) fn open(&mut self, id: u32) {
        self.board.open(id);
        self.run();
    }
}

pub(crate) fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}
