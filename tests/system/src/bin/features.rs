//! Each thing that a system file can give a protection domain.

#![no_std]
#![cfg_attr(not(test), no_main)]

extern crate alloc;

use alloc::vec::Vec;
use core::time::Duration;

use system_tests::{Job, Order, PATIENCE, Puppet, raw};
use uicom_pd::internal::boot_record;
use uicom_pd::microkit::{Channel, Ending, var};
use uicom_pd::{Error, Pd};
use uicom_plan::boot::slot;
use uicom_plan::protocol::{self, Request};
use uicom_test::Suite;

const LOW: Puppet = Puppet(0);
const LOW_TOO: Puppet = Puppet(1);
const HIGH: Puppet = Puppet(2);
const FAR: Puppet = Puppet(3);
const RTC: Channel = Channel::new(62);
/// The pin that the PIT and the HPET share.
const PIN_2: Channel = Channel::new(61);

/// Where the puppets map the region "shared"; `FAR` may only read it.
const SHARED: u64 = 0x4000_0000;

#[uicom_pd::main]
fn main(pd: Pd) {
    let mut suite = Suite::new(pd);
    suite.run("domains_run_on_their_cores", domains_run_on_their_cores);
    suite.run("a_higher_priority_shuts_out_a_lower", priorities);
    suite.run(
        "stack_and_heap_have_their_sizes",
        stack_and_heap_have_their_sizes,
    );
    suite.run("a_region_is_shared_and_outlives_a_restart", || {
        shared_region(pd)
    });
    suite.run(
        "a_read_only_map_cannot_be_written",
        a_read_only_map_cannot_be_written,
    );
    suite.run("large_pages_cover_their_region", || large_pages(pd));
    suite.run("a_region_is_prefilled", || prefilled(pd));
    suite.run("variables_are_set", || variables_are_set(pd));
    suite.run(
        "a_channel_notifies_its_own_id",
        a_channel_notifies_its_own_id,
    );
    suite.run("a_pin_interrupts_once_for_each_ack", || rtc_interrupts(pd));
    suite.run(
        "a_port_capability_ends_with_its_range",
        ports_end_with_their_range,
    );
    suite.run(
        "a_domain_holds_only_what_is_granted",
        a_domain_holds_only_what_is_granted,
    );
    suite.run("a_driver_of_the_pit_leaves_alarms_alone", || {
        pit_interrupts(pd)
    });
    suite.run("a_driver_of_the_hpet_leaves_alarms_alone", || {
        hpet_interrupts(pd)
    });
    suite.run("the_clock_agrees_with_the_hpet", || clock_agrees(pd));
    suite.run("no_alarm_rings_early", no_alarm_rings_early);
    suite.run("a_tick_repeats_until_it_is_cancelled", || ticks_repeat(pd));
}

fn domains_run_on_their_cores() {
    let cores = [LOW, HIGH, FAR].map(|puppet| puppet.renew().order(Order::ApicId));
    assert_eq!(cores, [1, 1, 2]);
}

/// `HIGH` is only one above the others, which leaves no room for their second threads.
fn priorities() {
    let counter = SHARED + 64;
    LOW.renew().order(Order::Then(Job::Increment(counter)));
    assert!(
        (0..50).any(|_| LOW_TOO.order(Order::Watch(counter)) > 0),
        "equals take turns"
    );
    assert!((0..10).all(|_| HIGH.order(Order::Watch(counter)) == 0));
    LOW.renew();
}

fn stack_and_heap_have_their_sizes() {
    let record = boot_record();
    assert_eq!(
        (record.stacks[0].len, record.heap.len),
        (0x2_3000, 0x20_5000)
    );
    let mut bytes = Vec::<u8>::new();
    assert!(bytes.try_reserve_exact(0x20_6000).is_err());
    bytes.resize(0x1f_0000, 1);
    assert_eq!(raw::read(record.stacks[0].start), 0);
}

fn shared_region(pd: Pd) -> Result<(), Error> {
    LOW.renew().order(Order::Write(SHARED + 0x1ff8, 7));
    assert_eq!(pd.region("shared")?.read::<u64>(0x1ff8)?, 7);
    assert_eq!(FAR.renew().order(Order::Read(SHARED + 0x1ff8)), 7);
    assert_eq!(LOW.renew().order(Order::Read(SHARED + 0x1ff8)), 7);
    Ok(())
}

