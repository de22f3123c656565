//! Preemptive tasks inside a protection domain.
//!
//! ```no_run
//! use uicom_pd::{Error, Pd};
//! use uicom_task::{Config, Mutex};
//!
//! fn count(pd: Pd) -> Result<u64, Error> {
//!     let total = Mutex::new(0);
//!     uicom_task::run(pd, Config::new(), || {
//!         uicom_task::scope(|scope| {
//!             for amount in 1..=4 {
//!                 let total = &total;
//!                 scope.spawn(move || total.lock().map(|mut total| *total += amount))?;
//!             }
//!             Ok::<_, Error>(())
//!         })
//!     })???;
//!     Ok(total.into_inner())
//! }
//! ```
//!
//! Tasks take turns on the domain's main thread, each on a stack of its own. As far as `Send` and
//! `Sync` go, each is another thread. Whenever one waits, for a channel, a call or a time, the
//! others run. No heap is needed.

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
