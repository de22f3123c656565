//! The `test` subcommand.

mod filter;
mod guest;
mod host;
mod report;
mod tally;

use std::num::NonZero;
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Result, ensure};
use uicom_system::Platform;

use guest::Job;
use tally::Tally;

use crate::options::{PlatformOptions, machine_for};
use crate::progress::Reported;
use crate::{Emulator, Project, Suite, launch, setup};

/// Run the host tests, and the guest suites on both emulators
#[derive(clap::Args)]
pub(crate) struct Test {
    /// The start of the tests' names, such as a group or a suite; other text may match anywhere
    filter: Option<String>,
    /// Also run long sweeps and soaks, and host tests marked #[ignore]
    #[arg(long)]
    long: bool,
    /// Run only guest suites, and only on this emulator or as processes of the host
    #[arg(long, conflicts_with = "host")]
    machine: Option<Emulator>,
    /// Run only host tests
    #[arg(long)]
    host: bool,
    /// How many emulators run at once
    #[arg(short, long, default_value = "2")]
    jobs: NonZero<usize>,
    /// Print the suites and test programs that the filter chooses, and build nothing
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    platform: PlatformOptions,
}

impl Test {
    pub(crate) fn run(self) -> Result<()> {
        let platform = self.platform.platform()?;
        let mut machine = machine_for(&platform, self.machine)?;
        if let Platform::Microkit(board) = &platform {
            ensure!(
                !self.host,
                "--host runs no guest, so it takes no --platform"
            );
            launch::board::check(board, *machine.get_or_insert(Emulator::Qemu))?;
        }
        let project = Project::containing(".")?;
        let filter = self.filter.as_deref().unwrap_or_default();
        let (batches, mut suites) = (host::batches(&project)?, project.suites()?);
        if machine == Some(Emulator::Host) || matches!(platform, Platform::Microkit(_)) {
            offer_to_host(&mut suites);
        }
        let names = batches.iter().map(|batch| batch.name.as_str());
        let names: Vec<_> = names
            .chain(suites.iter().map(|suite| suite.name.as_str()))
            .collect();
        let mut choices = filter::choose(&names, filter).into_iter();
        let mut batches = chosen(batches, &mut choices);
        let mut suites = chosen(suites, &mut choices);
        batches.retain(|_| machine.is_none());
        suites.retain(|(suite, _)| runs_on(suite, &platform));
        suites.retain_mut(|(suite, _)| {
            suite.set_platform(platform.clone());
            suite
                .machines
                .retain(|&emulator| machine.is_none_or(|only| only == emulator));
            !self.host && !suite.machines.is_empty() && (self.long || !suite.long)
        });
        if self.list {
            let names = batches.iter().map(|(batch, _)| &batch.name);
            names
                .chain(suites.iter().map(|(suite, _)| &suite.name))
                .for_each(|name| println!("{name}"));
            return Ok(());
        }

        let mut emulators = Emulator::ALL.to_vec();
        emulators.retain(|emulator| {
            suites
                .iter()
                .any(|(suite, _)| suite.machines.contains(emulator))
        });
        if !emulators.is_empty() {
            // An installation in the midst of the tests would hold up every boot.
            let needs = batches.iter().flat_map(|(batch, _)| batch.needs.clone());
            setup::prepare_with(&platform, &emulators, &Vec::from_iter(needs))?;
        }
        let tally = Tally::default();
        // Side by side, since each has stretches that keep only one core busy.
        thread::scope(|scope| {
            scope.spawn(|| host::run(&project, &batches, self.long, &tally));
            self.run_suites(&project, &suites, &tally);
        });
        if tally.conclude(filter, &project.output_directory()) {
            Ok(())
        } else {
            Err(Reported.into())
        }
    }

    /// Builds each suite while earlier ones run.
    fn run_suites(&self, project: &Project, suites: &[(Suite, &str)], tally: &Tally) {
        let (queue, jobs) = mpsc::sync_channel::<Job<'_>>(self.jobs.get());
        let jobs = Mutex::new(jobs);
        let next = || jobs.lock().ok()?.recv().ok();
        thread::scope(|scope| {
            for _ in 0..self.jobs.get() {
                scope.spawn(|| std::iter::from_fn(next).for_each(|job| job.run(tally)));
            }
            for (suite, filter, built) in suites.iter().flat_map(by_platform) {
                match project.build(&built) {
                    Ok(image) => {
                        for &emulator in &built.machines {
                            let (image, long) = (image.clone(), self.long);
                            let job = Job {
                                suite,
                                image,
                                emulator,
                                filter,
                                long,
                            };
                            queue.send(job).expect("the receiver outlives this loop");
                        }
                    }
                    Err(error) => tally.fail(&suite.name, &format!("{error:#}")),
                }
            }
            drop(queue);
        });
    }
}

/// In a workspace where no suite says that it runs on the host, each may that names no machines.
fn offer_to_host(suites: &mut [Suite]) {
    if !suites
        .iter()
        .any(|it| it.machines.contains(&Emulator::Host))
    {
        let is_open = |it: &&mut Suite| it.system.is_some() && it.machines == Emulator::ALL;
        (suites.iter_mut().filter(is_open)).for_each(|it| it.machines.push(Emulator::Host));
    }
}

/// A suite that can run on the host is portable, and so runs on Microkit too.
fn runs_on(suite: &Suite, platform: &Platform) -> bool {
    match platform {
        Platform::Microkit(board) if !suite.boards.is_empty() => suite.boards.contains(&board.name),
        Platform::Microkit(_) => suite.machines.contains(&Emulator::Host),
        _ => suite.boards.is_empty(),
    }
}

/// A suite and its filter, with what to build for its machines: the host needs its own programs.
fn by_platform<'a>((suite, filter): &'a (Suite, &str)) -> Vec<(&'a Suite, &'a str, Suite)> {
    let (mut native, mut emulated) = (suite.clone(), suite.clone());
    native.set_platform(Platform::Linux);
    (native.machines, emulated.machines) =
        (suite.machines.iter()).partition(|&&it| it == Emulator::Host);
    let built = [native, emulated]
        .into_iter()
        .filter(|it| !it.machines.is_empty());
    built.map(|built| (suite, *filter, built)).collect()
}

/// Pairs each item that is chosen with its filter.
fn chosen<'a, T>(
    items: Vec<T>,
    choices: impl Iterator<Item = Option<&'a str>>,
) -> Vec<(T, &'a str)> {
    let paired = items.into_iter().zip(choices);
    paired
        .filter_map(|(item, filter)| Some((item, filter?)))
        .collect()
}
