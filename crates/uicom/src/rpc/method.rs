//! How a method is named on the wire, and how a call is refused.

use crate::message::Shape;
use crate::trace::events as trace;
use crate::{CallError, Error, Geometry};

/// One method of a service.
///
/// Its *id* is a hash of its name, so methods can be added and reordered. Its *key* adds a hash of
/// its signature, so a server tells a method that has changed from one that it lacks.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    path: &'static str,
    name: &'static str,
    key: u64,
    /// For a one-way method, a bit that no other of the service has; 0 if they have run out.
    bit: u64,
    /// The bound on its arguments or its result, whichever is larger; 0 for one that has none.
    size: usize,
    /// Sending its arguments hands buffers over, so they cannot be sent again.
    sends_buffers: bool,
    is_idempotent: bool,
}

impl Method {
    /// `path` is for error messages, and `name` for the wire.
    pub const fn new(
        path: &'static str,
        name: &'static str,
        arguments: Shape,
        result: Shape,
    ) -> Self {
        const fn bound(shape: Shape) -> usize {
            match shape.max_size() {
                Some(size) => size,
                None => 0,
            }
        }
        let (id, signature) = (id_named(name) as u64, arguments.or(result).hash());
        let sends_buffers = arguments.has_buffers();
        let (arguments, result) = (bound(arguments), bound(result));
        Self {
            path,
            name,
            key: id << 32 | signature >> 32,
            bit: 0,
            sends_buffers,
            is_idempotent: false,
            size: if arguments > result {
                arguments
            } else {
                result
            },
        }
    }

    /// The same method, as the service's one-way method with this number.
    pub const fn one_way(self, number: u32) -> Self {
        let bit = 1u64.unbounded_shl(number);
        Self { bit, ..self }
    }

    /// The same method, as one that does no harm if it runs twice.
    pub const fn idempotent(self) -> Self {
        assert!(
            !self.sends_buffers,
            "a method that takes a pool's buffer cannot be `idempotent`: the first call gives it away"
        );
        Self {
            is_idempotent: true,
            ..self
        }
    }

    /// Whether a call that was sent to a server that has gone can be sent to the next.
    pub(crate) fn may_repeat(&self, may_have_run: bool) -> bool {
        !self.sends_buffers && (self.is_idempotent || !may_have_run)
    }

    /// The shape of arguments with these names and types.
    ///
    /// A name counts only if another argument has the same shape, since nothing else would then show
    /// that the two have changed places.
    pub const fn arguments(arguments: &[(&str, Shape)]) -> Shape {
        let (mut all, mut index) = (Shape::named("arguments"), 0);
        while index < arguments.len() {
            let ((name, shape), mut other) = (arguments[index], 0);
            while other < arguments.len() {
                if other != index && arguments[other].1.hash() == shape.hash() {
                    all = all.label(name);
                    break;
                }
                other += 1;
            }
            all = all.then(shape);
            index += 1;
        }
        all
    }

    /// Its name, as `Service::method`.
    pub const fn path(&self) -> &'static str {
        self.path
    }

    /// What [`Incoming::key`](super::Incoming::key) is for a call of it.
    pub const fn key(&self) -> u64 {
        self.key
    }

    /// The `max_message` that it needs; 0 if there is no bound.
    pub const fn size(&self) -> usize {
        self.size
    }

    /// Whether no two of `methods` have the same id.
    pub const fn are_distinct(mut methods: &[Self]) -> bool {
        while let [first, rest @ ..] = methods {
            let mut index = 0;
            while index < rest.len() {
                if first.id() == rest[index].id() {
                    return false;
                }
                index += 1;
            }
            methods = rest;
        }
        true
    }

    /// Fails, and logs why, if one of `methods` may not fit a connection.
    pub fn check_all(methods: &'static [Self], geometry: Geometry) -> Result<(), CallError> {
        methods.iter().try_for_each(|method| {
            method.check(geometry).map_err(|error| {
                let (path, size, max_message) = (method.path, method.size, geometry.max_message());
                log::error!(
                    "{path} needs max_message=\"{size}\", and the service has {max_message}"
                );
                method.failed(error, false)
            })
        })
    }

    #[inline(always)]
    pub(crate) fn fits(&self, max_message: usize) -> bool {
        self.size <= max_message
    }

    #[inline]
    pub(crate) fn check(&self, geometry: Geometry) -> Result<(), Error> {
        self.fits(geometry.max_message())
            .then_some(())
            .ok_or(Error::TooLarge)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    #[inline(always)]
    pub(crate) fn bit(&self) -> u64 {
        self.bit
    }

    pub(crate) const fn id(&self) -> u32 {
        id_of(self.key)
    }

    /// The error of a call that has not been sent.
    #[cold]
    pub(crate) fn failed(&'static self, error: Error, may_have_run: bool) -> CallError {
        trace::failed(trace::Kind::Unsent, self.path, error);
        self.error(error, may_have_run)
    }

    /// The error of a call that has.
    #[cold]
    pub(crate) fn failed_after_sending(
        &'static self,
        error: Error,
        may_have_run: bool,
    ) -> CallError {
        trace::failed(trace::Kind::Failed, self.path, error);
        self.error(error, may_have_run)
    }

    /// The error of a call whose failure a trace has been told of already.
    #[inline(always)]
    pub(crate) fn error(&'static self, error: Error, may_have_run: bool) -> CallError {
        CallError::new(&self.path, error, may_have_run)
    }
}

