//! What happened in a run: the spans of every protection domain, and the calls that join them.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

/// Times are cut to this, which a browser's numbers hold exactly. It is 104 days of nanoseconds.
pub(super) const MAX_TIME: u64 = 1 << 53;

/// What times count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// Bochs's instructions, which say nothing of time.
    Steps,
    Nanoseconds,
}

#[derive(Debug)]
pub(super) struct Timeline {
    pub(super) unit: Unit,
    pub(super) domains: Vec<Domain>,
    pub(super) spans: Vec<Span>,
    pub(super) calls: BTreeMap<CallId, Call>,
    /// For each call that could not be sent, its client and its method.
    pub(super) unsent: Vec<(usize, Rc<str>)>,
}

#[derive(Debug)]
pub(super) struct Domain {
    pub(super) name: Rc<str>,
    /// How many of its records were kept, and how many lost; `None` if it has no ring.
    pub(super) records: Option<(usize, u64)>,
}

/// Each end says who the other is, so no third domain can pass for either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallId {
    pub(super) client: usize,
    pub(super) server: usize,
    /// The connection and the sequence number.
    pub(super) number: u64,
}

/// A call. An end that has no span is not traced, has lost the record, or never got the call.
#[derive(Debug, Default)]
pub(super) struct Call {
    /// The client's span.
    pub(super) sent: Option<usize>,
    /// The server's span.
    pub(super) served: Option<usize>,
    /// The client does not wait for the method.
    pub(super) is_one_way: bool,
    pub(super) has_failed: bool,
}

/// A stretch of time, or an instant.
#[derive(Debug)]
pub(super) struct Span {
    pub(super) domain: usize,
    pub(super) track: Track,
    pub(super) category: Category,
    pub(super) name: Rc<str>,
    pub(super) start: u64,
    pub(super) end: u64,
    /// What starts after this is no part of it, though it may overlap: a method that answers later
    /// has returned.
    pub(super) busy_until: u64,
    /// It had not ended by a restart, or by the end of the run.
    pub(super) is_unfinished: bool,
    pub(super) details: Vec<(&'static str, Rc<str>)>,
}

/// Which of a domain's code a span belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Track {
    Thread(u8),
    /// The future of an `async` method.
    Request(u8),
    Handlers,
    /// Shows which task runs.
    Scheduler,
    Task(usize),
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Category {
    Call,
    Serve,
    Sleep,
    Handler,
    Task,
    User,
    Wake,
    Mark,
    Restart,
    Error,
}

impl Category {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Serve => "serve",
            Self::Sleep => "sleep",
            Self::Handler => "handler",
            Self::Task => "task",
            Self::User => "span",
            Self::Wake => "wake",
            Self::Mark => "mark",
            Self::Restart => "restart",
            Self::Error => "error",
        }
    }

    pub(super) fn is_instant(self) -> bool {
        matches!(self, Self::Wake | Self::Mark | Self::Restart | Self::Error)
    }
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Thread(0) => f.write_str("main"),
            Self::Thread(number) => write!(f, "thread {number}"),
            Self::Request(number) => write!(f, "request {number}"),
            Self::Handlers => f.write_str("handlers"),
            Self::Scheduler => f.write_str("running"),
            Self::Task(number) => write!(f, "task {number}"),
            Self::Idle => f.write_str("idle"),
        }
    }
}

impl Timeline {
    /// The client's span and the server's, of each call that has both.
    pub(super) fn arrows(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.calls.values()).filter_map(|call| call.sent.zip(call.served))
    }

    /// A sentence for each way in which it is incomplete. `left_out` spans could not be drawn.
    pub(super) fn gaps(&self, left_out: usize) -> impl Iterator<Item = String> {
        let gaps = self.domains.iter().filter_map(|Domain { name, records }| {
            Some(match *records {
                None => format!("{name} is not traced: its program does not depend on uicom-pd."),
                Some((0, 0)) => format!("{name} recorded nothing: it did not reach its `main`."),
                Some((_, 0)) => return None,
                Some((kept, lost)) => {
                    format!("{name} lost {lost} records; the trace has its last {kept}.")
                }
            })
        });
        let crowded = format!("{left_out} spans overlap too many others to be drawn.");
        gaps.chain((left_out > 0).then_some(crowded))
    }
}
