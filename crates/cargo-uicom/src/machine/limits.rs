//! The values that a machine's settings may have.

use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use uicom_kernel::MAX_CORES;

use super::emulator::Emulator;
use super::network::{Card, Network};

/// The kernel leaves any more cores halted.
pub(super) const CORES: RangeInclusive<usize> = 1..=MAX_CORES;
/// In MiB. The kernel maps less than 512 GiB of physical addresses.
pub(super) const MEMORY: RangeInclusive<u32> = 32..=256 << 10;
/// The time that Bochs takes to start grows with the square of this.
pub(super) const BOCHS_MEMORY: RangeInclusive<u32> = 32..=16 << 10;
pub(super) const QUANTUM: RangeInclusive<u8> = 1..=32;
/// Bochs ignores any more.
const MAX_BOCHS_FORWARDS: usize = 5;

pub(super) fn within<T>(key: &str, value: T, range: RangeInclusive<T>, unit: &str) -> Result<()>
where
    T: PartialOrd + Display,
{
    let (low, high) = (range.start(), range.end());
    ensure!(
        range.contains(&value),
        "{key} must be from {low} to {high}{unit}, not {value}"
    );
    Ok(())
}

pub(super) fn check_network(network: &Network, emulator: Emulator) -> Result<()> {
    ensure!(
        emulator != Emulator::Bochs || network.forwards.len() <= MAX_BOCHS_FORWARDS,
        "Bochs forwards at most {MAX_BOCHS_FORWARDS} ports"
    );
    ensure!(
        emulator != Emulator::Bochs || network.card != Some(Card::Virtio),
        "Bochs has no virtio card: use the e1000, or --machine qemu"
    );
    ensure!(
        emulator != Emulator::Bochs || network.reach.is_empty(),
        "Bochs cannot let a guest reach some ports of the host and not others: use --machine qemu"
    );
    for guest in network.forwards.iter().map(|forward| forward.guest) {
        // The emulator answers at 2 and 3 itself.
        ensure!(
            matches!(guest.ip().octets(), [10, 0, 2, 1 | 4..=254]),
            "cannot forward to {guest}: a guest's address is in 10.0.2.0/24, and ends in 1 or in 4 to 254"
        );
        ensure!(guest.port() != 0, "cannot forward to {guest}: 0 is no port");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Forward, Machine, Reach};

    fn verdict(emulator: Emulator, change: impl FnOnce(&mut Machine)) -> String {
        let mut machine = Machine::new(emulator);
        change(&mut machine);
        (machine.check()).map_or_else(|error| error.to_string(), |()| "accepted".into())
    }

    #[test]
    fn each_number_is_accepted_up_to_its_limit_and_refused_past_it() {
        let cores = |count| verdict(Emulator::Qemu, |machine| machine.cores = Some(count));
        assert_eq!([cores(1), cores(16)], ["accepted"; 2]);
        assert_eq!(cores(0), "cores must be from 1 to 16, not 0");
        assert_eq!(cores(17), "cores must be from 1 to 16, not 17");

        let memory = |size| verdict(Emulator::Bochs, |machine| machine.memory = size);
        assert_eq!([memory(32), memory(16_384)], ["accepted"; 2]);
        assert!(memory(16_385).ends_with("to 16384 MiB on Bochs, not 16385"));
        let memory = |size| verdict(Emulator::Qemu, |machine| machine.memory = size);
        assert_eq!([memory(32), memory(262_144)], ["accepted"; 2]);
        assert_eq!(memory(31), "memory must be from 32 to 262144 MiB, not 31");
        assert!(memory(262_145).ends_with("not 262145"));

        let quantum = |steps| verdict(Emulator::Bochs, |machine| machine.quantum = steps);
        assert_eq!([quantum(1), quantum(32)], ["accepted"; 2]);
        assert_eq!(quantum(0), "quantum must be from 1 to 32, not 0");
        assert_eq!(quantum(33), "quantum must be from 1 to 32, not 33");

        let no_time = verdict(Emulator::Qemu, |machine| machine.timeout = Duration::ZERO);
        assert_eq!(no_time, "timeout must be more than 0");
    }

    #[test]
    fn a_port_to_reach_needs_a_protocol_a_number_and_qemu() {
        let reach = |emulator| {
            verdict(emulator, |machine| {
                machine.network.get_or_insert_default().reach = vec![Reach::Tcp(1883)];
            })
        };
        assert_eq!(reach(Emulator::Qemu), "accepted");
        assert!(reach(Emulator::Bochs).ends_with("use --machine qemu"));
        assert_eq!("udp:65535".parse(), Ok(Reach::Udp(65535)));
        for text in [
            "1883",
            "tcp:0",
            "tcp:65536",
            "tcp:",
            "icmp:1",
            "tcp:1,restrict=off",
        ] {
            assert!(text.parse::<Reach>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_forward_that_could_carry_nothing_is_refused() {
        let forwards = |emulator, guest: &str, count| {
            verdict(emulator, |machine| {
                let forward = Forward::to(guest.parse().unwrap());
                machine.network.get_or_insert_default().forwards = vec![forward; count];
            })
        };
        assert_eq!(forwards(Emulator::Bochs, "10.0.2.15:80", 5), "accepted");
        assert_eq!(forwards(Emulator::Qemu, "10.0.2.15:80", 6), "accepted");
        assert!(forwards(Emulator::Bochs, "10.0.2.15:80", 6).contains("at most 5"));
        for guest in ["10.0.3.15:80", "10.0.2.2:80", "10.0.2.255:1", "10.0.2.15:0"] {
            let refusal = forwards(Emulator::Qemu, guest, 1);
            assert!(refusal.starts_with(&format!("cannot forward to {guest}")));
        }
    }
}
