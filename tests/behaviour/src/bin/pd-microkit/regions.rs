//! Regions and variables.

use behaviour::{Outcome, label};
use uicom_pd::AccessError::{Misaligned, OutOfRange, ReadOnly};
use uicom_pd::Pd;
use uicom_pd::microkit::var;

use crate::{PARTNER, call};

behaviour::tests! {
    a_region_is_shared,
    a_bad_access_to_a_region_is_an_error,
    variables_are_set,
}

fn a_region_is_shared(pd: Pd) -> Outcome {
    let board = pd.region("board")?;
    board.write_bytes(0, &[0xff, 0x01, 0, 0, 0, 0, 0, 0])?;
    call(PARTNER, label::BUMP, &[])?;
    assert_eq!(board.read::<u64>(0)?, 0x200);
    let mut bytes = [9; 3];
    board.slice(1, 3)?.read_bytes(0, &mut bytes)?;
    assert_eq!(bytes, [2, 0, 0]);
    Ok(())
}

fn a_bad_access_to_a_region_is_an_error(pd: Pd) -> Outcome {
    let (board, notice) = (pd.region("board")?, pd.region("notice")?);
    board.write(0xff8, 0_u64)?;
    assert!(matches!(board.read::<u8>(0x1000), Err(OutOfRange { .. })));
    assert!(matches!(
        board.write_bytes(0xfff, &[0; 2]),
        Err(OutOfRange { .. })
    ));
    assert!(matches!(board.slice(usize::MAX, 2), Err(OutOfRange { .. })));
    assert!(matches!(
        board.slice(8, 4)?.read::<u64>(0),
        Err(OutOfRange { .. })
    ));
    assert!(matches!(
        board.slice(2, 8)?.read::<u32>(0),
        Err(Misaligned { .. })
    ));
    assert_eq!(notice.read::<u32>(0), Ok(0));
    assert_eq!(notice.write(0, 1_u8), Err(ReadOnly));
    assert_eq!(notice.write_bytes(0, &[1]), Err(ReadOnly));
    Ok(())
}

fn variables_are_set(pd: Pd) -> Outcome {
    let board = pd.region("board")?;
    assert_eq!(var!(board_vaddr), 0x4000_0000);
    assert_eq!(board.as_ptr().addr(), 0x4000_0000);
    // The function of that name must stay a function.
    assert_eq!(var!(memcmp), 0x1000);
    let [same, other] = [b"abc", b"abd"].map(|bytes| core::hint::black_box(&bytes[..]));
    assert!(same < other);
    Ok(())
}
