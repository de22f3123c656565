//! Preemptive tasks inside a protection domain.
//!
//! ```no_run
//! use uicom_pd::{Error, Pd};
//! use uicom_task::{Config, Mutex};
//!
//! fn start(pd: Pd) -> Result<(), Error> {
//!     uicom_task::run(pd, Config::new(), count)?
//! }
//!
//! fn count() -> Result<(), Error> {
//!     let total = Mutex::new(0);
//!     let add = |amount: u64| total.lock().map(|mut total| *total += amount);
//!     uicom_task::scope(|scope| {
//!         let (first, second) = (scope.spawn(|| add(1))?, scope.spawn(|| add(2))?);
//!         first.join()?.and(second.join()?)?;
//!         log::info!("{}", *total.lock()?);
//!         Ok(())
//!     })?
//! }
//! ```
//!
//! Tasks take turns on the domain's main thread, each on a stack of its own. As far as `Send` and
//! `Sync` go, each is another thread. Whenever one waits, for a channel, a call or a time, the
//! others run. No heap is needed.
//!
//! # Waits that need care
//!
//! | Wait | In a task |
//! |---|---|
//! | `Wait::Adaptive` | It spins first. A connection made within `run` spins 32 times, one made before it 512. |
//! | `Wait::Poll` | It spins until it is preempted, so no lower task runs. |
//! | `Wait::Yield`, `Wait::Umwait`, the `frame` doorbell | It looks again after a quantum, or when no other task is ready. |
//! | `pd.wait_for` | A task that makes the condition true must `unpark` the waiter. A handler need not. |
//! | `pd.run` | It looks for protected calls each millisecond. Calling it while it runs panics. |
//! | A request to the root, a protected call, the `endpoint` doorbell | The whole thread waits. Connecting is a request. |
//!
//! # How it works
//!
//! The entry point of user interrupts saves the registers straight into the running task's record,
//! and UIRET loads the next task's and unmasks in one step. Without UINTR the domain's second
//! thread takes the tick, and asks the root task to point the main thread at a routine that saves
//! it. The domain holds no capability to its own thread, which would also let it change its core.

#![no_std]

#[cfg(uicom_microkit)]
compile_error!(
    "Microkit cannot preempt a protection domain's thread, so it has no uicom-task: \
     use async functions, or build for uicom's kernel"
);

mod budget;
mod config;
mod error;
mod guard;
mod hooks;
mod list;
mod mutex;
mod record;
mod run;
mod scheduler;
mod scope;
mod serve;
mod spawn;
mod stacks;
mod task;
mod timer;
mod timer_core;
mod wait;
mod waiting;

pub use budget::{OverBudget, Overrun, checkpoint, is_over_budget, on_roll_back};
pub use config::{Config, Policy, Preemption};
pub use error::Error;
pub use guard::{NoPreemption, no_preemption, safepoint};
pub use mutex::{Mutex, MutexGuard};
pub use run::run;
pub use scope::{Scope, scope};
pub use serve::{Serving, SharedService, serve};
pub use spawn::{Builder, JoinHandle, spawn};
pub use task::{Task, cpu_time, current};
pub use timer_core::serve_ticks;
pub use wait::{park, park_until, sleep, sleep_until, yield_now};
