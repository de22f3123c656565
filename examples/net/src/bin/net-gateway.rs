//! Turns Redis commands into calls of the `kv` service.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use net::{Host, KvClient};
use uicom_net::redis::{Gateway, Store};
use uicom_pd::{Error, Pd};

struct Kv(KvClient);

impl Store for Kv {
    type Error = Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<impl AsRef<[u8]>>, Error> {
        Ok(self.0.get(text(key)?)?)
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        if value.len() > 16 << 10 {
            return Err("a value has at most 16384 bytes".into());
        }
        Ok(self
            .0
            .put(text(key)?, value)?
            .or(Err("the store is full"))?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<bool, Error> {
        Ok(self.0.remove(text(key)?)?)
    }
}

fn text(key: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(key).ok().filter(|text| text.len() <= 256);
    text.ok_or("a key is UTF-8, of at most 256 bytes")
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let mut stack = Host::of(pd)?.stack(pd)?;
    let store = Kv(KvClient::new(pd.connect("kv")?));
    let mut gateway = Gateway::new(&mut stack, 6379, 256, store);
    log::info!("serving the Redis protocol");
    Ok(stack.run(|stack| gateway.poll(stack))?)
}
