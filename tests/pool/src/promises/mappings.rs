//! Physical addresses, and memory that a member cannot write.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use uicom::{Buffer, Error, Pool};

use super::{Outcome, Rig, contents};
use crate::layout::{MAIN, Name, PAIR, THEIRS};

/// What [`Rig::used_before`] leaves.
const STALE: u64 = u64::from_le_bytes([0xee; 8]);

pub fn a_buffer_has_one_physical_address_at_every_member(rig: &mut Rig) -> Outcome {
    let all = [b"0123456789"; 4].map(|text| rig.filled(text));
    let base = all.iter().filter_map(|one| one.phys_addr()).min().unwrap();
    assert!(base != 0 && base % 4096 == 0);
    for mut buffer in all {
        let address = base + 8192 * u64::from(Name::of(MAIN, &buffer).index);
        assert_eq!(buffer.phys_addr(), Some(address));
        buffer.narrow(3..)?;
        assert_eq!(rig.last.address(buffer)?, Some(address + 3));
    }
    assert_eq!(rig.pool(PAIR).try_alloc()?.phys_addr(), None);
    Ok(())
}

/// The memory of a buffer of the main pool, as a device sees it.
fn memory_of(main: Pool, buffer: &Buffer) -> &'static [AtomicU64] {
    &main.data_words()[8192 / 8 * Name::of(MAIN, buffer).index as usize..][..8192 / 8]
}

pub fn a_device_is_shown_no_stale_byte_and_its_writes_are_kept(rig: &mut Rig) -> Outcome {
    let mut buffer = rig.used_before(MAIN)?;
    let memory = memory_of(rig.main, &buffer);
    buffer.narrow(8..40)?;
    buffer.write_bytes(8, &[1; 8])?;
    assert!(buffer.phys_addr().is_some());
    let seen: [u64; 6] = core::array::from_fn(|at| memory[at].load(SeqCst));
    // Nothing outside the range has been zeroed.
    assert_eq!(seen, [STALE, 0, u64::from_le_bytes([1; 8]), 0, 0, STALE]);

    memory[4].store(u64::MAX, SeqCst);
    let mut buffer = rig.middle.echo(buffer)?;
    buffer.widen();
    assert_eq!(
        contents(&buffer)[..48],
        *[0, 0, 1, 0, 0xff, 0].map(|byte| [byte; 8]).as_flattened()
    );
    Ok(())
}

pub fn a_device_can_fill_a_buffer_that_was_never_zeroed(rig: &mut Rig) -> Outcome {
    let mut buffer = rig.used_before(MAIN)?;
    let (memory, address) = (memory_of(rig.main, &buffer), buffer.phys_addr_uninit());
    assert!(contents(&buffer).iter().all(|&byte| byte == 0));
    assert!(memory.iter().all(|word| word.load(SeqCst) == STALE));

    memory[0].store(u64::from_le_bytes(*b"a frame!"), SeqCst);
    buffer.narrow(..7)?;
    // SAFETY: they have just been written.
    unsafe { buffer.assume_written() };
    assert_eq!(buffer.phys_addr(), address);
    let mut buffer = rig.middle.echo(buffer)?;
    buffer.widen();
    assert_eq!(&contents(&buffer)[..10], b"a frame\0\0\0");
    Ok(())
}

pub fn a_member_cannot_write_anothers_ledger(rig: &mut Rig) -> Outcome {
    let outcome = rig.middle.trespass().map_err(|failed| failed.error());
    assert_eq!(outcome, Err(Error::PeerCrashed));
    rig.middle = rig.hand("middle");
    Ok(())
}

pub fn the_root_shows_a_pool_only_to_its_members(rig: &mut Rig) -> Outcome {
    assert!(rig.last.is_shown(THEIRS)?);
    assert!(!rig.last.is_shown(PAIR)? && !rig.last.is_shown(200)?);
    assert!(!rig.hand("outsider").is_shown(MAIN)?);
    Ok(())
}
