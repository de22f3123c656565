//! A page's way through three servers, as in the web server of Xia et al. (2022), section 8.4.
//!
//! The client asks a front end, which gets the page from a cache and has a cipher encrypt it. The
//! time ends once the client has the result in memory of its own.

use aes::cipher::inout::InOutBuf;
use aes::cipher::{BlockEncrypt, KeyInit};
use bench_harness::{Bench, Case};

/// The size of the largest page.
pub const LARGEST: usize = 16384;
const SIZES: [usize; 5] = [64, 256, 1024, 4096, LARGEST];

/// What the cache holds. A page is the start of it.
pub static FILE: [u8; LARGEST] = {
    let (mut bytes, mut index) = ([0; _], 0);
    while index < LARGEST {
        bytes[index] = (index % 251) as u8;
        index += 1;
    }
    bytes
};

/// AES-128, block by block.
pub struct Key(aes::Aes128Enc);

impl Default for Key {
    fn default() -> Self {
        Self(aes::Aes128Enc::new(&[0x2b; 16].into()))
    }
}

impl Key {
    /// Encrypts whole blocks in place.
    #[inline(never)]
    pub fn encrypt(&self, bytes: &mut [u8]) {
        let (blocks, _) = InOutBuf::from(bytes).into_chunks();
        self.0.encrypt_blocks_inout(blocks);
    }
}

/// Measures each size. `get` fetches a page of that size, and passes it to its second argument.
pub fn measure(bench: &mut Bench, series: &str, mut get: impl FnMut(usize, &mut dyn FnMut(&[u8]))) {
    let mut expected = FILE;
    Key::default().encrypt(&mut expected);
    for size in SIZES {
        let name = format_args!("chain/{series}/{size}");
        if !bench.options.wants(name) {
            continue;
        }
        bench.measure(Case::new(name).thinned(16), |_, watch| {
            watch.time_until(|| {
                let mut end = None;
                get(size, &mut |page| {
                    end = Some(bench_harness::now());
                    assert!(page == &expected[..size]);
                });
                end.expect("the page came")
            });
        });
    }
}
