use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, UdpSocket};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use cargo_uicom::{Card, Emulator, Run};

use crate::clients::{PATIENCE, connect, echo, exchange, noise, redis};
use crate::{CONTROL, ECHO, ECHO_A, ECHO_B, EXAMPLE, GATEWAY, PROBED, address, tcp};

#[test]
fn ten_megabytes_come_back_from_each_client_and_then_all_sleep() -> Result<()> {
    [Card::Virtio, Card::E1000]
        .into_iter()
        .try_for_each(ten_megabytes)
}

fn ten_megabytes(card: Card) -> Result<()> {
    let mut run = EXAMPLE.boot_with(Emulator::Qemu, Some(card))?;
    let [a, b] = [ECHO_A, ECHO_B].map(|host| tcp(&run, host, ECHO));
    thread::scope(|scope| {
        let other = scope.spawn(|| echo(b, 10_000_001));
        echo(a, 10 << 20).and(other.join().unwrap())
    })?;
    thread::sleep(Duration::from_secs(1));
    run.stop();
    let log = run.finish()?.text();
    assert_eq!(log.matches(" waits for ").count(), 11, "{log}");
    Ok(())
}

#[test]
fn datagrams_of_every_size_come_back() -> Result<()> {
    let run = EXAMPLE.boot(Emulator::Qemu)?;
    for host in [ECHO_A, ECHO_B] {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.connect(address(&run, host, ECHO, true))?;
        for len in 0..=1472 {
            let (bytes, mut back) = (noise(len), [0; 2000]);
            socket.send(&bytes)?;
            let count = socket.recv(&mut back)?;
            assert_eq!(back[..count], bytes);
        }
    }
    Ok(())
}

#[test]
fn sockets_are_used_again_and_again() -> Result<()> {
    let run = EXAMPLE.boot(Emulator::Qemu)?;
    (1..100).try_for_each(|len| echo(tcp(&run, ECHO_A, ECHO), len))
}

#[test]
fn a_client_crashes_under_traffic_and_the_other_keeps_its_connections() -> Result<()> {
    let mut run = PROBED.boot(Emulator::Qemu)?;
    for (victim, survivor) in [(ECHO_A, ECHO_B), (ECHO_B, ECHO_A)] {
        let survivors = [(); 2].map(|()| tcp(&run, survivor, ECHO));
        while_echoing(survivors, || {
            (1..=3).try_for_each(|restarts| crash(&mut run, victim, restarts))
        })?;
    }
    Ok(())
}

#[test]
fn tcp_connections_outlast_a_crash_of_each_part_with_virtio() -> Result<()> {
    crash_each_part(Card::Virtio)
}

#[test]
fn tcp_connections_outlast_a_crash_of_each_part_with_the_e1000() -> Result<()> {
    crash_each_part(Card::E1000)
}

fn crash_each_part(card: Card) -> Result<()> {
    let mut run = PROBED.boot_with(Emulator::Qemu, Some(card))?;
    let servers = [ECHO_A, ECHO_B].map(|host| tcp(&run, host, ECHO));
    while_echoing(servers, || {
        for part in ["driver", "rx-mux", "tx-mux", "echo-b-rx", "echo-b-tx"] {
            let sign = format!("[{part}] serving after 1 restarts");
            order(&mut run, ECHO_A, format!("!{part}").as_bytes(), &sign)?;
        }
        Ok(())
    })?;
    run.stop();
    let log = run.finish()?.text();
    assert_eq!(log.matches("serving after 1 restarts").count(), 5, "{log}");
    assert!(!log.contains("after 2 restarts"), "{log}");
    Ok(())
}

/// Keeps one connection to each server echoing without a fault before, during and after `trouble`.
fn while_echoing(servers: [SocketAddr; 2], trouble: impl FnOnce() -> Result<()>) -> Result<()> {
    let kept = servers.map(|server| connect(server).unwrap());
    let (bytes, done) = (noise(20_000), AtomicBool::new(false));
    let round = || (kept.iter()).try_for_each(|stream| exchange(stream, &bytes, &bytes));
    round()?;
    thread::scope(|scope| {
        let traffic = scope.spawn(|| {
            while !done.load(Relaxed) {
                round()?;
            }
            round()
        });
        let outcome = trouble();
        done.store(true, Relaxed);
        outcome.and(traffic.join().unwrap())
    })
}

/// Tells `net-probe` what to do, and gives the line that shows it done.
fn order(run: &mut Run, host: &str, order: &[u8], sign: &str) -> Result<String> {
    let mut control = connect(tcp(run, host, CONTROL))?;
    control.write_all(order)?;
    run.wait_for(sign)
}

/// Crashes a client while frames stream both ways, and sees it serve again.
fn crash(run: &mut Run, host: &str, restarts: u32) -> Result<()> {
    let (doomed, bytes) = (connect(tcp(run, host, ECHO))?, noise(50_000));
    exchange(&doomed, &bytes, &bytes)?;
    thread::scope(|scope| {
        scope.spawn(|| while (&doomed).write_all(&bytes).is_ok() {});
        scope.spawn(|| io::copy(&mut &doomed, &mut io::sink()));
        let restarted = order(
            run,
            host,
            format!("!{}", if host == ECHO_A { "echo-a" } else { "echo-b" }).as_bytes(),
            &format!("serving after {restarts} restarts"),
        );
        // The new instance may have reset it already.
        let _ = doomed.shutdown(Shutdown::Both);
        restarted
    })?;
    echo(tcp(run, host, ECHO), 100_000)
}

#[test]
fn on_bochs_the_same_domains_ring_only_by_user_interrupts() -> Result<()> {
    let mut run = PROBED.boot(Emulator::Bochs)?;
    let gateway = tcp(&run, GATEWAY, 6379);
    assert_eq!(redis("redis-cli", gateway, "set greeting hello")?, "OK");
    assert_eq!(redis("redis-cli", gateway, "get greeting")?, "hello");
    for host in [ECHO_A, ECHO_B] {
        echo(tcp(&run, host, ECHO), 200_000)?;
        let line = order(&mut run, host, b"?", "] rang ")?;
        let counts = Vec::from_iter(line.split(' ').filter_map(|word| word.parse::<u32>().ok()));
        assert!(matches!(counts[..], [(1..), 0]), "{line}");
    }
    Ok(())
}
