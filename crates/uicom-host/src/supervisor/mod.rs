//! Runs a system with every protection domain in a process, as the root task runs one on seL4.
//!
//! One thread waits in one place, for a request, a process's end or a time, and never for a domain.
//! Each process is tied to that thread, so none outlasts it.

mod postmortem;
mod process;
mod usage;
mod view;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, getrlimit, setrlimit};
use uicom_plan::System;
use uicom_plan::boot::Doing;
use uicom_plan::protocol::{Ending, Level};
use uicom_plan::report::{Power, Record, Verdict, key};
use uicom_plan::supervision::{Console, Finished, Life, Logs, Run, Stuck, Supervised};
use uicom_plan::system::PdId;

use self::process::Process;
use self::view::Domains;
use crate::broker::{FileBroker, Output};
use crate::memory::Scope;
use crate::protocol::{LastWords, Refusal, Reply, Request, Trace};
use crate::socket::MAX_PACKET;

/// The pause before a restart that failed is tried again.
const RETRY: Duration = Duration::from_secs(1);
/// More descriptors than the largest system takes. Valgrind is slow with far more.
const MAX_FILES: u64 = 1 << 17;
/// How long the domains that run get to say where they are, when the tool stops a run.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// How the tool starts a system's programs.
pub trait Launcher {
    /// The command that runs the program of `pd`.
    fn command(&self, pd: PdId) -> Command;

    /// A memory region has been made, in this file.
    fn made_region(&mut self, memory: BorrowedFd<'_>) -> io::Result<()>;

    /// Its process has this id. It runs none of its `main` until this returns.
    fn started(&mut self, pd: PdId, process: u32) -> io::Result<()>;
}

/// Runs `system`, whose files have these contents, until it ends or `console` is closed.
///
/// `console` stands for the serial port: it gets the log and the records, and may send input and
/// [keys](key). To reboot is to make the whole system anew, and to power off is only to end.
pub fn supervise(
    system: System,
    files: &[Vec<u8>],
    launcher: &mut dyn Launcher,
    console: &TcpStream,
) {
    // Each connection takes a descriptor, and the usual limit is below what a file may allow.
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(MAX_FILES, |most| most.min(MAX_FILES));
    limit.current = limit.current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, limit);

    loop {
        let mut supervisor = match Supervisor::new(system.clone(), files, launcher, console) {
            Ok(supervisor) => supervisor,
            Err(cause) => {
                let (verdict, reason) = (Verdict::Error, &cause.to_string());
                let _ = writeln!({ console }, "{}", Record::Exit { verdict, reason });
                return;
            }
        };
        let finished = supervisor.run_to_the_end();
        finished.report(&supervisor.domains);
        if finished.power != Some(Power::Reboot) {
            return;
        }
    }
}

fn failure(cause: impl ToString) -> Finished {
    Finished::new(Verdict::Error, cause.to_string())
}

struct Supervisor<'a> {
    domains: Domains,
    run: Run,
    launcher: &'a mut dyn Launcher,
    console: &'a TcpStream,
    /// By [`PdId`], when each is to be restarted.
    restarts: Vec<Option<Duration>>,
    /// By [`PdId`], the backtrace that was last printed.
    traces: Vec<Trace>,
}

/// Something that can be read without waiting.
#[derive(Clone, Copy)]
enum Ready {
    Console,
    Output(PdId),
    Socket(PdId),
}

impl<'a> Supervisor<'a> {
    fn new(
        system: System,
        files: &[Vec<u8>],
        launcher: &'a mut dyn Launcher,
        console: &'a TcpStream,
    ) -> io::Result<Self> {
        console.set_nodelay(true)?;
        let (writer, count) = (console.try_clone()?, system.pds.len());
        // If the tool has gone, the next read says so.
        let output: Output =
            Box::new(move |line| drop((&writer).write_all(format!("{line}\n").as_bytes())));
        let data = |file: uicom_plan::system::FileId| Ok(files[file.index()].clone());
        let run = Run::new(&system);
        let broker = FileBroker::new(system, data, Scope::Processes, output)?;
        (broker.region_files()).try_for_each(|file| launcher.made_region(file))?;
        Ok(Self {
            run,
            domains: Domains {
                logs: Logs::new(&broker.system),
                broker,
                processes: (0..count).map(|_| None).collect(),
            },
            launcher,
            console,
            restarts: vec![None; count],
            traces: vec![[0; _]; count],
        })
    }

    fn pds(&self) -> impl Iterator<Item = PdId> + use<> {
        (0..self.restarts.len() as u16).map(PdId)
    }

    /// When it returns, every process has ended.
    fn run_to_the_end(&mut self) -> Finished {
        let Err(finished) = self.serve();
        self.domains.stop_all();
        self.pds().for_each(|pd| drop(self.reap(pd)));
        finished
    }

