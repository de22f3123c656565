//! The `kv` service, with its entries on the heap. It sleeps between calls.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use net::{Full, Kv, KvServer};
use uicom_pd::{Error, Pd};

/// The heap holds this many keys, however long, and this many bytes of values.
const MAX_KEYS: usize = 40_000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Store {
    entries: BTreeMap<String, Vec<u8>>,
    bytes: usize,
}

impl Kv for Store {
    fn get(&mut self, key: &str) -> Option<&[u8]> {
        self.entries.get(key).map(Vec::as_slice)
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Full> {
        let old = self.entries.get(key).map(Vec::len);
        let bytes = self.bytes - old.unwrap_or(0) + value.len();
        if bytes > MAX_BYTES || (old.is_none() && self.entries.len() == MAX_KEYS) {
            return Err(Full);
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(value.len()).or(Err(Full))?;
        copy.extend_from_slice(value);
        self.entries.insert(key.into(), copy);
        self.bytes = bytes;
        Ok(())
    }

    fn remove(&mut self, key: &str) -> bool {
        let old = self.entries.remove(key);
        self.bytes -= old.as_ref().map_or(0, Vec::len);
        old.is_some()
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    Ok(pd.listen("kv")?.serve(KvServer::new(Store::default()))?)
}
