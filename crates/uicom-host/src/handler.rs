//! Handlers, each on a thread of its own.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{fmt, panic};

use uicom::platform::Waiting;
use uicom::{Arm, Deadline, Error, Feature, Handler, Progress};

use crate::{Domain, lock};

/// How many messages a handler takes before it lets [`Installed::lock`] have a turn.
const BUDGET: u32 = 64;

thread_local! {
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in a handler, or has one locked.
pub(crate) fn is_running() -> bool {
    RUNNING.get()
}

pub(crate) fn may_wait() -> Result<(), Error> {
    match is_running() {
        true => Err(Error::WaitInHandler),
        false => Ok(()),
    }
}

/// Runs its closure when dropped, so also after a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Domain {
    /// Runs `body`, during which `handler` runs on another thread whenever it has work.
    ///
    /// As on seL4, a handler cannot wait, and gets [`Error::WaitInHandler`] if it tries. Unlike
    /// there, it runs beside `body` rather than in its place. If it panics, the domain
    /// [crashes](Domain::crash), and this panics once `body` has returned.
    pub fn with_handler<H: Handler + Send, R>(
        self,
        handler: &mut H,
        body: impl FnOnce(&Installed<H>) -> R,
    ) -> Result<R, Error> {
        let task = Task::start(self, Held::Lent(handler.into()))?;
        Ok(thread::scope(|scope| {
            let _stop = Finally(|| task.stop());
            scope.spawn(|| task.run());
            body(&Installed {
                task: task.clone(),
                thread: None,
            })
        }))
    }

    /// Like [`Domain::with_handler`], but runs the handler until it is
    /// [removed](Installed::remove). Dropping the result leaves it running.
    pub fn install<H: Handler + Send + 'static>(self, handler: H) -> Result<Installed<H>, Error> {
        let task = Task::start(self, Held::Owned(handler))?;
        let running = task.clone();
        let thread = Some(thread::spawn(move || running.run()));
        Ok(Installed { task, thread })
    }
}

/// A handler without the lifetime of its loan, so that [`Installed`] has the type it has on seL4.
enum Held<H> {
    Owned(H),
    /// Only [`Domain::with_handler`] makes one, of a `&mut H` that outlasts it. The `Mutex` around
    /// it keeps `H` invariant, as such a borrow must be.
    Lent(NonNull<H>),
}

// SAFETY: it stands for an `H` or a `&mut H`.
unsafe impl<H: Send> Send for Held<H> {}

impl<H> Held<H> {
    fn get(&mut self) -> &mut H {
        match self {
            Self::Owned(handler) => handler,
            // SAFETY: `with_handler` has the only borrow, and does not use it. It joins its thread
            // before it returns or unwinds, and `body` can neither keep nor copy its `&Installed`.
            Self::Lent(handler) => unsafe { handler.as_mut() },
        }
    }
}

struct Task<H> {
    domain: Domain,
    handler: Mutex<Held<H>>,
    /// Held by whoever is next to lock `handler`, so that a busy handler starves nobody.
    next: Mutex<()>,
    /// `lock` may have left work of which no doorbell will tell.
    touched: AtomicBool,
    stopping: AtomicBool,
    done: AtomicBool,
}

impl<H: Handler> Task<H> {
    fn start(domain: Domain, mut handler: Held<H>) -> Result<Arc<Self>, Error> {
        may_wait()?;
        if let Waiting { polled: true, .. } = handler.get().waiting() {
            return Err(Error::Unsupported(Feature::Doorbell));
        }
        handler.get().arm(Arm::Always);
        count_handlers(domain, 1);
        Ok(Arc::new(Self {
            domain,
            handler: Mutex::new(handler),
            next: Mutex::new(()),
            touched: false.into(),
            stopping: false.into(),
            done: false.into(),
        }))
    }

    fn run(&self) {
        let belfry = &self.domain.0.belfry;
        let report = || {
            self.domain.0.handled.fetch_add(1, Release);
            belfry.stir();
        };
        let _finish = Finally(|| {
            if thread::panicking() {
                self.domain.crash();
            }
            count_handlers(self.domain, -1);
            self.done.store(true, Release);
            report();
        });
        while !self.stopping.load(Acquire) {
            let seen = belfry.bells.count();
            self.touched.store(false, Relaxed);
            match self.lock(|handler| handler.poll(BUDGET)) {
                Progress::Done => break,
                Progress::Idle => {}
                Progress::Worked => report(),
                Progress::More => {
                    report();
                    continue;
                }
            }
            belfry.sleep_until(None, || {
                belfry.bells.count() != seen
                    || self.touched.load(Relaxed)
                    || self.stopping.load(Relaxed)
            });
        }
        self.lock(|handler| handler.arm(Arm::Off));
    }

    fn lock<R>(&self, f: impl FnOnce(&mut H) -> R) -> R {
        let next = lock(&self.next);
        let mut handler = lock(&self.handler);
        drop(next);
        let outer = RUNNING.replace(true);
        let _leave = Finally(|| RUNNING.set(outer));
        f(handler.get())
    }

    fn stop(&self) {
        self.stopping.store(true, Release);
        self.domain.0.belfry.stir();
    }
}

fn count_handlers(domain: Domain, change: isize) {
    let mut handlers = lock(&domain.0.handlers);
    *handlers = handlers.saturating_add_signed(change);
    domain.0.belfry.bells.set_handling(*handlers > 0);
}

/// The way to a handler that is installed.
pub struct Installed<H> {
    task: Arc<Task<H>>,
    thread: Option<JoinHandle<()>>,
}

impl<H: Handler> Installed<H> {
    /// Lends the handler to `f`, which cannot wait, and must not lock it again.
    pub fn lock<R>(&self, f: impl FnOnce(&mut H) -> R) -> R {
        let result = self.task.lock(f);
        self.task.touched.store(true, Relaxed);
        self.task.domain.0.belfry.stir();
        result
    }

    /// Whether the handler will never have work again, because its peer is gone.
    pub fn is_done(&self) -> bool {
        self.task.done.load(Acquire)
    }

    /// Sleeps until the handler [is done](Self::is_done). A server that listens never is.
    pub fn join(&self) -> Result<(), Error> {
        self.join_until(Deadline::Never)
    }

    /// Like [`Installed::join`], with a deadline.
    pub fn join_until(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        (self.task.domain).wait_for_until(|| self.is_done(), deadline)
    }

    /// Stops running the handler, and gives it back.
    ///
    /// # Panics
    ///
    /// If the handler has.
    pub fn remove(self) -> H {
        self.task.stop();
        if let Some(Err(cause)) = self.thread.map(JoinHandle::join) {
            panic::resume_unwind(cause);
        }
        let task = Arc::into_inner(self.task).expect("its thread has ended");
        let handler = task.handler.into_inner();
        match handler.unwrap_or_else(std::sync::PoisonError::into_inner) {
            Held::Owned(handler) => handler,
            Held::Lent(_) => unreachable!("`with_handler` only lends its `Installed`"),
        }
    }
}

impl<H> fmt::Debug for Installed<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Installed").finish_non_exhaustive()
    }
}
