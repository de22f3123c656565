//! The gateway example, with `curl` and with clients that misbehave.

mod reach;
mod store;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Context, Result, ensure};
use cargo_uicom::{Emulator, Image, Project, Run, Suite};
use gateway::{MAX_NAME, MAX_VALUE};
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(100);

static EXAMPLE: LazyLock<(Suite, Image)> = LazyLock::new(|| {
    let project = Project::containing(env!("CARGO_MANIFEST_DIR")).unwrap();
    let suite = project.guest("gateway").unwrap();
    let image = project.build(&suite).unwrap();
    (suite, image)
});

/// The port of a gateway that runs.
#[derive(Clone, Copy)]
struct Gateway(u16);

/// Dropping the run kills the emulator.
fn boot(emulator: Emulator, disk: Option<&Path>) -> Result<(Run<'static>, Gateway)> {
    let mut machine = EXAMPLE.0.machine(emulator);
    machine.disk = disk.map(Path::to_owned);
    let mut run = EXAMPLE.1.boot(&machine)?;
    run.wait_for("DHCP: the address is 10.0.2.15/24")?;
    let line = run.wait_for("http://127.0.0.1:")?;
    let port = line.split([':', '/']).find_map(|word| word.parse().ok());
    Ok((run, Gateway(port.context(line)?)))
}

impl Gateway {
    fn command(self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-q", "-sSN", "--noproxy", "*", "--max-time", "100"]);
        curl.arg(format!("http://127.0.0.1:{}{path}", self.0));
        curl.stdin(Stdio::piped()).stdout(Stdio::piped());
        curl
    }

    /// Gives the status and the body of the answer.
    fn curl(self, path: &str, options: &[&str], input: &[u8]) -> Result<(u16, Vec<u8>)> {
        let mut curl = (self
            .command(path)
            .args(options)
            .args(["-w", "%{http_code}"]))
        .spawn()?;
        curl.stdin.take().context("it is piped")?.write_all(input)?;
        let mut output = curl.wait_with_output()?;
        ensure!(output.status.success(), "curl failed on {path}");
        let status = output.stdout.split_off(output.stdout.len() - 3);
        Ok((String::from_utf8(status)?.parse()?, output.stdout))
    }

    fn get(self, path: &str) -> Result<(u16, Vec<u8>)> {
        self.curl(path, &[], &[])
    }

    fn put(self, name: &str, value: &[u8]) -> Result<u16> {
        let options = ["-X", "PUT", "--data-binary", "@-"];
        Ok(self.curl(&format!("/settings/{name}"), &options, value)?.0)
    }

    fn status(self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.get("/status")?.1)?)
    }

    fn send(self, request: &str) -> Result<TcpStream> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }
}

fn status_of(mut stream: &TcpStream) -> Result<u16> {
    let mut start = *b"HTTP/1.1 ...";
    stream.read_exact(&mut start)?;
    Ok(str::from_utf8(&start[9..])?.parse()?)
}

fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is no count"))
}

#[test]
fn settings_and_the_count_of_boots_outlast_a_power_cut() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let disk = folder.path().join("disk");
    let every_byte = Vec::from_iter((0..=255).cycle().take(MAX_VALUE));
    let settings = [
        ("empty".into(), &b""[..]),
        ("caf%C3%A9%20%3Cb%3E".into(), b"<script>\"\r\n"),
        ("n".repeat(MAX_NAME), &every_byte),
    ];
    for boots in 1..=2 {
        let (_run, gateway) = boot(Emulator::Qemu, Some(&disk))?;
        assert_eq!(gateway.status()?["boots"], boots);
        for (name, value) in &settings {
            let path = format!("/settings/{name}");
            if boots == 1 {
                assert_eq!(gateway.get(&path)?.0, 404);
                assert_eq!(gateway.put(name, b"old")?, 200);
                assert_eq!(gateway.put(name, value)?, 200);
            } else {
                assert_eq!(gateway.get(&path)?, (200, value.to_vec()));
            }
        }
    }
    Ok(())
}

