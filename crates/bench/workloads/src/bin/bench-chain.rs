//! The chain of three servers over uicom: with the page in each message, and in a pool's buffer.
//!
//! Every wait is the default. In `chain.system` each domain has a core, and in
//! `chain-one-core.system` they share one.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use bench_workloads::chain::{self, FILE, Key, LARGEST};
use uicom::{Buffer, Lease, Pool};
use uicom_pd::{Error, Pd};

/// The front end's, and the cache's.
#[uicom::service]
trait Pages {
    fn copy(&mut self, size: u32) -> &[u8];
    fn buffer(&mut self, size: u32) -> Buffer;
}

#[uicom::service]
trait Cipher {
    fn copy(&mut self, page: Lease<'_>) -> &[u8];
    fn buffer(&mut self, page: Buffer) -> Buffer;
}

struct Front(PagesClient, CipherClient);

impl Pages for Front {
    fn copy(&mut self, size: u32) -> &[u8] {
        let page = self.0.copy(size).expect("the cache answers");
        self.1.copy(page.into()).expect("the cipher answers")
    }

    fn buffer(&mut self, size: u32) -> Buffer {
        let page = self.0.buffer(size).expect("the cache answers");
        self.1.buffer(page).expect("the cipher answers")
    }
}

struct Cache(Pool);

impl Pages for Cache {
    fn copy(&mut self, size: u32) -> &[u8] {
        &FILE[..size as usize]
    }

    fn buffer(&mut self, size: u32) -> Buffer {
        let mut page = self.0.try_alloc().expect("the last was dropped");
        page.fill(&FILE[..size as usize]).expect("it fits");
        page
    }
}

struct Encrypter(Key, [u8; LARGEST]);

impl Cipher for Encrypter {
    fn copy(&mut self, page: Lease<'_>) -> &[u8] {
        let own = &mut self.1[..page.len()];
        page.read_bytes(0, own).expect("it is whole");
        self.0.encrypt(own);
        own
    }

    fn buffer(&mut self, mut page: Buffer) -> Buffer {
        let own = &mut self.1[..page.len()];
        page.read_bytes(0, own).expect("it is whole");
        self.0.encrypt(own);
        page.write_bytes(0, own).expect("it fits");
        page
    }
}

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    bench_guest::join(pd);
    match pd.name() {
        "front" => {
            let cache = PagesClient::new(pd.connect("cache")?);
            let front = Front(cache, CipherClient::new(pd.connect("cipher")?));
            Ok(pd.listen("front")?.serve(PagesServer::new(front))?)
        }
        "cache" => {
            let cache = Cache(pd.pool("pages")?);
            Ok(pd.listen("cache")?.serve(PagesServer::new(cache))?)
        }
        "cipher" => {
            let cipher = Encrypter(Key::default(), [0; _]);
            Ok(pd.listen("cipher")?.serve(CipherServer::new(cipher))?)
        }
        "neighbour" => measure(pd, ["copies-one-core", "pool-one-core"]),
        _ => measure(pd, ["copies", "pool"]),
    }
}

#[inline(never)]
fn measure(pd: Pd, [copies, pool]: [&str; 2]) -> Result<(), Error> {
    let (mut bench, mut own) = (bench_guest::start(pd)?, [0; LARGEST]);
    let mut front = PagesClient::new(pd.connect("front")?);
    chain::measure(&mut bench, copies, |size, take| {
        take(front.copy(size as u32).expect("the front end answers"));
    });
    chain::measure(&mut bench, pool, |size, take| {
        let page = front.buffer(size as u32).expect("the front end answers");
        page.read_bytes(0, &mut own[..size]).expect("it is whole");
        drop(page);
        take(&own[..size]);
    });
    bench.log.end();
    Ok(())
}
