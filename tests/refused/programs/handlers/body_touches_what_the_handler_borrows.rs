use uicom_pd::Pd;
use uicom_pd::microkit::Channel;

fn read_what_it_writes(pd: Pd) {
    let mut count = 0;
    let mut handler = Channel::new(0).on_notified(|_| count += 1).unwrap();
    let _ = pd.with_handler(&mut handler, |_| count);
}

fn drop_it_while_installed(pd: Pd) {
    let mut handler = Channel::new(0).on_notified(|_| ()).unwrap();
    let _ = pd.with_handler(&mut handler, |_| drop(handler));
}

fn main() {}
