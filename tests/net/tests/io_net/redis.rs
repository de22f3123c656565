use std::io::Write;
use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use cargo_uicom::{Card, Emulator, Run};

use crate::clients::{connect, exchange, expect_end, redis};
use crate::{EXAMPLE, GATEWAY, tcp};

/// Finds the gateway as a user does, by the line that the tool prints.
fn boot() -> Result<(Run<'static>, SocketAddr)> {
    let mut run = EXAMPLE.boot(Emulator::Qemu)?;
    let line = run.wait_for("redis-cli")?;
    let port = line.strip_prefix("redis-cli -p ").context("no port")?;
    Ok((run, (Ipv4Addr::LOCALHOST, port.parse()?).into()))
}

#[test]
fn redis_cli_works() -> Result<()> {
    let (_run, gateway) = boot()?;
    let (long_value, long_key) = (format!("set k {:016385}", 0), format!("get {:0257}", 0));
    for (command, expected) in [
        ("ping", "PONG"),
        ("--no-raw get answer", "(nil)"),
        ("set answer 42", "OK"),
        ("get answer", "42"),
        ("incr answer", "43"),
        ("-3 --no-raw get question", "(nil)"),
        ("del answer question", "1"),
        ("--no-raw get answer", "(nil)"),
        ("lpush list 1", "ERR unknown command 'lpush'"),
        (&long_value, "ERR a value has at most 16384 bytes"),
        (&long_key, "ERR a key is UTF-8, of at most 256 bytes"),
    ] {
        assert_eq!(redis("redis-cli", gateway, command)?, expected, "{command}");
    }
    Ok(())
}

#[test]
fn a_transaction_of_long_values_is_answered_whole_after_a_half_close() -> Result<()> {
    let (_run, gateway) = boot()?;
    let (mut stream, value) = (connect(gateway)?, "x".repeat(16 << 10));
    let (key, count) = ("k".repeat(256), 7);
    let gets = format!("GET {key}\r\n").repeat(count);
    stream.write_all(format!("MULTI\r\nSET {key} {value}\r\n{gets}EXEC\r\n").as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let queued = "+QUEUED\r\n".repeat(count + 1);
    let values = format!("$16384\r\n{value}\r\n").repeat(count);
    exchange(
        &stream,
        b"",
        format!("+OK\r\n{queued}*8\r\n+OK\r\n{values}").as_bytes(),
    )?;
    expect_end(&stream)
}

#[test]
fn redis_benchmark_works() -> Result<()> {
    let (_run, gateway) = boot()?;
    for options in [
        "-n 500 -t ping,set,get",
        "-n 2000 -c 10 -P 16 -r 1000 -t ping,set,get",
    ] {
        let report = redis("redis-benchmark", gateway, &format!("--csv {options}"))?;
        let names = report.lines().filter_map(|line| line.split(',').next());
        let expected = r#""test" "PING_INLINE" "PING_MBULK" "SET" "GET""#;
        assert_eq!(Vec::from_iter(names).join(" "), expected, "{report}");
    }
    assert_eq!(
        redis("redis-cli", gateway, "get key:__rand_int__")?.len(),
        3
    );
    Ok(())
}

#[test]
fn redis_benchmark_with_250_connections_overflows_no_ring() -> Result<()> {
    for card in [Card::E1000, Card::Virtio] {
        let mut run = EXAMPLE.boot_with(Emulator::Qemu, Some(card))?;
        let options = "--csv -c 250 -n 2000 -t set,get";
        let report = redis("redis-benchmark", tcp(&run, GATEWAY, 6379), options);
        run.stop();
        let log = run.finish()?.text();
        assert!(report.context(log.clone())?.contains(r#""GET""#));
        for loss in [
            "overran the card",
            "for a full ring",
            "for want of a credit",
        ] {
            assert!(!log.contains(loss), "{log}");
        }
    }
    Ok(())
}

#[test]
fn many_connections_each_get_their_own_pipelined_replies() -> Result<()> {
    let (_run, gateway) = boot()?;
    let mut streams = Vec::new();
    for _ in 0..200 {
        exchange(
            streams.push_mut(connect(gateway)?),
            b"PING\r\n",
            b"+PONG\r\n",
        )?;
    }
    for (number, mut stream) in (100..).zip(&streams) {
        let requests = format!("SET {number} v{number}\r\nGET {number}\r\nDEL {number}\r\n");
        stream.write_all(requests.repeat(5).as_bytes())?;
    }
    for (number, stream) in (100..).zip(&streams) {
        let replies = format!("+OK\r\n$4\r\nv{number}\r\n:1\r\n").repeat(5);
        exchange(stream, b"", replies.as_bytes())?;
    }
    Ok(())
}

#[test]
fn a_bad_client_harms_no_other_connection() -> Result<()> {
    let (_run, gateway) = boot()?;
    let good = connect(gateway)?;
    exchange(&good, b"SET k v\r\n", b"+OK\r\n")?;
    let is_served = || exchange(&good, b"GET k\r\n", b"$1\r\nv\r\n");

    let malformed = connect(gateway)?;
    let request = format!("*1\r\n$oops\r\n{}", "DEL k\r\n".repeat(5000));
    exchange(
        &malformed,
        request.as_bytes(),
        b"-ERR Protocol error: invalid bulk length\r\n",
    )?;
    expect_end(&malformed)?;
    is_served()?;

    let oversized = connect(gateway)?;
    let value = "DEL k\r\n".repeat(100_000);
    let request = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$700000\r\n{value}\r\nPING\r\n");
    let replies = "-ERR request too large: the limits are 17408 bytes and 256 words\r\n+PONG\r\n";
    exchange(&oversized, request.as_bytes(), replies.as_bytes())?;
    is_served()?;

    let mut unfinished = connect(gateway)?;
    unfinished.write_all(b"*2\r\n$3\r\nDEL\r\n$1\r\nk")?;
    is_served()?;
    drop(unfinished);
    is_served()?;

    // It writes until every buffer on the way is full, and only then reads.
    let mut deaf = connect(gateway)?;
    deaf.set_write_timeout(Some(Duration::from_secs(1)))?;
    let word = "x".repeat(4000);
    let request = format!("*2\r\n$4\r\nECHO\r\n$4000\r\n{word}\r\n");
    let sent = (0..)
        .take_while(|_| deaf.write_all(request.as_bytes()).is_ok())
        .count();
    is_served()?;
    exchange(
        &deaf,
        b"",
        format!("$4000\r\n{word}\r\n").repeat(sent).as_bytes(),
    )
}
