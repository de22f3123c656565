//! The shop's services under plain `cargo test`.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use frozen_interface::{
    Entry, JournalClient, JournalServer, Refused, RendererServer, SpoolerClient, SpoolerServer,
    Ticket,
};
use frozen_shop::{Book, Capitals, Spool};
use uicom::{Channel, Error, Geometry, Handler, Server};
use uicom_host::{Member, Options, System};

type Outcome = Result<(), Box<dyn StdError>>;

fn book() -> JournalServer<Book> {
    JournalServer::new(Book::default())
}

#[test]
fn a_service_runs_on_a_thread() -> Outcome {
    let mut journal = JournalClient::new(uicom_host::serve(book()));
    journal.record(Entry::Opened)?;
    assert_eq!(journal.entries(), Ok(1));
    assert_eq!(uicom_host::block_on(journal.entries_async())??, 1);
    let never = uicom_host::timeout(Duration::from_millis(1), journal.next_entry_async());
    assert_eq!(uicom_host::block_on(never)?, Err(Error::TimedOut));
    Ok(())
}

#[test]
fn a_server_can_be_polled() -> Outcome {
    let options = Options::new().geometry(Geometry::new(512, 8));
    let (client, server) = uicom_host::pair_with(options);
    assert_eq!(client.geometry().max_message(), 512);
    let mut journal = JournalClient::try_new(client)?;
    let mut server = Server::with_connection(server, book())?;
    let pending = journal.start_entries()?;
    assert!(!pending.is_ready(&journal));
    server.poll(16);
    assert_eq!(server.clients().count(), 1);
    assert_eq!(pending.wait(&mut journal)?, 0);
    Ok(())
}

#[test]
fn a_derived_message_arrives_whole() -> Outcome {
    let (mut sender, mut receiver) = uicom_host::channel::<Ticket, ()>();
    sender.post(Ticket::example())?;
    drop(sender);
    assert_eq!(receiver.recv(), Ok(Ticket::example()));
    assert_eq!(receiver.recv(), Err(Error::Closed));
    Ok(())
}

#[test]
fn a_handler_runs_in_a_domain() -> Outcome {
    let system = System::new();
    let (client, server) = (system.domain("client"), system.domain("server"));
    let (near, far) = client.connect_to(server, Options::new());
    let sum = AtomicU32::new(0);
    let mut handler = Channel::<(), u32>::new(far).on_message(|_, number| {
        sum.fetch_add(number, Ordering::SeqCst);
    });
    let mut numbers = Channel::<u32, ()>::new(near);
    numbers.post(5)?;
    let summed = || sum.load(Ordering::SeqCst) == 5;
    server.with_handler(&mut handler, |_| server.wait_for(summed))??;
    Ok(())
}

#[test]
fn the_spooler_outlives_a_renderer() -> Outcome {
    let system = System::new();
    let members = [
        Member::new("customer", 2),
        Member::new("spooler", 0).max_borrowed(2),
        Member::new("renderer", 0),
    ];
    system.add_pool("pages", 128, &members)?;
    let start_renderer = || {
        let renderer = system.domain("renderer");
        let listener = renderer.listen("renderer").unwrap();
        thread::spawn(|| listener.serve(RendererServer::new(Capitals)));
        renderer
    };
    let renderer = start_renderer();
    let spooler = system.domain("spooler");
    let connect = move || spooler.connect("renderer").unwrap();
    let spool = Spool::new(connect, uicom_host::serve(book()));
    let listener = spooler.listen("spooler")?;
    thread::spawn(|| listener.serve(SpoolerServer::new(spool)));

    let customer = system.domain("customer");
    let pool = customer.pool("pages")?;
    let mut client = SpoolerClient::new(customer.connect("spooler")?);
    let mut print = || {
        let mut page = pool.try_alloc().unwrap();
        page.fill(b"page").unwrap();
        client.submit(page).unwrap().map(|page| page.len())
    };
    assert_eq!(print(), Ok(4));
    renderer.crash();
    assert_eq!(print(), Err(Refused::RendererCrashed));
    start_renderer();
    assert_eq!(print(), Ok(4));
    assert_eq!(pool.available(), 2);
    Ok(())
}
