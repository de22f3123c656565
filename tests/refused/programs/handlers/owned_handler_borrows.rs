use uicom_pd::Pd;
use uicom_pd::microkit::Channel;

fn outlive_a_local(pd: Pd) {
    let mut count = 0;
    let handler = Channel::new(0).on_notified(|_| count += 1).unwrap();
    std::mem::forget(pd.install(handler));
}

fn main() {}
