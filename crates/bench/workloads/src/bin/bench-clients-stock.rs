//! One to eight clients of an Endpoint, each on a core of its own, in a bare root task.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

use base_kernel::{Root, Thread, Work, init_thread, named};
use bench_harness::Bench;
use bench_workloads::clients;
use sel4_abi::{ObjectBlueprint, Word, cap, cap_type};

base_kernel::root_task!(run);

fn run(root: &mut Root) {
    // SAFETY: this runs once.
    let bench = unsafe { Bench::in_root_task() };
    let moved = init_thread::TCB.tcb_set_affinity(1);
    moved.expect("the machine has the first client's core");
    let endpoint: cap::Endpoint = root.make(ObjectBlueprint::ENDPOINT);
    // The clients share an address space, which costs them nothing since none leaves its core.
    let space = root.space().expect("there is memory for an address space");
    let mut start = |work: Work, core: usize| {
        let thread = Thread {
            space,
            core: core as Word,
            priority: u8::MAX,
            ..Thread::new(work, endpoint.bits())
        };
        root.spawn(thread).expect("the machine has nine cores");
    };
    start(serve, 0);
    let call = || endpoint.call(0, &[]).first_result();
    clients::measure(&bench, "stock", |core| start(call_for_ever, core), call);
}

extern "C" fn serve(endpoint: Word) -> ! {
    let (endpoint, mut count) = (named::<cap_type::Endpoint>(endpoint), 0);
    endpoint.recv();
    loop {
        count += 1;
        endpoint.reply_recv(0, &[count]);
    }
}

extern "C" fn call_for_ever(endpoint: Word) -> ! {
    loop {
        named::<cap_type::Endpoint>(endpoint).call(0, &[]);
    }
}