fn a_read_only_map_cannot_be_written() {
    assert_eq!(FAR.renew().try_order(Order::Write(SHARED, 1)), None);
    assert!(matches!(
        FAR.ending(),
        Ending::MemoryFault {
            address: SHARED,
            ..
        }
    ));
}

/// The runner maps the region twice, the second time across a 1 GiB boundary.
fn large_pages(pd: Pd) -> Result<(), Error> {
    let region = pd.region("large")?;
    for offset in [0, 0x1f_fff8, 0x20_0000, 0x3f_fff8] {
        region.write(offset, offset as u64 + 1)?;
        assert_eq!(raw::read(0x7fe0_0000 + offset as u64), offset as u64 + 1);
    }
    Ok(())
}

fn prefilled(pd: Pd) -> Result<(), Error> {
    const FILE: &[u8] = include_bytes!("../../systems/features.system");
    let mut bytes = [1; FILE.len() + 1];
    pd.region("prefilled")?.read_bytes(0, &mut bytes)?;
    assert_eq!(bytes.split_last(), Some((&0, FILE)));
    Ok(())
}

fn variables_are_set(pd: Pd) -> Result<(), Error> {
    assert_eq!(
        (var!(shared_vaddr), var!(shared_size), var!(rtc_id)),
        (0x5000_0000, 0x2000, 62)
    );
    assert_eq!(
        Some(var!(contiguous_paddr)),
        pd.region("contiguous")?.phys_addr()
    );
    Ok(())
}

fn a_channel_notifies_its_own_id() -> Result<(), Error> {
    let theirs: protocol::Channel = HIGH.ask(Request::Channel(9)).unwrap();
    assert_eq!(theirs.endpoint, None);
    HIGH.order(Order::Signal(theirs.notification.unwrap()));
    Channel::new(HIGH.0).wait_until(PATIENCE)?;
    assert!(!Channel::new(LOW.0).poll()?);
    let mute: protocol::Channel = LOW.ask(Request::Channel(9)).unwrap();
    assert_eq!(mute.notification, None);
    Ok(())
}

fn rtc_interrupts(pd: Pd) -> Result<(), Error> {
    const RATE: u8 = 0x0a;
    const CONTROL: u8 = 0x0b;
    const FLAGS: u8 = 0x0c;
    let ports = pd.io_ports(0)?;
    let write = |register, value: u8| ports.write(0x70, register).and(ports.write(0x71, value));
    let rearm = || ports.write(0x70, FLAGS).and(ports.read::<u8>(0x71));
    write(RATE, 0x26)?;
    write(CONTROL, 0x42)?;
    for _ in 0..5 {
        rearm()?;
        RTC.wait_until(PATIENCE)?;
        RTC.irq_ack()?;
    }
    rearm()?;
    RTC.wait_until(PATIENCE)?;
    rearm()?;
    let unacknowledged = RTC.wait_until(Duration::from_millis(20));
    assert_eq!(unacknowledged, Err(uicom::Error::TimedOut.into()));
    Ok(write(CONTROL, 0x02)?)
}

fn ports_end_with_their_range() {
    let granted: protocol::IoPorts = raw::ask(Request::IoPorts(0)).unwrap();
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    let ports = unsafe { sel4_abi::cap::IoPort::from_bits(granted.slot) };
    let readable = [0x6f, 0x71, 0x72, 0x3f8].map(|port| ports.ioport_in8(port).is_ok());
    assert_eq!(readable, [false, true, false, false]);
    assert!(ports.ioport_in16(0x71).is_err());
}

/// Each has its four Notifications; `HIGH` may also notify the runner.
fn a_domain_holds_only_what_is_granted() {
    assert_eq!(
        [LOW, HIGH].map(|puppet| puppet.renew().order(Order::Capabilities)),
        [5, 6]
    );
    assert!(Channel::new(HIGH.0).poll().unwrap());
}

/// The pin is quiet while alarms ring, and interrupts each time that `start` sets its device going.
fn shares_nothing_with_alarms(pd: Pd, start: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
    // Longer than the period at which firmware leaves the PIT running.
    pd.sleep(Duration::from_millis(60))?;
    assert!(!PIN_2.poll()?);
    for _ in 0..3 {
        start()?;
        pd.sleep(Duration::from_millis(1))?;
        PIN_2.wait_until(PATIENCE)?;
        PIN_2.irq_ack()?;
    }
    Ok(())
}

