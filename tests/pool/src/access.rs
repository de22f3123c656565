//! A member's ways to its pools, by their numbers.

use core::sync::atomic::AtomicU64;

use uicom::Pool;
use uicom_pd::Pd;

use crate::layout::POOLS;

pub fn pool_of(pd: Pd, number: u8) -> Option<Pool> {
    pd.pool(POOLS[usize::from(number)].name).ok()
}

/// Its own ledger in a pool.
pub fn ledger(pd: Pd, number: u8) -> &'static [AtomicU64] {
    pool_of(pd, number).unwrap().ledger_words(None)
}

/// Asks the root where a pool is, past the runtime's own check.
#[cfg(all(uicom_sel4, not(uicom_microkit)))]
pub fn is_shown(_: Pd, number: u8) -> bool {
    use uicom_plan::protocol::{self, MAX_MESSAGE, REQUEST_LABEL, Request};

    let (mut bytes, mut words) = ([0; MAX_MESSAGE], [0; MAX_MESSAGE / 8]);
    let len = protocol::encode(&Request::Pool(number), &mut bytes).unwrap();
    for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u64::from_le_bytes(*chunk);
    }
    // SAFETY: what this test sends through it leaves its memory and threads alone.
    let root = unsafe { sel4_abi::cap::Endpoint::from_bits(uicom_plan::boot::slot::ROOT) };
    root.call(REQUEST_LABEL, &words[..len])
        .read_into(&mut words);
    let reply: Result<protocol::Pool, protocol::Refusal> =
        protocol::decode(words.map(u64::to_le_bytes).as_flattened()).unwrap();
    reply.is_ok()
}

#[cfg(any(not(uicom_sel4), uicom_microkit))]
pub fn is_shown(pd: Pd, number: u8) -> bool {
    pd.platform().pool(number).is_some()
}
