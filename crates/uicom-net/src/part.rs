//! What the driver, the multiplexers and the copiers have in common.

use uicom::{Error, Source};

use crate::idle::Idler;
use crate::{Drops, frames};

/// A part of a network system that passes frames on.
///
/// Most programs just [`run`](Part::run) one. It is also a [`Source`], so a program can wait for it
/// beside other things:
///
/// ```
/// use uicom::{Channel, Error, Select};
/// use uicom_net::Part;
///
/// /// Runs `part`, and tells whoever asks how many frames it has dropped.
/// fn serve(mut part: impl Part, mut monitor: Channel<u64, ()>) -> Result<(), Error> {
///     let mut select = Select::new();
///     loop {
///         match select.ready(&mut [&mut part, &mut monitor])? {
///             0 => _ = part.poll()?,
///             _ => monitor.try_await_call(|()| part.drops().total())?,
///         }
///     }
/// }
/// ```
pub trait Part: Source + Sized {
    /// Moves one batch of frames, never waits, and says whether there were any.
    ///
    /// It fails once the part nearer the card has gone for good.
    fn poll(&mut self) -> Result<bool, Error>;

    /// What it has dropped. It logs this too, ever more rarely while the drops go on.
    fn drops(&self) -> Drops;

    /// Moves frames until the part nearer the card has gone for good. It returns `Ok` if that
    /// closed, and the cause otherwise.
    fn run(&mut self) -> Result<(), Error> {
        let mut idler = Idler::like(self);
        loop {
            let round = self.poll().and_then(|worked| match worked {
                true => {
                    idler.worked();
                    Ok(())
                }
                false => idler.wait(self),
            });
            if let Err(error) = round {
                return frames::ending(error);
            }
        }
    }
}