fn pit_interrupts(pd: Pd) -> Result<(), Error> {
    const ONCE_IN_3_MS: [(u16, u8); 3] = [(0x43, 0x30), (0x40, 0), (0x40, 14)];
    let ports = pd.io_ports(1)?;
    shares_nothing_with_alarms(pd, || {
        for (port, value) in ONCE_IN_3_MS {
            ports.write(port, value)?;
        }
        Ok(())
    })
}

fn hpet_interrupts(pd: Pd) -> Result<(), Error> {
    const CONFIG: usize = 0x10;
    const RUN_ON_PIN_2: u32 = 0b11;
    const COUNTER: usize = 0xf0;
    const TIMER_CONFIG: usize = 0x100;
    const INTERRUPT_IN_32_BITS: u32 = 0x104;
    const COMPARATOR: usize = 0x108;
    let hpet = pd.region("hpet")?;
    let counts_in_3_ms = 3_000_000_000_000 / u64::from(hpet.read::<u32>(0x04)?);
    shares_nothing_with_alarms(pd, || {
        // The counter stands still meanwhile, so that it cannot pass the comparator unseen.
        hpet.write(CONFIG, RUN_ON_PIN_2 & !1)?;
        hpet.write(COUNTER, 0u32)?;
        hpet.write(TIMER_CONFIG, INTERRUPT_IN_32_BITS)?;
        hpet.write(COMPARATOR, counts_in_3_ms as u32)?;
        Ok(hpet.write(CONFIG, RUN_ON_PIN_2)?)
    })?;
    Ok(hpet.write(TIMER_CONFIG, 0u32)?)
}

fn clock_agrees(pd: Pd) -> Result<(), Error> {
    let hpet = pd.region("hpet")?;
    let femtoseconds = u64::from(hpet.read::<u32>(0x04)?);
    hpet.write(0x10, 1u32)?;
    // Of several readings, the one that the host held up least.
    let sample = || {
        let read = |_| {
            (
                pd.now().as_nanos(),
                hpet.read::<u32>(0xf0).unwrap(),
                pd.now().as_nanos(),
            )
        };
        (0..20)
            .map(read)
            .min_by_key(|(before, _, after)| after - before)
            .unwrap()
    };
    let (began, first, _) = sample();
    pd.sleep(Duration::from_millis(300))?;
    let (ended, last, _) = sample();
    let reference = u64::from(last.wrapping_sub(first)) * femtoseconds / 1_000_000;
    assert!(
        (ended - began).abs_diff(reference) < reference / 100,
        "{} ns, not {reference}",
        ended - began
    );
    Ok(())
}

/// Sleeps until the root rings the timer line.
fn wait_for_timer() {
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    let wake = unsafe { sel4_abi::cap::Notification::from_bits(slot::WAKE) };
    while wake.wait() >> boot_record().lines.timer() & 1 == 0 {}
}

/// The last outlasts many of the kernel's ticks.
fn no_alarm_rings_early() {
    raw::ask::<()>(Request::Alarm(None)).unwrap();
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    unsafe { sel4_abi::cap::Notification::from_bits(slot::WAKE) }.poll();
    for milliseconds in [0, 1, 7, 130] {
        let time = raw::ticks() + raw::ticks_in_ms(milliseconds);
        raw::ask::<()>(Request::Alarm(Some(time))).unwrap();
        wait_for_timer();
        assert!(raw::ticks() >= time, "{milliseconds} ms");
    }
}

fn ticks_repeat(pd: Pd) {
    let (began, period) = (raw::ticks(), raw::ticks_in_ms(2));
    raw::ask::<()>(Request::Tick(Some(period))).unwrap();
    (0..10).for_each(|_| wait_for_timer());
    assert!(raw::ticks() >= began + 9 * period);
    raw::ask::<()>(Request::Tick(None)).unwrap();
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    let wake = unsafe { sel4_abi::cap::Notification::from_bits(slot::WAKE) };
    wake.poll();
    let end = pd.now() + Duration::from_millis(10);
    while pd.now() < end {
        assert_eq!(wake.poll(), 0);
    }
}
