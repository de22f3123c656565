//! Checks what the kernel made of the firmware's description of a machine.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

#[cfg(not(uicom_sel4))]
extern crate std;

use core::ops::Range;

use base_kernel::{Root, Thread, at, finish, print, report};
use base_kernel::{init_thread, named};
use sel4_abi::{
    CapRights, Error, IoApicPin, MsiSource, ObjectBlueprint, PAGE_SIZE, Result, UntypedDesc, Word,
    cap, cap_type,
};

base_kernel::root_task!(tests);

/// Makes this program too large for the room between the kernel and OVMF's memory at 8 MiB.
static mut BALLAST: [u8; 5 << 20] = [0; 5 << 20];

fn tests(root: &mut Root) {
    core::hint::black_box(&raw mut BALLAST);
    print(format_args!("TSC: {} kHz", root.boot_info.tsc_khz()));
    let mut suite = uicom_test::internal::suite(report);
    suite.run("every_core_runs_a_thread", || {
        every_core_runs_a_thread(root)
    });
    suite.run("untypeds_do_not_overlap", || untypeds_do_not_overlap(root));
    suite.run("root_task_lies_in_no_untyped", || {
        root_task_lies_in_no_untyped(root)
    });
    suite.run("devices_can_be_reached", || devices_can_be_reached(root));
    suite.run("io_apic_has_pins", || io_apic_has_pins(root));
    suite.run("a_tick_relays_signals_with_their_badges", || {
        a_tick_relays_signals_with_their_badges(root)
    });
    suite.run("the_alarm_rings_and_not_early", || {
        the_alarm_rings_and_not_early(root)
    });
    suite.run("ram_comes_in_whole_pages", || {
        ram_comes_in_whole_pages(root)
    });
    suite.run("ram_holds_what_is_written", || {
        ram_holds_what_is_written(root)
    });
}

fn extent(untyped: &UntypedDesc) -> Range<Word> {
    untyped.paddr()..untyped.paddr() + (1 << untyped.size_bits())
}

fn every_core_runs_a_thread(root: &mut Root) -> Result<()> {
    extern "C" fn apic_id(_: Word) -> ! {
        finish((core::arch::x86_64::__cpuid(1).ebx >> 24).into())
    }

    let mut ids = heapless::Vec::<Word, 64>::new();
    for core in 0..root.boot_info.num_nodes() as Word {
        let thread = root.spawn(Thread {
            core,
            ..Thread::new(apic_id, 0)
        })?;
        let id = root.join(thread).expect("the thread finishes");
        assert!(!ids.contains(&id), "core {core} is another core");
        ids.push(id).expect("a kernel has at most 64 cores");
    }
    print(format_args!("APIC ids: {ids:?}"));
    Ok(())
}

fn untypeds_do_not_overlap(root: &Root) {
    let untypeds = root.boot_info.untyped_list();
    for (index, a) in untypeds.iter().map(extent).enumerate() {
        for b in untypeds[..index].iter().map(extent) {
            assert!(
                a.end <= b.start || b.end <= a.start,
                "{a:x?} overlaps {b:x?}"
            );
        }
    }
}

fn root_task_lies_in_no_untyped(root: &Root) -> Result<()> {
    for frame in root.boot_info.user_image_frames() {
        let address = named::<cap_type::Page>(frame).frame_get_address()?;
        let mut untypeds = root.boot_info.untyped_list().iter().map(extent);
        assert_eq!(untypeds.find(|untyped| untyped.contains(&address)), None);
    }
    Ok(())
}

fn ram_comes_in_whole_pages(root: &Root) {
    let untypeds = root
        .boot_info
        .untyped_list()
        .iter()
        .filter(|untyped| untyped.is_device());
    // The kernel keeps the last eight bytes below 4 GiB from the devices.
    for device in untypeds
        .map(extent)
        .filter(|device| device.start >> 12 != 0xf_ffff)
    {
        assert!(
            device.end - device.start >= PAGE_SIZE as Word,
            "a page is split at {device:x?}"
        );
    }
}

fn devices_can_be_reached(root: &Root) {
    // Video memory, the PCI window, the HPET, and the last address that the kernel gives out.
    for address in [0xa_0000, 0xe000_0000, 0xfed0_0000, (1 << 47) - 1] {
        let mut devices = root
            .boot_info
            .untyped_list()
            .iter()
            .filter(|untyped| untyped.is_device());
        assert!(
            devices.any(|device| extent(device).contains(&address)),
            "{address:#x} is missing"
        );
    }
}

