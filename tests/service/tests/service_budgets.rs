//! Budgets under a plain server, on Linux. A stall of the host only adds to what a request is charged,
//! so these check that a client waits at least so long, and that it is served in the end.

use std::thread;
use std::time::{Duration, Instant};

use uicom::{Budget, Handler, Progress, Select, Server};
use uicom_host::{Domain, Options, System};

const BUDGET: Duration = Duration::from_millis(2);
const PERIOD: Duration = Duration::from_millis(40);
const PATIENTLY: Duration = Duration::from_secs(60);

#[uicom::service]
trait Work {
    fn burn(&mut self, time: Duration) {
        let start = Instant::now();
        while start.elapsed() < time {}
    }
}

impl Work for () {}

type Worker = Server<WorkServer<()>>;

fn system(period: Duration) -> (System, Domain, Worker) {
    let system = System::new();
    system.set_options("work", Options::new().budget(Budget::new(BUDGET, period)));
    let domain = system.domain("server");
    let server = Server::new(domain.listen("work").unwrap(), WorkServer::new(())).unwrap();
    (system, domain, server)
}

fn connect(domain: Domain) -> WorkClient {
    WorkClient::new(domain.connect("work").unwrap())
}

fn holds_under(serve: fn(Domain, Worker)) {
    let (system, domain, server) = system(PERIOD);
    thread::spawn(move || serve(domain, server));
    let (client, start) = (system.domain("client"), Instant::now());
    for mut work in [connect(client), connect(client)] {
        work.burn_until(BUDGET, PATIENTLY).unwrap();
    }
    connect(client).burn_until(BUDGET, PATIENTLY).unwrap();
    assert!(start.elapsed() >= 2 * PERIOD, "{:?}", start.elapsed());
}

#[test]
fn a_budget_holds_in_a_loop() {
    holds_under(|_, mut server| server.run().unwrap());
}

#[test]
fn a_budget_holds_under_select() {
    holds_under(|_, mut server| {
        while Select::new().ready(&mut [&mut server]).is_ok() {
            server.poll(4);
        }
    });
}

#[test]
fn a_budget_holds_in_a_future() {
    holds_under(|domain, mut server| domain.block_on(server.run_async()).unwrap());
}

#[test]
fn a_budget_holds_in_a_handler() {
    holds_under(|domain, server| _ = domain.install(server).unwrap());
}

#[test]
fn a_budget_outlasts_the_server_that_charged_it() {
    holds_under(|_, mut server| {
        let mut listener = server.stop_listening().unwrap();
        while let Ok(connection) = listener.accept() {
            let server = Server::with_connection(connection, WorkServer::new(()));
            server.unwrap().run().unwrap();
        }
    });
}

#[test]
fn a_client_that_is_held_keeps_nobody_else_waiting_and_its_server_idle() {
    let (system, _, mut server) = system(Duration::from_secs(3600));
    let (greedy, other) = (system.domain("greedy"), system.domain("other"));
    let greedy = connect(greedy);
    let calls = [BUDGET, Duration::ZERO].map(|time| greedy.start_burn(time).unwrap());
    server.poll(100);
    assert!(!calls[1].is_ready(&greedy));
    assert_eq!(server.poll(100), Progress::Idle);
    assert_eq!(Select::new().try_ready(&mut [&mut server]), None);

    system.set_options("work", Options::new());
    let other = connect(other);
    let call = other.start_burn(Duration::ZERO).unwrap();
    server.poll(100);
    assert!(call.is_ready(&other) && !calls[1].is_ready(&greedy));
}
