use std::cell::Cell;

use uicom_pd::Pd;
use uicom_pd::microkit::Channel;

fn race_on_a_cell(pd: Pd) {
    let count = Cell::new(0);
    let mut handler = Channel::new(0).on_notified(|_| count.set(1)).unwrap();
    let _ = pd.with_handler(&mut handler, |_| count.get());
}

fn main() {}
