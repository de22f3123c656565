//! Bytes that nobody has written since their buffer was allocated.

use alloc::vec;

use uicom::Buffer;

use super::{Outcome, Rig, contents};
use crate::layout::{MAIN, PAIR};

impl Rig {
    /// A new buffer whose memory is full of an earlier use's bytes.
    pub(super) fn used_before(&self, pool: u8) -> Outcome<Buffer> {
        let pool = self.pool(pool);
        let mut all = vec::Vec::from_iter(core::iter::from_fn(|| pool.try_alloc().ok()));
        for buffer in &mut all {
            buffer.fill(&vec![0xee; pool.buffer_size()])?;
        }
        drop(all);
        Ok(pool.try_alloc()?)
    }
}

pub fn what_nobody_has_written_reads_as_zeros_at_every_holder(rig: &mut Rig) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        let mut buffer = rig.used_before(if round < 4 { MAIN } else { PAIR })?;
        let (mut model, mut start) = (vec![0; buffer.len()], 0);
        for _ in 0..8 {
            let at = random.usize(..=buffer.len());
            let len = random.usize(..=(buffer.len() - at).min(12));
            match random.u8(..6) {
                0 | 1 => {
                    let bytes = &mut model[start + at..][..len];
                    random.fill(bytes);
                    buffer.write_bytes(at, bytes)?;
                }
                2 => {
                    buffer.narrow(at..random.usize(at..=buffer.len()))?;
                    start += at;
                }
                3 => start -= buffer.widen(),
                4 => buffer = rig.middle.echo(buffer)?,
                // It reads what it is sent itself, after widening it.
                _ => {
                    let seen;
                    (buffer, seen) = rig.middle.sum_of_whole(buffer)?;
                    start = 0;
                    assert_eq!(seen, model.iter().map(|&byte| u32::from(byte)).sum());
                }
            }
            assert_eq!(contents(&buffer), model[start..][..buffer.len()]);
        }
        buffer.widen();
        assert_eq!(contents(&buffer), model);
    }
    Ok(())
}
