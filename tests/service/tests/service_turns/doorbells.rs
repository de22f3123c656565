//! Which clients a server polls and which must notify it, and when a client tells it of room.

use uicom::Wait;
use uicom::internal::Intake;

use super::*;

/// A client, and the domain that counts its doorbells.
struct Customer(TillClient, Domain);

impl Customer {
    /// Makes a call, and says whether that took a doorbell.
    fn pay(&self, shop: &mut Shop) -> bool {
        let (doorbells, paid) = (self.1.counters().sent, shop.paid().len());
        self.0.pay().unwrap();
        shop.finish();
        assert_eq!(shop.paid().len(), paid + 1);
        self.1.counters().sent != doorbells
    }
}

/// A server that spins, and clients that have each just made a call.
fn busy_shop(clients: usize) -> (Shop, Vec<Customer>) {
    let mut shop = Shop::of_depth(4);
    shop.server.set_wait(Wait::Poll).unwrap();
    let domain = shop.system.domain("c");
    let connect = |_| Customer(TillClient::new(domain.connect("till").unwrap()), domain);
    let customers = Vec::from_iter((0..clients).map(connect));
    shop.finish();
    (0..2 * clients).for_each(|turn| _ = customers[turn % clients].pay(&mut shop));
    (shop, customers)
}

#[test]
fn clients_that_keep_calling_need_no_doorbell_until_the_server_sleeps() {
    let (mut shop, customers) = busy_shop(40);
    for customer in customers.iter().cycle().take(200) {
        assert!(!customer.pay(&mut shop));
    }
    for customer in &customers[..3] {
        shop.server.arm(Arm::Once);
        assert!(!shop.server.is_ready());
        assert!(customer.pay(&mut shop));
    }
}

#[test]
fn more_clients_than_the_server_polls_are_all_served() {
    let (mut shop, customers) = busy_shop(70);
    let notified = customers.iter().filter(|customer| customer.pay(&mut shop));
    assert!((6..70).contains(&notified.count()));
}

#[test]
fn a_client_that_has_gone_quiet_beside_a_busy_one_is_no_longer_polled() {
    let (mut shop, customers) = busy_shop(3);
    (0..40).for_each(|_| _ = customers[0].pay(&mut shop));
    assert!(customers[1].pay(&mut shop));
}

#[test]
fn a_client_that_is_never_idle_does_not_hide_one_that_is_polled() {
    let (mut shop, customers) = busy_shop(2);
    (0..3).for_each(|_| customers[0].0.pay().unwrap());
    shop.server.poll(1);
    let asked = customers[1].0.start_ask().unwrap();
    for _ in 0..4 {
        customers[0].0.pay().unwrap();
        shop.server.poll(1);
    }
    assert!(asked.is_ready(&customers[1].0));
}

#[test]
fn a_polled_client_gets_its_deferred_reply() {
    let (mut shop, customers) = busy_shop(3);
    let later = customers[1].0.start_defer().unwrap();
    shop.finish();
    let reply = shop.server.service_mut().replies.pop().unwrap();
    reply.send(7).unwrap();
    shop.finish();
    assert!(later.is_ready(&customers[1].0));
}

#[test]
fn a_polled_client_that_spoils_its_ring_and_tells_nobody_is_cut_off() {
    let (mut shop, customers) = busy_shop(3);
    let Customer(client, domain) = &customers[1];
    let tap = domain.tap(client).unwrap();
    // The header of its third slot.
    tap.words()[48 + 2 * 8].store(77, Ordering::Relaxed);
    (0..300).for_each(|_| shop.finish());
    assert_eq!(shop.server.service().left, [Error::PeerMisbehaved]);
}

/// In each case the ring of replies is full, and one more call waits for room in it.
#[test]
fn a_server_that_sleeps_for_room_is_notified_when_a_result_is_taken() {
    let crowds: [fn(&mut Shop, &TillClient); 2] = [
        |shop, client| {
            let given_up = client.start_ask().unwrap();
            shop.finish();
            drop(given_up);
        },
        |shop, client| {
            let events = client.watch().unwrap();
            shop.finish();
            shop.server.service().events[0].try_send(1).unwrap();
            shop.finish();
            std::mem::forget(events);
        },
    ];
    for (case, crowd) in crowds.into_iter().enumerate() {
        let mut shop = Shop::of_depth(4);
        let domain = shop.system.domain("c");
        let mut client = TillClient::new(domain.connect("till").unwrap());
        let first = client.start_ask().unwrap();
        shop.finish();
        crowd(&mut shop, &client);
        let start = |_| client.start_ask().inspect(|_| shop.finish()).ok();
        let mut others = Vec::from_iter((0..3).filter_map(start));
        shop.server.arm(Arm::Once);
        let doorbells = domain.counters().sent;
        assert_eq!(first.wait(&mut client), Ok(1));
        assert_eq!(domain.counters().sent, doorbells + 1, "case {case}");
        shop.finish();
        assert_eq!(others.pop().unwrap().wait(&mut client), Ok(1));
    }
}

/// This is how a connection's task sleeps through the doorbells of others on its line.
#[test]
fn a_connection_that_stays_idle_after_a_doorbell_asks_for_the_next() {
    let (system, mut till) = (System::new(), TillServer::new(Ledger::default()));
    let domain = system.domain("c");
    let (near, far) = domain.connect_to(system.domain("shop"), Geometry::new(8, 4));
    let (client, mut intake) = (TillClient::new(near), Intake::new(far, &[]).unwrap());
    for calls in 1..=2 {
        assert!(intake.stays_idle());
        client.pay().unwrap();
        assert_eq!(domain.counters().sent, calls);
        intake.serve(&mut till);
    }
    client.pay().unwrap();
    assert!(!intake.stays_idle());
    intake.serve(&mut till);
    drop(client);
    assert!(!intake.stays_idle());
}
