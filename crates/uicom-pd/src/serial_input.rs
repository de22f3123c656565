//! What is typed on the serial port.

use uicom::platform::{Subject, Waiting};
use uicom::{Arm, Deadline, Error, Source};
use uicom_plan::boot::Doing;

use crate::sys::{Backend, Cause, Domain};

/// The bytes that arrive on the serial port, for the domain that has `serial_input="true"`.
///
/// `cargo uicom run` sends its standard input there, and loses none of it. From a real port, 4 KiB
/// can wait, also across a restart; the supervisor drops what comes beyond that, and says so.
/// Nothing is echoed. Ctrl-T prints the system's state instead, and Ctrl-E passes the next key on.
///
/// It is a [`Source`], so [`Select`](uicom::Select) can wait for it beside other work.
///
/// ```no_run
/// use uicom_pd::{Error, Pd};
///
/// fn count_lines(pd: Pd) -> Result<usize, Error> {
///     let (mut input, mut buffer, mut lines) = (pd.serial_input()?, [0; 32], 0);
///     while let len @ 1.. = input.read(&mut buffer)? {
///         lines += buffer[..len].iter().filter(|&&byte| byte == b'\n').count();
///     }
///     Ok(lines)
/// }
/// ```
#[derive(Debug)]
pub struct SerialInput(Domain);

impl SerialInput {
    pub(crate) fn new(domain: Domain) -> Result<Self, Cause> {
        domain.read_input(0).map(|_| Self(domain))
    }

    /// Waits for input, and gives how many bytes it has put in `buffer`. That is 0 if `buffer` is
    /// empty, or the input of `cargo uicom run` has ended. A real port's never does.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        self.read_until(buffer, Deadline::Never)
    }

    /// Like [`SerialInput::read`], with a deadline.
    pub fn read_until(
        &mut self,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<usize, Error> {
        let domain = self.0;
        let look = || Some(self.try_read(buffer)).filter(|read| *read != Err(Error::Empty));
        domain.wait(domain.resolve(deadline.into()), Doing::Input, look)?
    }

    /// Like [`SerialInput::read`], as a future.
    pub async fn read_async(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        loop {
            match self.try_read(buffer) {
                Err(Error::Empty) => uicom::ready(self).await,
                result => return result,
            }
        }
    }

    /// Like [`SerialInput::read`], but gives [`Error::Empty`] instead of waiting.
    pub fn try_read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        if buffer.is_empty() {
            return Ok(0);
        }
        if !self.is_ready() {
            return Err(Error::Empty);
        }
        let most = buffer.len().try_into().unwrap_or(u8::MAX);
        let input = self.0.read_input(most).map_err(Cause::error)?;
        let len = input.len.into();
        buffer[..len].copy_from_slice(&input.bytes[..len]);
        (len > 0 || input.is_over)
            .then_some(len)
            .ok_or(Error::Empty)
    }
}

impl Source for SerialInput {
    fn is_ready(&mut self) -> bool {
        self.0.activity().has_input()
    }

    /// The supervisor always rings.
    fn arm(&mut self, _: Arm) {}

    fn waiting(&self) -> Waiting<'_> {
        Waiting::new(self.0.platform(), Subject::Any)
    }
}
