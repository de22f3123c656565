//! One buffer along three domains and back, beside a plain message of a descriptor's size.
//!
//! All three are this one program, and spin. Each case has connections of its own. In the two large
//! cases the first domain writes every byte, and the third reads every byte.

#![no_std]
#![cfg_attr(not(test), no_main)]
#![forbid(unsafe_code)]

use core::hint::black_box;

use bench_guest::{Bench, Case};
use uicom::{Buffer, Channel, Connection, OwnedMessage, Wait};
use uicom_pd::{Error, Pd};

const PLAIN: &str = "pool/none";
/// The same two copies as in [`LARGE`], in private memory: what no way of sharing can beat.
const PLAIN_LARGE: &str = "pool/none/65536";
/// These two are also the names of their pools.
const SMALL: &str = "pool/64";
const LARGE: &str = "pool/65536";
const CASES: [&str; 4] = [PLAIN, SMALL, PLAIN_LARGE, LARGE];

const LARGE_SIZE: usize = 65536;
const FILL: u8 = 0x5a;

type Plain = [u64; 2];

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let options = bench_guest::join(pd);
    let mut wanted = CASES.into_iter().filter(|case| options.wants(case));
    let (source, mut copy) = (black_box(&[FILL; LARGE_SIZE]), [0; LARGE_SIZE]);
    match pd.name() {
        "second" => wanted.try_for_each(|case| match case {
            PLAIN | PLAIN_LARGE => relay::<Plain>(pd),
            _ => relay::<Buffer>(pd),
        }),
        "third" => wanted.try_for_each(|case| match case {
            PLAIN => turn_back::<Plain>(pd, |_| {}),
            SMALL => turn_back::<Buffer>(pd, |_| {}),
            PLAIN_LARGE => turn_back::<Plain>(pd, |_| {
                copy.copy_from_slice(source);
                assert_eq!(black_box(&copy).last(), Some(&FILL));
            }),
            _ => turn_back(pd, |buffer: &Buffer| {
                buffer.read_bytes(0, &mut copy).expect("it is whole");
                assert_eq!(black_box(&copy).last(), Some(&FILL));
            }),
        }),
        _ => {
            let mut bench = bench_guest::start(pd)?;
            bench.plan(CASES);
            wanted.try_for_each(|case| start(pd, &mut bench, case, source, &mut copy))?;
            bench.log.end();
            Ok(())
        }
    }
}

fn start(
    pd: Pd,
    bench: &mut Bench,
    case: &str,
    source: &[u8],
    copy: &mut [u8],
) -> Result<(), Error> {
    if case == PLAIN {
        return measure(pd, bench, case, Plain::default, |_| true);
    }
    if case == PLAIN_LARGE {
        let fill = || {
            black_box(&mut *copy).copy_from_slice(source);
            Plain::default()
        };
        return measure(pd, bench, case, fill, |_| true);
    }
    let pool = pd.pool(case)?;
    let allocate = || pool.try_alloc().expect("the last was dropped");
    let is_whole = |buffer: Buffer| buffer.len() == pool.buffer_size();
    if case == SMALL {
        return measure(pd, bench, case, allocate, is_whole);
    }
    let fill = || {
        let mut buffer = allocate();
        buffer.write_bytes(0, source).expect("it fits");
        buffer
    };
    measure(pd, bench, case, fill, is_whole)
}

fn spinning<T: OwnedMessage>(connection: Connection) -> Result<Channel<T>, Error> {
    connection.set_wait(Wait::Poll)?;
    Ok(Channel::new(connection))
}

/// Times making a message, its four hops, and checking and dropping it.
fn measure<T: OwnedMessage>(
    pd: Pd,
    bench: &mut Bench,
    case: &str,
    mut make: impl FnMut() -> T,
    check: impl Fn(T) -> bool,
) -> Result<(), Error> {
    let mut next = spinning(pd.connect("second")?)?;
    bench.measure(Case::new(case).thinned(4), |_, watch| {
        assert!(watch.time(|| next.call(make()).is_ok_and(&check)));
    });
    Ok(())
}

fn accept<T: OwnedMessage>(pd: Pd) -> Result<Channel<T>, Error> {
    spinning(pd.listen(pd.name())?.accept()?)
}

#[inline(never)]
fn relay<T: OwnedMessage>(pd: Pd) -> Result<(), Error> {
    let (mut previous, mut next) = (accept::<T>(pd)?, spinning::<T>(pd.connect("third")?)?);
    let mut forward = |message| next.call(message).expect("the third domain answers");
    while previous.await_call(&mut forward).is_ok() {}
    Ok(())
}

#[inline(never)]
fn turn_back<T: OwnedMessage>(pd: Pd, mut read: impl FnMut(&T)) -> Result<(), Error> {
    let mut previous = accept::<T>(pd)?;
    let mut answer = |message| {
        read(&message);
        message
    };
    while previous.await_call(&mut answer).is_ok() {}
    Ok(())
}