pub(crate) const fn id_named(name: &str) -> u32 {
    Shape::named(name).hash() as u32
}

pub(crate) const fn id_of(key: u64) -> u32 {
    (key >> 32) as u32
}

/// What a server sends in place of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    UnknownMethod,
    Signature,
    Malformed,
    /// The client has as many deferred calls as it may, or there is no memory for the arguments.
    NoEntry,
    ResultTooLarge,
    Abandoned,
    OverBudget,
}

/// In a refusal's tag: the low half is the id of a one-way method, and names no call.
pub(crate) const OF_ONE_WAY: u64 = 1 << 63;

/// In an event's tag: it goes to its subscription's own entry. In a cancellation's: the
/// subscription goes on, and that entry is free again.
pub(crate) const OWN_ENTRY: u64 = 1 << 32;

/// The tag of a cancellation that only uses up a sequence number.
pub(crate) const NO_CALL: u64 = u64::MAX;

impl Refusal {
    const ALL: [Self; 7] = [
        Self::UnknownMethod,
        Self::Signature,
        Self::Malformed,
        Self::NoEntry,
        Self::ResultTooLarge,
        Self::Abandoned,
        Self::OverBudget,
    ];

    /// For arguments that could not be read.
    #[cold]
    pub(crate) fn of_arguments(error: Error) -> Self {
        match error {
            Error::TypeMismatch => Self::Signature,
            Error::OutOfResources => Self::NoEntry,
            _ => Self::Malformed,
        }
    }

    /// For a result that could not be written, such as a buffer that the client may not have.
    #[cold]
    pub(crate) fn of_result(error: Error) -> Self {
        match error {
            Error::TooLarge => Self::ResultTooLarge,
            _ => Self::Abandoned,
        }
    }

    /// Reasons count from one, so that the tag alone tells a refusal from a result.
    pub(crate) fn tag(self, call: u32) -> u64 {
        (self as u64 + 1) << 32 | u64::from(call)
    }

    pub(crate) fn of_tag(tag: u64) -> Option<Self> {
        let reason = ((tag & !OF_ONE_WAY) >> 32) as usize;
        Self::ALL.get(reason.checked_sub(1)?).copied()
    }

    /// The error, and whether the method may have run.
    pub(crate) fn cause(self) -> (Error, bool) {
        match self {
            Self::UnknownMethod => (Error::UnknownMethod, false),
            Self::Signature => (Error::TypeMismatch, false),
            Self::Malformed => (Error::Malformed, false),
            Self::NoEntry => (Error::OutOfResources, false),
            Self::ResultTooLarge => (Error::TooLarge, true),
            Self::Abandoned => (Error::Abandoned, true),
            Self::OverBudget => (Error::OverBudget, true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In the constant that the macro writes, this is a compile error.
    #[test]
    #[should_panic = "cannot be `idempotent`"]
    fn a_method_that_takes_a_buffer_cannot_be_idempotent() {
        let buffer = <crate::Buffer as crate::Message>::SHAPE;
        let _ = Method::new("", "", Method::arguments(&[("", buffer)]), buffer).idempotent();
    }

    /// If a value here has to change, so has the layout's version.
    #[test]
    fn refusals_have_these_tags() {
        for (refusal, tag) in [
            (Refusal::UnknownMethod, 0x1_0000_0009),
            (Refusal::Signature, 0x2_0000_0009),
            (Refusal::Malformed, 0x3_0000_0009),
            (Refusal::NoEntry, 0x4_0000_0009),
            (Refusal::ResultTooLarge, 0x5_0000_0009),
            (Refusal::Abandoned, 0x6_0000_0009),
            (Refusal::OverBudget, 0x7_0000_0009),
        ] {
            assert_eq!((refusal.tag(9), Refusal::of_tag(tag)), (tag, Some(refusal)));
        }
    }
}