    fn serve(&mut self) -> Result<std::convert::Infallible, Finished> {
        let said = "this machine has no UINTR (user interrupts), so doorbells are futexes of Linux";
        self.domains.say(format_args!("{said}"));
        for pd in self.pds() {
            let started = self.start(pd);
            let name = self.domains.broker.name(pd);
            started.map_err(|cause| failure(format!("protection domain {name}: {cause}")))?;
        }
        self.run.start(&self.domains)?;
        let mut buffer = vec![0; MAX_PACKET];
        loop {
            let due = self
                .restarts
                .iter()
                .flatten()
                .copied()
                .chain(self.run.due())
                .chain(self.domains.logs.due())
                .min();
            for (ready, run) in self.wait(due).map_err(failure)? {
                match ready {
                    Ready::Console => self.on_console(&mut buffer)?,
                    // An earlier request may have stopped that process, or replaced it.
                    Ready::Output(pd) | Ready::Socket(pd) if self.domains.process_id(pd) != run => {
                    }
                    Ready::Output(pd) => self.pass_output_on(pd),
                    Ready::Socket(pd) => self.on_packet(pd, &mut buffer)?,
                }
            }
            self.on_timer()?;
        }
    }

    /// Waits until something can be read, and gives each such thing with the id of its process.
    fn wait(&self, until: Option<Duration>) -> io::Result<Vec<(Ready, Option<u32>)>> {
        let mut sources = vec![(Ready::Console, None, self.console.as_fd())];
        for (pd, process) in self.pds().zip(&self.domains.processes) {
            if let Some(process) = process {
                let (id, output) = (Some(process.id()), process.output.as_ref());
                sources.extend(output.map(|pipe| (Ready::Output(pd), id, pipe.as_fd())));
                sources.push((Ready::Socket(pd), id, process.socket.as_fd()));
            }
        }
        let left = until.map(|time| time.saturating_sub(self.domains.now()));
        let readable = readable(sources.iter().map(|source| source.2), left)?;
        let ready = sources.into_iter().zip(readable).filter(|(_, is)| *is);
        Ok(ready.map(|((ready, id, _), _)| (ready, id)).collect())
    }

    fn on_timer(&mut self) -> Result<(), Finished> {
        match self.run.on_timer(&self.domains)? {
            Some(Stuck::Deadlocked(pd, id)) => self.domains.broker.end_for_deadlock(pd, id),
            Some(Stuck::Hung(pd)) => {
                let process = self.domains.processes[pd.index()]
                    .as_mut()
                    .expect("it runs");
                // It has one more period in which to say where it is.
                match std::mem::replace(&mut process.has_hung, true) {
                    false => process.ask_where(),
                    true => process.kill(),
                }
            }
            None => {}
        }
        self.domains.logs.on_timer(&self.domains);
        let now = self.domains.now();
        for pd in self.pds() {
            if self.restarts[pd.index()].is_some_and(|time| time <= now)
                && let Err(cause) = self.start(pd)
            {
                let name = self.domains.broker.name(pd);
                self.domains
                    .say(format_args!("{name} cannot restart yet: {cause}"));
                self.restarts[pd.index()] = Some(now + RETRY);
            }
        }
        Ok(())
    }