#[test]
fn each_emulator_serves_readings_and_keeps_settings_in_memory() -> Result<()> {
    for emulator in [Emulator::Qemu, Emulator::Bochs] {
        let (_run, gateway) = boot(emulator, None)?;
        let mut curl = gateway.command("/events").spawn()?;
        let lines = BufReader::new(curl.stdout.take().context("it is piped")?).lines();
        let events =
            lines.filter_map(|line| serde_json::from_str(line.ok()?.strip_prefix("data:")?).ok());
        let sequences = Vec::from_iter(events.take(10).map(|it: Value| number(&it["sequence"])));
        curl.kill()?;
        curl.wait()?;
        assert_eq!(sequences, Vec::from_iter(sequences[0]..sequences[0] + 10));

        let status = gateway.status()?;
        assert!(number(&status["reading"]["sequence"]) >= sequences[9]);
        assert!(
            status["age_ms"].is_u64() && status["boots"] == 1,
            "{status}"
        );

        // This has curl ask for leave to send, and then send chunks.
        assert_eq!(gateway.curl("/settings/a", &["-T", "-"], b"<b>")?.0, 200);
        let answer = String::from_utf8(gateway.curl("/settings/a?b", &["-i"], &[])?.1)?;
        assert!(answer.contains("text/plain") && answer.contains("nosniff"));
        assert!(answer.ends_with("\r\n\r\n<b>"), "{answer}");
    }
    Ok(())
}

#[test]
fn bad_and_slow_clients_get_an_answer_and_hold_nobody_up() -> Result<()> {
    let (_run, gateway) = boot(Emulator::Qemu, None)?;
    let put = |rest: &str| format!("PUT /settings/a HTTP/1.1\r\n{rest}");
    let unfinished = [
        "".into(),
        "GET /sta".into(),
        put("Content-Length: 9\r\n\r\nhalf"),
    ];
    let slow = unfinished
        .iter()
        .cycle()
        .take(18)
        .map(|it| gateway.send(it));
    let slow = slow.collect::<Result<Vec<_>>>()?;

    let chunks = |chunks: &str| put(&format!("Transfer-Encoding: chunked\r\n\r\n{chunks}"));
    let requests = [
        ("\x16\x03\x01 no request\r\n\r\n".into(), 400),
        ("GET /nothing HTTP/1.0\n\n".into(), 404),
        ("DELETE /settings/a HTTP/1.1\r\n\r\n".into(), 405),
        ("POST /events HTTP/1.1\r\n\r\n".into(), 405),
        ("GET /settings/ HTTP/1.1\r\n\r\n".into(), 400),
        ("GET /settings/%ff HTTP/1.1\r\n\r\n".into(), 400),
        (put("Content-Length: 9\r\n\r\nhalf"), 400),
        (put("Content-Length: -1\r\n\r\n"), 400),
        (put("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), 400),
        (put("Transfer-Encoding: gzip\r\n\r\n"), 400),
        (put(&"A: b\r\n".repeat(65)), 431),
        (put(&"A".repeat(9000)), 431),
        (chunks("1\r\nab\r\n0\r\n\r\n"), 400),
        (chunks("1\r\na\r\nffffffffffffffff\r\n"), 413),
    ];
    for (request, status) in requests {
        let stream = gateway.send(&request)?;
        stream.shutdown(Shutdown::Write)?;
        assert_eq!(status_of(&stream)?, status, "{request}");
    }
    assert_eq!(gateway.put(&"n".repeat(MAX_NAME + 1), b"")?, 400);
    assert_eq!(gateway.put("a", &[0; MAX_VALUE + 1])?, 413);
    assert_eq!(gateway.put("a", &[0; 200_000])?, 413);

    // More clients at once than there are sockets.
    thread::scope(|scope| {
        for index in 0..80 {
            scope.spawn(move || {
                let request = format!(
                    "PUT /settings/{index} HTTP/1.1\r\nContent-Length: 2\r\n\r\n{index:02}"
                );
                assert_eq!(status_of(&gateway.send(&request).unwrap()).unwrap(), 200);
            });
        }
    });
    assert_eq!(gateway.get("/settings/42")?, (200, b"42".into()));

    // Followers that vanish leave their places to others.
    let follow = || -> Result<_> {
        let stream = gateway.send("GET /events HTTP/1.1\r\n\r\n")?;
        Ok((status_of(&stream)?, stream))
    };
    let followers = iter::repeat_with(follow)
        .take(17)
        .collect::<Result<Vec<_>>>()?;
    let statuses = Vec::from_iter(followers.iter().map(|(status, _)| *status));
    assert_eq!(statuses, [&[200; 16][..], &[503]].concat());
    drop(followers);
    let start = Instant::now();
    while follow()?.0 != 200 {
        assert!(start.elapsed() < PATIENCE);
    }

    for stream in slow {
        assert_eq!(status_of(&stream)?, 408);
    }
    assert_eq!(gateway.get("/settings/a")?.0, 404);
    Ok(())
}