fn io_apic_has_pins(root: &mut Root) -> Result<()> {
    let handler: cap::IrqHandler = root.slot();
    let get = |pin| {
        let source = IoApicPin {
            ioapic: 0,
            pin,
            level_triggered: false,
            active_low: false,
        };
        init_thread::IRQ_CONTROL.irq_control_get_ioapic(source, 0, at(handler))
    };
    let mut pins = 0;
    while get(pins) != Err(Error::RangeError) {
        at(handler).delete()?;
        pins += 1;
    }
    print(format_args!("I/O APIC pins: {pins}."));
    assert!(pins > 0);
    Ok(())
}

fn the_alarm_rings_and_not_early(root: &mut Root) -> Result<()> {
    let control = init_thread::IRQ_CONTROL;
    let past_the_last = control.irq_control_set_alarm(cap::IrqControl::VECTORS, 0);
    assert_eq!(past_the_last, Err(Error::RangeError));
    // The vector has no handler yet, so this one rings for nobody.
    control.irq_control_set_alarm(0, 0)?;

    let handler: cap::IrqHandler = root.slot();
    let bell: cap::Notification = root.make(ObjectBlueprint::NOTIFICATION);
    control.irq_control_get_msi(MsiSource::default(), 0, at(handler))?;
    handler.irq_handler_set_notification(bell)?;
    // SAFETY: every x86-64 CPU has RDTSC, and the kernel allows it.
    let now = || unsafe { core::arch::x86_64::_rdtsc() };
    for milliseconds in [5, 0, 1] {
        let time = now() + milliseconds * root.boot_info.tsc_khz();
        control.irq_control_set_alarm(0, time)?;
        bell.wait();
        assert!(now() >= time, "{milliseconds} ms");
    }
    at(handler).delete()
}

fn a_tick_relays_signals_with_their_badges(root: &mut Root) -> Result<()> {
    let control = init_thread::IRQ_CONTROL;
    let handler: cap::IrqHandler = root.slot();
    let [source, bell]: [cap::Notification; 2] =
        [(); 2].map(|()| root.make(ObjectBlueprint::NOTIFICATION));
    let [first, second] = [2, 4].map(|badge| {
        let sender: cap::Notification = root.slot();
        at(sender)
            .mint(at(source), CapRights::WRITE, badge)
            .unwrap();
        sender
    });
    control.irq_control_get_msi(MsiSource::default(), 0, at(handler))?;
    handler.irq_handler_set_notification(bell)?;
    let past_the_last = control.irq_control_set_relay(cap::IrqControl::VECTORS, source);
    assert_eq!(past_the_last, Err(Error::RangeError));
    let cannot_wait = control.irq_control_set_relay(0, first);
    assert_eq!(cannot_wait, Err(Error::InvalidCapability));

    first.signal();
    second.signal();
    control.irq_control_set_relay(0, source)?;
    assert_eq!(bell.wait(), 6);
    second.signal();
    assert_eq!((bell.wait(), source.poll()), (4, 0));

    // Revocation ends it. The alarm's interrupt would have relayed this signal.
    at(source).revoke()?;
    at(first).mint(at(source), CapRights::WRITE, 2)?;
    first.signal();
    control.irq_control_set_alarm(0, 0)?;
    assert_eq!((bell.wait(), source.poll()), (0, 2));
    at(handler).delete()
}

/// Tries the first page of each small untyped, since those lie at the edges of RAM.
fn ram_holds_what_is_written(root: &mut Root) -> Result<()> {
    const WINDOW: usize = 0x4000_0000;
    let boot_info = root.boot_info;
    let untypeds = boot_info.untyped().zip(boot_info.untyped_list());
    let mut total = 0;
    for (index, (cptr, untyped)) in untypeds
        .enumerate()
        .filter(|(_, (_, untyped))| !untyped.is_device())
    {
        total += 1u64 << untyped.size_bits();
        // The kernel would zero the whole of a large one, which takes an emulator long.
        if !(12..=18).contains(&untyped.size_bits()) {
            continue;
        }
        let (frame, address): (cap::Page, _) = (root.slot(), WINDOW + index * PAGE_SIZE);
        cap::Untyped::untyped_retype(
            named(cptr),
            ObjectBlueprint::PAGE,
            init_thread::CNODE,
            frame.bits(),
            1,
        )?;
        root.map(frame, init_thread::VSPACE, address)?;
        let word = address as *mut Word;
        // SAFETY: the page was just mapped there, and holds no Rust object.
        let read = unsafe {
            word.write_volatile(cptr);
            word.read_volatile()
        };
        assert_eq!(read, cptr, "at {:#x}", untyped.paddr());
    }
    print(format_args!(
        "{} MiB in {} untypeds",
        total >> 20,
        boot_info.untyped_list().len()
    ));
    Ok(())
}