    fn on_console(&mut self, buffer: &mut [u8]) -> Result<(), Finished> {
        match self.console.read(buffer) {
            Ok(len @ 1..) => {
                let bytes = buffer[..len].to_vec();
                if bytes
                    .array_windows()
                    .any(|keys| *keys == [key::ESCAPE, key::STOP])
                {
                    self.ask_where(buffer);
                }
                self.run.on_input(&self.domains, bytes)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            Ok(0) | Err(_) => Err(failure("the tool has gone")),
        }
    }

    /// Gets a backtrace from each domain that runs, which ends it.
    fn ask_where(&mut self, buffer: &mut [u8]) {
        let end = Instant::now() + TIME_TO_ANSWER;
        for pd in self.pds() {
            let runs = (self.domains.activity(pd)).is_some_and(|it| it.doing() == Doing::Running);
            let Some(process) = self.domains.processes[pd.index()].as_mut().filter(|_| runs) else {
                continue;
            };
            process.ask_where();
            while process.last_words().is_none()
                && let left = end.saturating_duration_since(Instant::now())
                && readable([process.socket.as_fd()], Some(left)).is_ok_and(|it| it[0])
                && let Ok((packet @ [_, ..], _)) = process.socket.receive(buffer)
            {
                if let Ok(Request::LastWords(_)) = postcard::from_bytes(packet) {
                    process.keep_last_words(packet);
                }
            }
        }
    }

    fn pass_output_on(&mut self, pd: PdId) {
        let process = self.domains.processes[pd.index()].as_mut();
        for line in process.map(Process::take_lines).unwrap_or_default() {
            self.domains
                .log(self.domains.broker.name(pd), Level::Info, &line);
        }
    }

    fn on_packet(&mut self, pd: PdId, buffer: &mut [u8]) -> Result<(), Finished> {
        let process = self.domains.processes[pd.index()]
            .as_mut()
            .expect("it runs");
        let packet = process
            .socket
            .receive(buffer)
            .map_or(&[][..], |(packet, _)| packet);
        let reply = match postcard::from_bytes(packet) {
            // It has gone, or cannot be understood.
            Err(_) | Ok(Request::End(_)) => return self.on_end(pd),
            Ok(Request::LastWords(_)) => {
                process.keep_last_words(packet);
                return Ok(());
            }
            Ok(Request::Logged) => {
                self.domains.logs.print_from(self.domains.now());
                return Ok(());
            }
            Ok(Request::ReadInput(most)) => Reply::new(
                self.run
                    .read_input(&self.domains, pd, most)
                    .map_err(Refusal::Root),
            ),
            Ok(Request::Power(power)) => Reply::new(
                self.run
                    .ask_power(&self.domains, pd, power)
                    .map_err(Refusal::Root),
            ),
            Ok(Request::RestartChild(id)) => Reply::new(self.restart_child(pd, id)),
            Ok(Request::StopChild(id)) => {
                let child = self.domains.broker.child(pd, id);
                child.iter().for_each(|&child| self.stop(child));
                self.run.finish_if_done(&self.domains, Ending::Stopped)?;
                Reply::new(child.map(drop))
            }
            Ok(request) => {
                // The broker prints for itself.
                self.domains.logs.flush(&self.domains);
                if let Request::Close(id) = request {
                    self.run
                        .report_unread_at_close(&self.domains, pd, id as u16);
                }
                let broker = &mut self.domains.broker;
                broker.answer(pd, broker.domain(pd).restarts(), request)
            }
        };
        let process = self.domains.processes[pd.index()]
            .as_ref()
            .expect("it runs");
        match process.socket.send(&reply.bytes, &reply.memory) {
            // One that has died may have last words yet to be read. Any other would wait for ever.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => process.kill(),
            _ => {}
        }
        Ok(())
    }

    /// Handles an end that `pd` has brought on itself, or that a signal has.
    fn on_end(&mut self, pd: PdId) -> Result<(), Finished> {
        let (process, status) = self.reap(pd).expect("it runs");
        let (name, words) = (self.domains.broker.name(pd), process.last_words());
        let (ending, trace) = match words {
            Some(LastWords::Signalled(_, trace)) if process.has_hung => (Ending::Hung, trace),
            None if process.has_hung && !status.success() => (Ending::Hung, [0; _]),
            words => postmortem::report(&self.domains, name, words, status),
        };
        if ending == Ending::Hung {
            self.domains.say_hung(&self.domains.system()[pd]);
        }
        // A domain that keeps crashing in one place would fill the log.
        if trace[0] != 0 && std::mem::replace(&mut self.traces[pd.index()], trace) != trace {
            self.domains.print_backtrace(pd, trace);
        }
        let mut next = Life::Down(ending);
        if let Some(pause) = self.run.on_end(&self.domains, pd, ending)? {
            (self.restarts[pd.index()], next) = (Some(self.domains.now() + pause), Life::Starting);
        }
        self.reclaim(pd, ending, next);
        self.domains.broker.tell_parent(pd, true);
        self.run.after_end(&self.domains, pd, ending)
    }

    /// Ends the process of `pd`, if it has one, and passes on the last that it printed.
    fn reap(&mut self, pd: PdId) -> Option<(Process, std::process::ExitStatus)> {
        let status = self.domains.processes[pd.index()].as_mut()?.reap();
        self.domains.logs.flush(&self.domains);
        self.pass_output_on(pd);
        Some((self.domains.processes[pd.index()].take()?, status))
    }

    fn reclaim(&mut self, pd: PdId, ending: Ending, next: Life) {
        self.run
            .report_unread_at_end(&self.domains, pd, ending == Ending::Exited);
        self.domains.broker.reclaim(pd, ending, next);
    }

    fn start(&mut self, pd: PdId) -> io::Result<()> {
        let process = Process::spawn(|| self.launcher.command(pd))?;
        self.launcher.started(pd, process.id())?;
        self.domains.broker.start(pd)?;
        self.domains.logs.restart(pd);
        self.run.on_start(&self.domains, pd);
        self.domains.processes[pd.index()] = Some(process);
        self.restarts[pd.index()] = None;
        Ok(())
    }

    fn stop(&mut self, pd: PdId) {
        if !matches!(self.domains.life(pd), Life::Down(_)) {
            self.restarts[pd.index()] = None;
            self.reap(pd);
            self.reclaim(pd, Ending::Stopped, Life::Down(Ending::Stopped));
        }
    }

    fn restart_child(&mut self, parent: PdId, id: u8) -> Result<(), Refusal> {
        let child = self.domains.broker.child(parent, id)?;
        if self.reap(child).is_some() {
            self.reclaim(child, Ending::Stopped, Life::Starting);
        }
        self.domains.broker.tell_parent(child, false);
        Ok(self.start(child).inspect_err(|_| self.stop(child))?)
    }
}

/// Waits at most `time` until any of `files` can be read, and says which can.
fn readable<'a>(
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
    time: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let watch = |file| PollFd::from_borrowed_fd(file, PollFlags::IN);
    let mut watched = Vec::from_iter(files.into_iter().map(watch));
    let time = time.and_then(|time| Timespec::try_from(time).ok());
    rustix::io::retry_on_intr(|| poll(&mut watched, time.as_ref()))?;
    Ok(watched.iter().map(|it| !it.revents().is_empty()).collect())
}
