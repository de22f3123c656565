//! What a client can rely on, with any kind of disk.

use core::future::ready;

use embassy_futures::select::select;
use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};
use embedded_storage::{ReadStorage, Storage};
use uicom_block::{Disk, Error, Failure, Flash};
use uicom_pd::Pd;
use uicom_test::Suite;

use crate::connect;
use crate::driver::{COUNTDOWN, HAS_DEVICE, RESTARTS, SIZE};

type Test = fn(Pd) -> Result<(), Error>;

const OUT_OF_RANGE: Result<(), Error> = Err(Error::Request(Failure::OutOfRange));

#[inline(never)]
pub(crate) fn run(pd: Pd) -> Result<(), Error> {
    let mut suite = Suite::new(pd);
    let tests: [(_, Test); _] = [
        ("any_range_reads_as_it_was_written", any_range),
        ("a_write_past_the_end_changes_nothing", past_the_end),
        ("a_drivers_crash_loses_nothing", crashes),
        ("a_dropped_write_never_lands_on_a_later_one", dropped_writes),
        ("flash_is_stored_inverted_and_only_clears_bits", flash),
        ("only_a_device_needs_a_contiguous_pool", scattered),
    ];
    for (name, test) in tests {
        suite.run(name, || test(pd));
    }
    Ok(())
}

fn contents(disk: &mut Disk) -> Result<[u8; SIZE], Error> {
    let mut bytes = [0; SIZE];
    disk.read(0, &mut bytes).map(|()| bytes)
}

fn any_range(pd: Pd) -> Result<(), Error> {
    let (mut disk, mut random) = (connect(pd)?, fastrand::Rng::with_seed(1));
    let (mut model, mut found) = (contents(&mut disk)?, [0; SIZE]);
    for round in 0..60 {
        let [written, read] = [(); 2].map(|()| {
            let len = random.usize(..[3, 1500, 20_000][round % 3]);
            let start = random.usize(..=SIZE - len) & if random.bool() { !0 } else { !511 };
            start..start + len
        });
        random.fill(&mut model[written.clone()]);
        disk.write(written.start as u64, &model[written])?;
        disk.read(read.start as u64, &mut found[read.clone()])?;
        assert!(found[read.clone()] == model[read], "round {round}");
    }
    assert!(contents(&mut disk)? == model);
    Ok(())
}

fn past_the_end(pd: Pd) -> Result<(), Error> {
    let mut disk = connect(pd)?;
    assert_eq!(disk.capacity(), SIZE);
    Storage::write(&mut disk, 0, &[1; SIZE])?;
    assert_eq!(disk.write(1, &[2; SIZE]), OUT_OF_RANGE);
    assert_eq!(disk.write(u64::MAX, &[2]), OUT_OF_RANGE);
    assert_eq!(
        ReadStorage::read(&mut disk, SIZE as u32, &mut [0]),
        OUT_OF_RANGE
    );
    assert!(contents(&mut disk)? == [1; SIZE]);
    Ok(())
}

fn crashes(pd: Pd) -> Result<(), Error> {
    let (mut disk, orders) = (connect(pd)?, pd.region("countdown")?);
    let before: u32 = orders.read(RESTARTS)?;
    // A round is 16 writes, a flush and 16 reads.
    for countdown in [5_u32, 17, 25] {
        let bytes: [u8; SIZE] = core::array::from_fn(|at| (at / 509) as u8 ^ countdown as u8);
        orders.write(COUNTDOWN, countdown)?;
        disk.write(0, &bytes)?;
        disk.flush()?;
        assert!(
            contents(&mut disk)? == bytes,
            "a crash at request {countdown}"
        );
    }
    assert_eq!(orders.read(RESTARTS), Ok(before + 3));
    Ok(())
}

fn dropped_writes(pd: Pd) -> Result<(), Error> {
    let mut disk = connect(pd)?;
    for round in 1..=8 {
        pd.block_on(select(disk.write_async(0, &[0xff; SIZE]), ready(())))?;
        disk.write(0, &[round; SIZE])?;
        assert!(contents(&mut disk)? == [round; SIZE]);
    }
    Ok(())
}

/// What this finds on the disk is a format: users' data depends on it.
fn flash(pd: Pd) -> Result<(), Error> {
    connect(pd)?.write(0, &[0x11; SIZE])?;
    let (mut flash, mut found) = (Flash::<8192>::new(connect(pd)?), [0; 5]);
    assert_eq!(flash.erase(0, 4096), Err(Failure::Misaligned.into()));
    assert_eq!(flash.write(SIZE as u32 - 1, &[0; 2]), OUT_OF_RANGE);
    flash.read(8192, &mut found)?;
    flash.erase(8192, 16_384)?;
    flash.write(12_287, &[0x0f, 0x3c, 0x00])?;
    flash.write(12_287, &[0xfd])?;
    flash.read(12_286, &mut found)?;
    assert_eq!(found, [0xff, 0x0d, 0x3c, 0x00, 0xff]);
    drop(flash);

    let mut golden = [0x11; SIZE];
    golden[8192..16_384].fill(0);
    golden[12_287..12_290].copy_from_slice(&[0xf2, 0xc3, 0xff]);
    assert!(contents(&mut connect(pd)?)? == golden);
    Ok(())
}

fn scattered(pd: Pd) -> Result<(), Error> {
    let outcome = Disk::connect(pd, "block", "scattered")?.read(0, &mut [0; 1024]);
    match pd.region("countdown")?.read::<u8>(HAS_DEVICE)? {
        0 => assert_eq!(outcome, Ok(())),
        _ => assert_eq!(outcome, Err(Failure::NotContiguous.into())),
    }
    Ok(())
}
