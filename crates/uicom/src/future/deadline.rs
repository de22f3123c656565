//! How the deadline of a [`timeout`](super::timeout) reaches the calls inside it.
//!
//! A future is given nothing but a waker, and there are no task-local values without a heap or a
//! runtime. So `timeout` lends its future a waker that wraps the real one and holds the deadline. A
//! combinator that makes wakers of its own, as `FuturesUnordered` does, hides it.

use core::future::poll_fn;
use core::mem::ManuallyDrop;
use core::pin::Pin;
use core::ptr;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use crate::Instant;

struct Timed<'a> {
    waker: &'a Waker,
    deadline: Instant,
}

/// A waker with this table owns nothing, and is only ever lent, so it is never woken by value. Its
/// clones are those of the waker that it wraps.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, drop);

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker is borrowed from `poll_until`, which holds what it points to.
    let waker = ManuallyDrop::new(unsafe { &*data.cast::<Timed<'_>>() }.waker.clone());
    RawWaker::new(waker.data(), waker.vtable())
}

unsafe fn wake(data: *const ()) {
    // SAFETY: as in `clone`.
    unsafe { &*data.cast::<Timed<'_>>() }.waker.wake_by_ref();
}

fn timed<'a>(context: &Context<'a>) -> Option<&'a Timed<'a>> {
    let waker = context.waker();
    // SAFETY: only `poll_until` uses this table, and the result borrows as the waker does.
    ptr::eq(waker.vtable(), &VTABLE).then(|| unsafe { &*waker.data().cast() })
}

/// Polls `future`, telling it of `deadline` unless it is inside an earlier one.
pub(super) fn poll_until<F: Future>(
    deadline: Option<Instant>,
    future: Pin<&mut F>,
    context: &mut Context<'_>,
) -> Poll<F::Output> {
    let is_earlier =
        |&deadline: &Instant| timed(context).is_none_or(|outer| deadline < outer.deadline);
    let Some(deadline) = deadline.filter(is_earlier) else {
        return future.poll(context);
    };
    let timed = Timed {
        waker: plain_waker(context),
        deadline,
    };
    // SAFETY: `timed` is `Sync` and outlives the waker, which is only lent. No clone points to it.
    let waker = unsafe { Waker::new(ptr::from_ref(&timed).cast(), &VTABLE) };
    future.poll(&mut Context::from_waker(&waker))
}

/// The executor's own waker, which a platform can tell from others by `will_wake`.
pub(crate) fn plain_waker<'a>(context: &Context<'a>) -> &'a Waker {
    timed(context).map_or(context.waker(), |timed| timed.waker)
}

/// The earliest deadline of the `timeout`s that the caller runs inside.
pub(crate) fn deadline() -> impl Future<Output = Option<Instant>> {
    poll_fn(|context| Poll::Ready(timed(context).map(|timed| timed.deadline)))
}
