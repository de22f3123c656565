//! What needs a debug kernel: DebugTrigger, and the kernel's own assertions.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

#[cfg(not(uicom_sel4))]
extern crate std;

use core::arch::naked_asm;

use base_kernel::{Root, Thread};
use base_kernel::{init_thread, invoke};
use kernel_tests::{Inbox, Mailbox, Place, Raw, Recorder, Runner, model, signal_wait, vector};
use sel4_abi::Error::{InvalidCapability, RangeError, TruncatedMessage};
use sel4_abi::numbers::extension::DEBUG_TRIGGER;
use sel4_abi::numbers::syscall;
use sel4_abi::{CapRights, Word};
use uintr_caps::{Delivery, Receiver};

base_kernel::root_task!(tests);

/// Makes a system call and raises an exception. The kernel asserts at each entry that AC is clear.
#[unsafe(naked)]
extern "C" fn enter_both_ways_with_ac(_: Word) -> ! {
    naked_asm!(
        "pushfq",
        "bts qword ptr [rsp], 18",
        "popfq",
        "mov rdx, {}",
        "syscall",
        "mov eax, 7",
        "ud2",
        const syscall::YIELD,
    )
}

fn tests(root: &mut Root) {
    let mut suite = uicom_test::internal::suite(base_kernel::report);
    suite.run("the_flag_that_lifts_smap_does_not_reach_the_kernel", || {
        let thread = root.spawn(Thread::new(enter_both_ways_with_ac, 0));
        thread.map(|thread| assert_eq!(root.join(thread), Ok(7)))
    });
    let mut runner = Runner::new(root);
    runner.run("trigger_reaches_a_receiver_wherever_it_is", |lab| {
        let spinning = lab.mailbox(Place::core(1), Delivery::Hardware)?;
        let through_kernel = lab.mailbox(Place::core(2), Delivery::Kernel)?;
        let asleep = lab.mailbox(Place::core(3), Delivery::Hardware)?;
        let (own, inbox) = (lab.notif()?, Inbox::emptied(0));
        let (me, irq, stack) = (init_thread::TCB, lab.irq()?, lab.stack()?);
        let _receiver = Receiver::install::<Recorder>(own, me, irq, Delivery::Hardware, stack)?;
        let others = [
            spinning.start(Mailbox::spin)?,
            through_kernel.start(Mailbox::spin)?,
            asleep.start(Mailbox::sleep)?,
        ];
        let others = others.map(|mailbox| (mailbox.notif, mailbox.inbox));
        for (notif, inbox) in others.into_iter().chain([(own, inbox)]) {
            for number in [0, 31, 32, 63] {
                notif.debug_trigger(vector(number))?;
                inbox.expect(1 << number);
            }
        }
        Ok(())
    });
    runner.run("trigger_obeys_rights_and_badges", |lab| {
        let Mailbox { notif, inbox, .. } = lab
            .mailbox(Place::core(1), Delivery::Hardware)?
            .start(Mailbox::spin)?;
        let cannot_send = lab.copy(notif.cap(), CapRights::READ)?;
        assert_eq!(cannot_send.uintr_debug_trigger(1), Err(InvalidCapability));
        assert_eq!(notif.cap().uintr_debug_trigger(64), Err(RangeError));
        let truncated = invoke(notif.cap().bits(), DEBUG_TRIGGER, &[], &[]);
        assert_eq!(truncated.err(), Some(TruncatedMessage));
        lab.badged(notif, 0)?.debug_trigger(vector(9))?;
        inbox.expect(1);
        Ok(())
    });
    signal_wait::tests(&mut runner);
    runner.run("random_invocations_trip_no_assertion", |lab| {
        model::check(lab, 1000, 1000)
    });
}
