//! Every uicom program of this package's systems. Its name in the system file says which it is.

#![no_std]
#![cfg_attr(not(test), no_main)]

#[cfg(target_arch = "x86_64")]
mod bench;
mod beside_c;
mod counter;
mod hostile;
mod recovery;
mod scheduling;
mod timers;

use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    match pd.name() {
        "scheduling" => scheduling::test(pd),
        "hog" => scheduling::hog(pd),
        "passive" => pd.run(&mut scheduling::Worker(pd)),
        "passive-service" => counter::serve(pd.listen("counter")?.accept()?, uicom::Wait::Adaptive),
        "beside-c" => beside_c::test(pd),
        "called-by-c" => pd.run(&mut beside_c::Callee),
        "recovery" => recovery::test(pd),
        "fragile" => recovery::serve(pd),
        "fragile-callee" => recovery::answer(pd),
        "victim" => hostile::test(pd),
        "thief" => hostile::steal(),
        "flooder" => hostile::flood(pd),
        "own-timer" | "sleeper" => timers::test(pd),
        #[cfg(target_arch = "x86_64")]
        name if name.starts_with("bench") => bench::run(pd),
        name => panic!("no program is called {name}"),
    }
}
