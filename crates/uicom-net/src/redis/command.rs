//! What each request does.

use super::Store;
use super::reply::Reply;
use super::request::{Event, Parser};

const OK: &[u8] = b"+OK\r\n";

/// What becomes of a connection after a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    GoOn,
    Close,
}

/// Replaces `reply` with the answer to what `parser` has just found.
pub(super) fn answer(
    event: Event,
    parser: &Parser,
    store: &mut impl Store,
    reply: &mut Reply,
) -> Then {
    reply.0.clear();
    match event {
        Event::Request => execute(parser.words(), store, reply).unwrap_or_else(|error| {
            reply.error(error);
            Then::GoOn
        }),
        Event::Refused(refusal) => {
            reply.error(refusal);
            Then::GoOn
        }
        Event::Malformed(complaint) => {
            reply.error(format_args!("Protocol error: {complaint}"));
            Then::Close
        }
    }
}

fn execute<'a, S: Store>(
    mut words: impl ExactSizeIterator<Item = &'a [u8]>,
    store: &mut S,
    reply: &mut Reply,
) -> Result<Then, S::Error> {
    let name = words.next().unwrap_or_default();
    let mut command = heapless::Vec::<u8, 8>::from_slice(name).unwrap_or_default();
    command.make_ascii_lowercase();
    let count = words.len();
    let mut next = || words.next().unwrap_or_default();
    match (&command[..], count) {
        (b"ping", 0) => reply.raw(b"+PONG\r\n"),
        (b"ping" | b"echo", 1) => reply.bulk(next()),
        (b"get", 1) => match store.get(next())? {
            Some(value) => reply.bulk(value.as_ref()),
            None => reply.raw(b"$-1\r\n"),
        },
        (b"set", 2) => {
            store.set(next(), next())?;
            reply.raw(OK);
        }
        (b"set", 3..) => reply.error("SET takes no options here"),
        (b"del", 1..) => {
            let removed = words.map(|key| store.delete(key).map(usize::from));
            reply.integer(removed.sum::<Result<_, _>>()?);
        }
        (b"config", 2) => configuration(next(), next(), reply),
        (b"quit", _) => {
            reply.raw(OK);
            return Ok(Then::Close);
        }
        // A web page can have a browser send a request here, whose body would read as commands.
        (b"post" | b"host:", _) => {
            reply.error("Protocol error: this is not an HTTP server");
            return Ok(Then::Close);
        }
        (b"ping" | b"echo" | b"get" | b"set" | b"del" | b"config", _) => reply.error(format_args!(
            "wrong number of arguments for '{}' command",
            command.escape_ascii()
        )),
        _ => reply.error(format_args!("unknown command '{}'", name.escape_ascii())),
    }
    Ok(Then::GoOn)
}

/// `redis-benchmark` asks for these two settings, and warns without them.
fn configuration(action: &[u8], setting: &[u8], reply: &mut Reply) {
    let settings: [(&[u8], &[u8]); _] = [(b"save", b""), (b"appendonly", b"no")];
    match settings
        .iter()
        .find(|(name, _)| setting.eq_ignore_ascii_case(name))
    {
        _ if !action.eq_ignore_ascii_case(b"get") => reply.error("only CONFIG GET is supported"),
        Some((name, value)) => {
            reply.raw(b"*2\r\n");
            reply.bulk(name);
            reply.bulk(value);
        }
        None => reply.raw(b"*0\r\n"),
    }
}
