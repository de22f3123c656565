//! What needs threads or a hold on both ends, which only Linux gives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use pool_tests::promises::Outcome;
use uicom::message::{Decoder, Encoder, Shape};
use uicom::{Buffer, Channel, Error, Geometry, Message};
use uicom_host::{Member, System};

#[test]
fn a_member_without_credits_is_told_so_at_once() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("rich", 1), Member::new("poor", 0)])?;
    let pool = system.domain("poor").pool("pool")?;
    let waited = pool.alloc_until(Duration::from_secs(1));
    assert_eq!(waited.unwrap_err(), Error::NoCredits);
    Ok(())
}

#[test]
fn an_exchange_that_does_not_happen_keeps_its_buffer_out_of_the_connection() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("a", 1), Member::new("b", 0)])?;
    let [a, b] = ["a", "b"].map(|name| system.domain(name));
    let (near, _far) = a.connect_to(b, Geometry::new(16, 2));
    let (pool, mut near) = (a.pool("pool")?, Channel::<Buffer>::new(near));
    let exchange = near.recv_send_async(pool.try_alloc()?);
    let given_up = a.block_on(a.timeout(Duration::ZERO, exchange))?;
    assert_eq!(given_up.unwrap_err(), Error::TimedOut);
    assert_eq!(pool.available(), 1);
    Ok(())
}

struct Explosive<'a>(&'a [Buffer; 2]);

impl Message<'_> for Explosive<'_> {
    const SHAPE: Shape = <[Buffer; 2]>::SHAPE;

    fn encode(&self, output: &mut Encoder<'_>) -> Result<(), Error> {
        self.0.encode(output)?;
        panic!("as planned")
    }

    fn decode(_: &mut Decoder<'_>) -> Result<Self, Error> {
        Err(Error::Malformed)
    }
}

#[test]
fn a_panic_while_a_message_is_written_leaves_its_buffers_with_their_owner() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("a", 2), Member::new("b", 0)])?;
    let [a, b] = ["a", "b"].map(|name| system.domain(name));
    let (near, _far) = a.connect_to(b, Geometry::new(32, 2));
    let pool = a.pool("pool")?;
    let buffers = [pool.try_alloc()?, pool.try_alloc()?];
    let mut near = Channel::<Explosive<'_>, ()>::new(near);
    assert!(catch_unwind(AssertUnwindSafe(|| near.try_send(Explosive(&buffers)))).is_err());
    assert!(buffers.iter().all(|buffer| !buffer.is_void()));
    drop(buffers);
    assert_eq!(pool.available(), 2);
    Ok(())
}

#[test]
fn a_crash_makes_nobody_blame_an_honest_sender() -> Outcome {
    let system = System::new();
    system.add_pool(
        "pool",
        8,
        &[Member::new("client", 2), Member::new("server", 0)],
    )?;
    let [client, first] = ["client", "server"].map(|name| system.domain(name));
    let (pool, mut listener) = (client.pool("pool")?, first.listen("server")?);
    let send = || -> Outcome<_> {
        let mut channel = Channel::<Buffer>::new(client.connect("server")?);
        channel.try_send(pool.try_alloc()?)?;
        Ok(channel)
    };
    let (accepted, _waiting) = (send()?, send()?);
    let mut dying = Channel::<Buffer>::new(listener.accept()?);
    first.crash();
    assert_eq!(pool.available(), 1);
    assert!(dying.try_recv()?.is_void());
    assert_eq!(accepted.check(), Err(Error::PeerCrashed));

    let inherited = system.domain("server").listen("server")?.accept()?;
    assert_eq!(Channel::<Buffer>::new(inherited).try_recv()?.len(), 8);
    assert_eq!(pool.available(), 2);
    Ok(())
}

#[test]
fn a_loop_of_allocations_ends_at_its_deadline() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("a", 1)])?;
    let domain = system.domain("a");
    let (pool, end) = (domain.pool("pool")?, domain.now());
    assert!(pool.alloc_until(end).is_ok());
    assert!((0..64).any(|_| pool.alloc_until(end).err() == Some(Error::TimedOut)));
    assert!((0..64).any(|_| domain.wait_for_until(|| true, end) == Err(Error::TimedOut)));
    Ok(())
}

