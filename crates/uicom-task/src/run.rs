//! The start and end of scheduling, and the task that runs when no other can.

use uicom::Wait;
use uicom_pd::Pd;
use uicom_pd::internal::{self, Sleep, scheduler as runtime};

use crate::hooks::Hooks;
use crate::record::State;
use crate::scheduler::{self, FIRST};
use crate::{Config, Error, stacks, timer, wait};

/// Makes the caller the first task, and runs `body` in it. Returns once every task has ended.
///
/// The first task keeps the caller's stack. It has priority 128 and no deadline.
///
/// It fails with `OutOfResources` in a domain with over 61 channels and interrupts, which leave the
/// timer no line of its own.
pub fn run<R>(pd: Pd, config: Config, body: impl FnOnce() -> R) -> Result<R, Error> {
    begin(pd, config)?;
    let result = body();
    end();
    Ok(result)
}

fn begin(pd: Pd, config: Config) -> Result<(), Error> {
    if !cfg!(uicom_sel4) {
        return Err(Error::Unsupported);
    }
    runtime::may_wait()?;
    if scheduler::is_running() {
        return Err(Error::AlreadyRunning);
    }
    let core = config.timer_core.filter(|_| pd.has_uintr());
    let core = core.map(timer::connect).transpose()?;
    let idle = stacks::take(stacks::DEFAULT_SIZE)?;
    // SAFETY: the record and the stack below it are spare.
    unsafe { idle.registers.start_at(run_idle, 0, idle.address()) };
    scheduler::inspect(|scheduler| {
        scheduler.timer.start(config.quantum, core);
        scheduler.reset(config.policy, config.preemption, idle);
    });
    // SAFETY: no scheduler is running, and only the first task is saved in `FIRST`.
    let installed = unsafe { runtime::install::<Hooks>(&FIRST.registers) };
    match installed {
        Ok(()) => scheduler::inspect(|scheduler| scheduler.set_running(true)),
        Err(_) => clean_up(),
    }
    Ok(installed?)
}

fn end() {
    // In one step with finding that none is left, or a handler could spawn another.
    let stop = |scheduler: &scheduler::Scheduler| {
        let all_ended = scheduler.spawned.members.get() == 0;
        if all_ended {
            FIRST.clear();
            scheduler.rerank(&FIRST);
            scheduler.set_running(false);
        }
        all_ended
    };
    wait::until(stop).expect("`begin` found that the caller may wait");
    // SAFETY: this is the first task, and the idle one owns nothing.
    unsafe { runtime::remove() };
    clean_up();
}

fn clean_up() {
    scheduler::inspect(|scheduler| {
        scheduler.timer.stop();
        let idle = scheduler.idle.replace(&FIRST);
        idle.state.set(State::Ended);
        stacks::give_back(scheduler, idle);
    });
}

extern "C" fn run_idle(_: usize) -> ! {
    loop {
        let seen = runtime::bells().count();
        let (polling, doing) =
            scheduler::change(|scheduler| (scheduler.has_pollers(), scheduler.last_wait.get()));
        let mut sleep = Sleep::block(seen, None, doing);
        (sleep.wait, sleep.pause_first) = match polling {
            true => (Wait::Yield, false),
            false => (Wait::Adaptive, true),
        };
        internal::park_thread(&sleep);
        if polling {
            scheduler::change(|scheduler| scheduler.wake_where(|until| until.idle));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_refuses_tasks_by_its_name() {
        let pd = Pd::from(uicom_host::Domain::new("tasks"));
        let refusal = run(pd, Config::new(), || ()).map_err(uicom_pd::Error::from);
        assert!(matches!(refusal, Err(uicom_pd::Error::Other(why)) if why.ends_with("Linux")));
    }
}
