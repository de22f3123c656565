//! Buffers among honest members.

use alloc::vec::Vec;

use uicom::{Buffer, Channel, Error};

use super::{BRIEFLY, Outcome, Rig, contents};
use crate::hand::Packet;
use crate::layout::{MAIN, PAIR, THEIRS};

pub fn a_buffer_goes_along_a_chain_and_back_without_a_copy(rig: &mut Rig) -> Outcome {
    let mut bytes: Vec<u8> = (0..8000).map(|at| (at % 251) as u8).collect();
    let geometry = rig.middle.geometry();
    assert!(bytes.len() > geometry.depth() * geometry.max_message());

    let mut buffer = rig.middle.relay(rig.filled(&bytes))?;
    (bytes[4], bytes[8]) = (b'm', b'l');
    assert_eq!(contents(&buffer), bytes[8..]);
    // It is the same memory: what the others stripped is still in front.
    assert_eq!((buffer.widen(), buffer.len()), (8, 8192));
    assert_eq!(contents(&buffer)[..8000], bytes);
    assert_eq!((buffer.pool(), rig.main.available()), (Some(rig.main), 3));
    Ok(())
}

pub fn no_access_leaves_the_narrowed_range(rig: &mut Rig) -> Outcome {
    let mut buffer = rig.filled(b"0123456789");
    buffer.narrow(2..=7)?;
    buffer.narrow(1..)?;
    let mut buffer = rig.middle.echo(buffer)?;
    let refused = [
        buffer.narrow(..6),
        buffer.narrow(6..),
        buffer.narrow(core::ops::Range { start: 3, end: 2 }),
        buffer.narrow(..=usize::MAX),
        buffer.read_bytes(4, &mut [0; 2]),
        buffer.read_bytes(usize::MAX, &mut [0; 2]),
        buffer.write_bytes(5, b"x"),
        buffer.fill(b"abcdef"),
    ];
    assert_eq!(refused, [Err(Error::OutOfRange); 8]);
    assert_eq!(contents(&buffer), b"34567");
    buffer.narrow(5..)?;
    let buffer = rig.middle.echo(buffer)?;
    assert!(buffer.is_empty() && !buffer.is_void());
    Ok(())
}

pub fn bytes_are_copied_exactly_at_every_alignment(rig: &mut Rig) -> Outcome {
    let pool = rig.pool(PAIR);
    let (mut buffer, mut neighbour) = (pool.try_alloc()?, pool.try_alloc()?);
    let (mut model, mut random) = ([0; 100], fastrand::Rng::with_seed(1));
    buffer.fill(&model)?;
    neighbour.fill(&[7; 100])?;
    for offset in (0..9).chain(76..=100) {
        for end in offset..=100.min(offset + 24) {
            let (written, mut read) = (&mut model[offset..end], [0; 24]);
            random.fill(written);
            buffer.write_bytes(offset, written)?;
            buffer.read_bytes(offset, &mut read[..written.len()])?;
            assert_eq!(&read[..written.len()], written);
            assert_eq!(contents(&buffer), model);
        }
    }
    assert_eq!(contents(&neighbour), [7; 100]);
    Ok(())
}

pub fn buffers_travel_in_structs_and_collections(rig: &mut Rig) -> Outcome {
    let mut header = rig.pool(PAIR).try_alloc()?;
    header.fill(b"header")?;
    let packet = rig.middle.reverse(Packet {
        port: 7,
        header: Some(header),
        fragments: [rig.filled(b"a"), Buffer::default(), rig.filled(b"b")].into(),
    })?;
    let header = packet.header.unwrap();
    assert_eq!((packet.port, header.pool()), (7, Some(rig.pool(PAIR))));
    assert_eq!(contents(&header), b"header");
    assert_eq!(contents(&packet.fragments[0]), b"b");
    assert!(packet.fragments[1].is_void());
    assert_eq!(contents(&packet.fragments[2]), b"a");
    Ok(())
}

pub fn buffers_travel_in_every_kind_of_call(rig: &mut Rig) -> Outcome {
    let deferred = rig.middle.start_echo_later(rig.filled(b"deferred"))?;
    let first = rig.middle.start_echo(rig.filled(b"first"))?;
    let second = rig.middle.start_echo(rig.filled(b"second"))?;
    rig.middle.sink(rig.filled(b"one way"))?;
    rig.middle.answer()?;
    assert_eq!(contents(&second.wait(&mut rig.middle)?), b"second");
    assert_eq!(contents(&deferred.wait(&mut rig.middle)?), b"deferred");
    assert_eq!(contents(&first.wait(&mut rig.middle)?), b"first");

    let mut events = rig.middle.watch()?;
    for text in [b"one", b"two"] {
        rig.middle.keep(rig.filled(text))?;
    }
    rig.middle.emit()?;
    for text in [b"one", b"two"] {
        assert_eq!(contents(&events.next(&rig.middle)?.unwrap()), text);
    }
    Ok(())
}

pub fn a_buffer_sent_by_reference_is_void_for_good(rig: &mut Rig) -> Outcome {
    let mut stale = rig.filled(b"abc");
    assert_eq!(rig.middle.with_bytes(&stale, b"de")?, 5);
    // One of these is the same memory again.
    let all = [b"new"; 4].map(|text| rig.filled(text));
    assert!(stale.is_void() && stale.is_empty());
    assert_eq!(stale.write_bytes(0, b"old"), Err(Error::VoidBuffer));
    assert_eq!(rig.middle.with_bytes(&stale, b"de")?, 2);
    drop(stale);
    assert!(all.iter().all(|buffer| contents(buffer) == b"new"));
    Ok(())
}

pub fn a_send_that_is_refused_gives_the_buffer_back(rig: &mut Rig) -> Outcome {
    let buffer = rig.filled(b"mine");
    // The buffer has been written by the time that the rest turns out not to fit.
    let failed = rig.middle.with_bytes(&buffer, &[0; 300]).unwrap_err();
    assert_eq!(failed.error(), Error::TooLarge);
    assert_eq!(contents(&buffer), b"mine");

    let mut line: Channel<Buffer> = rig.line("middle")?;
    let failed = line.recv_send_until(buffer, BRIEFLY).unwrap_err();
    assert_eq!(failed.error(), Error::TimedOut);
    let buffer = failed.into_message().unwrap();
    assert_eq!(contents(&buffer), b"mine");

    line.try_send(buffer)?;
    line.try_send(rig.filled(b"second"))?;
    let failed = line.try_send(rig.filled(b"third")).unwrap_err();
    assert_eq!(failed.error(), Error::Full);
    assert_eq!(contents(&failed.into_message().unwrap()), b"third");
    assert_eq!(rig.middle.take_from_line()?, Some(true));
    Ok(())
}

pub fn only_members_get_buffers(rig: &mut Rig) -> Outcome {
    assert_eq!(rig.hand("outsider").available(MAIN)?, None);
    let mut line: Channel<Buffer> = rig.line("outsider")?;
    let failed = line.try_send(rig.filled(b"secret")).unwrap_err();
    assert_eq!(failed.error(), Error::NotAMember);
    assert_eq!(contents(&failed.into_message().unwrap()), b"secret");

    assert_eq!(rig.middle.hoard(THEIRS)?, 1);
    assert_eq!(rig.middle.give().unwrap_err().error(), Error::Abandoned);
    assert_eq!(rig.middle.available(THEIRS)?, Some(1));
    Ok(())
}