#[test]
fn a_second_crash_takes_nothing_from_the_successor() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("a", 1)])?;
    let first = system.domain("a");
    first.crash();
    let buffer = system.domain("a").pool("pool")?.try_alloc()?;
    first.crash();
    assert!(!buffer.is_void());
    Ok(())
}

#[test]
fn an_answer_that_the_caller_may_not_have_abandons_its_call() -> Outcome {
    let system = System::new();
    system.add_pool("pool", 8, &[Member::new("member", 1)])?;
    let [member, outsider] = ["member", "outsider"].map(|name| system.domain(name));
    let (near, far) = outsider.connect_to(member, Geometry::new(16, 2));
    let (pool, mut near) = (member.pool("pool")?, Channel::<(), Buffer>::new(near));
    let caller = thread::spawn(move || near.call(()).unwrap_err().error());
    let mut far = Channel::<Buffer, ()>::new(far);
    let answered = far.await_call(|()| pool.try_alloc().unwrap());
    assert_eq!(answered, Err(Error::NotAMember));
    assert_eq!(caller.join().unwrap(), Error::Abandoned);
    assert_eq!(pool.available(), 1);
    Ok(())
}

/// If a value here has to change, so has the layout's version.
#[test]
fn a_buffer_that_is_passed_on_writes_these_words() -> Outcome {
    let system = System::new();
    system.add_pool("first", 8, &[Member::new("a", 1)])?;
    system.add_pool("pool", 100, &[Member::new("b", 1), Member::new("a", 1)])?;
    let [a, b] = ["a", "b"].map(|name| system.domain(name));
    let (near, far) = a.connect_to(b, Geometry::new(16, 2));
    let (tap, connection) = (a.tap(&near).unwrap(), near.peer().connection());
    let read = |words: &[AtomicU64]| Vec::from_iter(words.iter().map(|word| word.load(Relaxed)));

    let (mut near, mut far) = (Channel::<Buffer>::new(near), Channel::<Buffer>::new(far));
    let mut buffer = a.pool("pool")?.try_alloc()?;
    buffer.narrow(3..8)?;
    buffer.write_bytes(1, b"x")?;
    near.try_send(buffer)?;
    let _held = far.try_recv()?;

    // A ticket for member 0, the buffer's index, its home and its pool; then its length and start.
    assert_eq!(read(&tap.words()[50..52]), [0x1_0001_0101, 0x5_0000_0003]);
    let [sender, receiver] = [a, b].map(|domain| read(domain.tap_pool("pool").unwrap()));
    let number = sender[9];
    assert_eq!(uicom::Peer::new(0, "", number).connection(), connection);
    // A row is an entry, a message id, the bytes written and two counts. After the rows come the
    // cursor and two counts of buffers lent.
    let written = 5 << 32 | 4;
    assert_eq!((&sender[..8], &receiver[..8]), (&[0; 8][..], &[0; 8][..]));
    assert_eq!(
        sender[8..],
        [0x1_0000_0001, number, 1, written, 0, 0, 0, 0, 2, 0, 0]
    );
    assert_eq!(
        receiver[8..],
        [0x1_0001_0180, 0, 0, written, 0, 0x101, 0, 0, 0, 0, 0]
    );
    Ok(())
}

#[test]
fn a_bad_declaration_says_what_is_wrong() -> Outcome {
    let (system, a) = (System::new(), Member::new("a", 1));
    system.add_pool("taken", 8, &[a])?;
    let cases: [(_, _, &[_], _); 6] = [
        ("taken", 8, &[a], "is declared twice"),
        ("pool", 0, &[a], "needs a buffer size from 1 byte to 1 GiB"),
        ("pool", 8, &[a, a], "lists a member twice"),
        ("pool", 8, &[a; 33], "has too many members"),
        ("pool", 8, &[Member::new("a", 0)], "has no credits"),
        (
            "pool",
            8,
            &[Member::new("a", u32::MAX)],
            "has too many credits",
        ),
    ];
    for (name, size, members, problem) in cases {
        let error = system.add_pool(name, size, members).unwrap_err();
        assert_eq!(error.to_string(), format!("pool {name:?} {problem}"));
    }
    Ok(())
}
