//! A topic's sequence locks, and its doorbells.

use std::cell::Cell;

use uicom::Listener;
use uicom::topic::{Publisher, Sample, Subscriber};

use super::*;

/// The platform of a listener at which one connection waits.
struct Waiting(std::sync::Mutex<Option<Connection>>);

impl Platform for Waiting {
    fn ring(&self, _: Link, _: Ring) {}

    fn accept(&self, _: Link) -> Result<Option<Connection>, Error> {
        Ok(self.0.lock().unwrap().take())
    }
}

/// Publishes the pairs of 1 to `last`, while `subscribe` runs. What that returns is dropped later.
fn check<S>(depth: usize, last: u64, subscribe: impl Fn(Connection) -> S + Send + Sync + 'static) {
    explore(move || {
        let geometry = Geometry::new(16, depth);
        let world = World::new(geometry, Delivery::Auto);
        let mut private = [(); 2].map(|()| vec![0; geometry.private_size() / 8]);
        let near = world.connection(Role::Client, geometry, &mut private[0]);
        let far = world.connection(Role::Server, geometry, &mut private[1]);
        let waiting = Box::leak(Box::new(Waiting(Some(far).into())));
        let publisher = Publisher::new(Listener::new(waiting, Link::default(), geometry));
        let mut publisher = ManuallyDrop::new(publisher.unwrap());
        let publishing = thread::spawn(move || {
            (1..=last).for_each(|number| publisher.publish(pair(number)).unwrap());
            publisher
        });
        let subscriber = subscribe(near);
        drop(ManuallyDrop::into_inner(publishing.join().unwrap()));
        drop(subscriber);
    });
}

/// Checks that a sample is whole, and that it and the lost ones add up to its number.
fn count(number: &Cell<u64>, Sample { value, lost }: Sample<Pair>) {
    number.set(number.get() + lost + 1);
    assert_eq!(value, pair(number.get()));
}

fn receive_until(last: u64, subscriber: Subscriber<Pair>) -> Subscriber<Pair> {
    let (mut subscriber, number) = (ManuallyDrop::new(subscriber), Cell::new(0));
    while number.get() < last {
        count(&number, subscriber.recv().unwrap());
    }
    ManuallyDrop::into_inner(subscriber)
}

#[test]
fn a_value_is_whole_or_counted_as_lost_and_the_last_wakes_a_sleeper() {
    check(1, 2, |end| receive_until(2, Subscriber::new(end)));
    check(2, 3, |end| receive_until(3, Subscriber::new(end)));
}

#[test]
fn the_same_holds_for_the_latest_value() {
    check(2, 2, |end| receive_until(2, Subscriber::latest(end)));
}

#[test]
fn a_handler_that_asks_for_one_doorbell_at_a_time_misses_no_value() {
    check(2, 2, |end| {
        let number = std::rc::Rc::new(Cell::new(0));
        let counted = number.clone();
        let handler = Subscriber::new(end).on_sample(move |sample| count(&counted, sample));
        let mut handler = ManuallyDrop::new(handler);
        run_on_doorbells(&mut *handler, || number.get() == 2);
        ManuallyDrop::into_inner(handler)
    });
}
