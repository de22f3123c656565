//! Bringing the card from whatever state it was left in to one in which it can be given its rings.

use core::time::Duration;

use uicom_pd::microkit::Channel;
use uicom_pd::{Error, IoPorts, Pd};

use super::registers::*;

/// How long the card's transfers in progress may take to end.
const DRAIN_TIME: Duration = Duration::from_millis(10);
/// How long it may take to reset, and then to load its settings from its EEPROM.
const RESET_TIME: Duration = Duration::from_millis(10);
/// How long a working card takes at most to answer or to interrupt, with a wide margin.
const PATIENCE: Duration = Duration::from_secs(2);
/// Longer than a link takes to be negotiated.
const LINK_TIME: Duration = Duration::from_secs(10);

// The PHY's control register.
const PHY_CONTROL: u32 = 0;
const PHY_RESTART_NEGOTIATION: u32 = 1 << 9;
const PHY_ISOLATE: u32 = 1 << 10;
const PHY_POWER_DOWN: u32 = 1 << 11;
const PHY_NEGOTIATE: u32 = 1 << 12;
const PHY_LOOPBACK: u32 = 1 << 14;
/// The registers that say what it offers, each with the bits for all speeds that the card has.
const PHY_OFFERS: [(u32, u32); 2] = [(4, 0xf << 5), (9, 1 << 9)];

/// Stops its interrupts, its receiver and its transmitter.
pub(super) fn quieten(registers: Registers) {
    registers.write(IMC, u32::MAX);
    registers.write(RCTL, 0);
    registers.write(TCTL, 0);
    registers.read(ICR);
}

/// Resets the card, and clears what a reset does not. `ports` are those of its I/O BAR.
pub(super) fn reset(pd: Pd, registers: Registers, ports: Option<IoPorts>) -> Result<(), Error> {
    quieten(registers);
    pd.sleep(DRAIN_TIME)?;
    // An 82540 may fail to acknowledge the write to memory that resets it, so the ports come first.
    // A reset clears the mark. The emulators' cards ignore those ports.
    registers.write(RECEIVE.len, 0x80);
    if let Some(ports) = ports {
        let address_port = *ports.range().start();
        ports.write(address_port, CTRL.offset())?;
        ports.write(address_port + 4, CTRL_RST)?;
        pd.sleep(RESET_TIME)?;
    }
    if registers.read(RECEIVE.len) != 0 {
        registers.write(CTRL, CTRL_RST);
        pd.sleep(RESET_TIME)?;
    }
    if registers.read(CTRL) & CTRL_RST != 0 {
        return Err("the e1000 does not answer at its registers' address, which may be RAM".into());
    }
    quieten(registers);

    // Or the card would keep ARP requests from us, to answer them itself.
    registers.write(MANC, registers.read(MANC) & !MANC_ARP_EN);
    // The first address is the card's own. These tables hold anything after power-on.
    for (table, words) in [(RA, 2..32), (MTA, 0..128), (VFTA, 0..128)] {
        words
            .rev()
            .for_each(|word| registers.write(table.word(word), 0));
    }
    for counter in [CRCERRS, MPC, RLEC] {
        registers.read(counter);
    }
    registers.write(CTRL, CTRL_SLU | CTRL_ASDE);
    set_up_phy(pd, registers)
}

/// Has the PHY negotiate a link, unless it has one: that takes seconds, which a restart can spare.
fn set_up_phy(pd: Pd, registers: Registers) -> Result<(), Error> {
    let access = |operation: u32, register: u32, data: u32| {
        registers.write(MDIC, operation | MDIC_PHY | register << 16 | data);
        let end = pd.now() + PATIENCE;
        loop {
            let (is_late, answer) = (pd.now() >= end, registers.read(MDIC));
            match answer & (MDIC_READY | MDIC_ERROR) {
                MDIC_READY => return Ok(answer & 0xffff),
                0 if !is_late => {}
                _ => return Err(Error::from("the e1000's PHY does not answer")),
            }
        }
    };
    let modes = PHY_ISOLATE | PHY_POWER_DOWN | PHY_NEGOTIATE | PHY_LOOPBACK;
    if access(MDIC_READ, PHY_CONTROL, 0)? & modes == PHY_NEGOTIATE && is_up(registers) {
        return Ok(());
    }
    for (register, speeds) in PHY_OFFERS {
        access(
            MDIC_WRITE,
            register,
            access(MDIC_READ, register, 0)? | speeds,
        )?;
    }
    access(
        MDIC_WRITE,
        PHY_CONTROL,
        PHY_NEGOTIATE | PHY_RESTART_NEGOTIATION,
    )
    .map(drop)
}

/// Has the card interrupt once. A driver that waits on the wrong pin would otherwise just hang.
pub(super) fn check_interrupt(registers: Registers, interrupt: Channel) -> Result<(), Error> {
    interrupt.poll()?;
    interrupt.irq_ack()?;
    registers.write(IMS, INT_TXDW);
    registers.write(ICS, INT_TXDW);
    let has_come = interrupt.wait_until(PATIENCE).is_ok() || interrupt.poll()?;
    quieten(registers);
    interrupt.irq_ack()?;
    has_come.then_some(()).ok_or(Error::Other(
        "the e1000's interrupt does not arrive: is its pin in the system file the right one?",
    ))
}

pub(super) fn wait_for_link(pd: Pd, registers: Registers) -> Result<(), Error> {
    let mut warn_at = Some(pd.now() + LINK_TIME);
    while !is_up(registers) {
        if warn_at.take_if(|time| pd.now() >= *time).is_some() {
            log::warn!("still waiting for the e1000's link: is its cable in?");
        }
        pd.sleep(RESET_TIME)?;
    }
    Ok(())
}

fn is_up(registers: Registers) -> bool {
    registers.read(STATUS) & STATUS_LU != 0
}
