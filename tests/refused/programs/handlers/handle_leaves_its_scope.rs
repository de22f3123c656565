use uicom::Handler;
use uicom_pd::Pd;

fn keep_the_handle(pd: Pd, handler: &mut (impl Handler + Send)) {
    let _ = pd.with_handler(handler, |installed| installed);
}

fn keep_the_locked_handler(pd: Pd, handler: &mut (impl Handler + Send)) {
    let _ = pd.with_handler(handler, |installed| {
        let _unlocked = installed.lock(|handler| handler);
    });
}

fn take_a_borrowed_handler(pd: Pd, handler: &mut (impl Handler + Send)) {
    let _ = pd.with_handler(handler, |installed| installed.remove());
}

fn main() {}
