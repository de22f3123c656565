//! Which of the descriptors that the card has filled hold a frame.

use crate::DropReason;
use crate::frames::FRAME_LENGTHS;

/// In the details of a descriptor: it ends its frame, and the frame's faults.
const END: u64 = 1 << 33;
const ERRORS: u64 = 0x97 << 40;

/// It must see every descriptor, in order.
#[derive(Default)]
pub(super) struct Sieve {
    /// Whether the last descriptor left its frame unfinished.
    in_frame: bool,
}

impl Sieve {
    /// The length of the frame that the descriptor ends, if it ends one.
    #[inline]
    pub(super) fn frame_len(&mut self, details: u64) -> Option<Result<usize, DropReason>> {
        // The end of a frame that took several buffers looks like a frame, with a header of its
        // sender's choice.
        let is_rest = core::mem::replace(&mut self.in_frame, details & END == 0);
        let len = usize::from(details as u16);
        (!self.in_frame).then(|| match details & ERRORS {
            0 if !is_rest && FRAME_LENGTHS.contains(&len) => Ok(len),
            0 => Err(DropReason::Malformed),
            _ => Err(DropReason::BadChecksum),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths<const N: usize>(descriptors: [u64; N]) -> [Option<usize>; N] {
        let mut sieve = Sieve::default();
        descriptors.map(|details| sieve.frame_len(details)?.ok())
    }

    #[test]
    fn no_part_of_a_frame_that_took_several_buffers_passes() {
        assert_eq!(
            lengths([END | 60, 2048, 2048, END | 100, END | 61]),
            [Some(60), None, None, None, Some(61)]
        );
    }

    #[test]
    fn a_faulty_frame_or_an_impossible_length_costs_only_that_frame() {
        let bad_checksum = END | 1 << 40 | 60;
        for bad in [END, END | 13, END | 1515, END | 0xffff, bad_checksum] {
            assert_eq!(
                lengths([END | 14, bad, END | 1514]),
                [Some(14), None, Some(1514)]
            );
        }
    }
}
