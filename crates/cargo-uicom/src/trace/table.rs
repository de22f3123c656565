//! The figures for each method.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::timeline::{Span, Timeline, Unit};

/// A terminal gets no more methods than this.
const MAX_PRINTED: usize = 100;
const HEADINGS: [&str; 10] = [
    "method",
    "server",
    "calls",
    "errors",
    "queued p50",
    "p99",
    "served p50",
    "p99",
    "in all p50",
    "p99",
];
/// How many of the columns hold names.
const NAMES: usize = 2;

/// The headings, and then a row for each method. The one that kept its server longest comes first.
pub(super) struct Table {
    pub(super) caption: &'static str,
    pub(super) rows: Vec<[String; HEADINGS.len()]>,
}

#[derive(Default)]
struct Method {
    calls: usize,
    errors: usize,
    queued: Vec<u64>,
    served: Vec<u64>,
    in_all: Vec<u64>,
}

impl Table {
    pub(super) fn new(timeline: &Timeline) -> Self {
        let mut methods = Vec::from_iter(methods(timeline));
        let total = |times: &[u64]| times.iter().copied().map(u128::from).sum::<u128>();
        methods.sort_by_cached_key(|(_, method)| Reverse(total(&method.served)));
        let rows = methods.into_iter().map(|((name, server), method)| {
            let [[a, b], [c, d], [e, f]] = [method.queued, method.served, method.in_all]
                .map(|times| percentiles(times).map(|time| show(time, timeline.unit)));
            let [calls, errors] = [method.calls, method.errors].map(|count| count.to_string());
            [name.into(), server.into(), calls, errors, a, b, c, d, e, f]
        });
        Self {
            caption: match timeline.unit {
                Unit::Steps => "Calls, in Bochs's steps",
                Unit::Nanoseconds => "Calls, in microseconds",
            },
            rows: [HEADINGS.map(String::from)]
                .into_iter()
                .chain(rows)
                .collect(),
        }
    }
}

/// By the names of the method and its server.
fn methods(timeline: &Timeline) -> BTreeMap<(&str, &str), Method> {
    let (mut methods, mut servers) = (BTreeMap::<_, Method>::new(), HashMap::new());
    for (id, call) in &timeline.calls {
        let [sent, served] = [call.sent, call.served].map(|it| Some(&timeline.spans[it?]));
        let Some(Span { name, .. }) = served.or(sent) else {
            continue;
        };
        let server = &*timeline.domains[id.server].name;
        servers.insert((id.client, &**name), server);
        let method = methods.entry((&**name, server)).or_default();
        method.calls += 1;
        method.errors += usize::from(call.has_failed);

        let end = |span: Option<&Span>| span.filter(|it| !it.is_unfinished).map(|it| it.end);
        let between = |from: Option<&Span>, to: Option<u64>| Some(to?.saturating_sub(from?.start));
        let last = if call.is_one_way { served } else { sent };
        (method.queued).extend(between(sent, served.map(|span| span.start)));
        method.served.extend(between(served, end(served)));
        method.in_all.extend(between(sent, end(last)));
    }
    for (client, name) in &timeline.unsent {
        let server = servers.get(&(*client, &**name)).copied().unwrap_or("-");
        let method = methods.entry((name, server)).or_default();
        method.calls += 1;
        method.errors += 1;
    }
    methods
}

/// The 50th and the 99th, by nearest rank.
fn percentiles(mut times: Vec<u64>) -> [Option<u64>; 2] {
    times.sort_unstable();
    let rank = |percent: usize| (times.len() * percent).div_ceil(100).checked_sub(1);
    [50, 99].map(|percent| Some(times[rank(percent)?]))
}

fn show(time: Option<u64>, unit: Unit) -> String {
    match (time, unit) {
        (None, _) => "-".into(),
        (Some(steps), Unit::Steps) => steps.to_string(),
        (Some(nanos), Unit::Nanoseconds) => format!("{:.2}", nanos as f64 / 1e3),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.len() == 1 {
            return writeln!(f, "No call of a service was recorded.");
        }
        let (rows, rest) = self.rows.split_at(self.rows.len().min(1 + MAX_PRINTED));
        let widths: [_; HEADINGS.len()] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0)
        });
        writeln!(f, "{}:", self.caption)?;
        for row in rows {
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                match column {
                    0 => write!(f, "{cell:<width$}")?,
                    1..NAMES => write!(f, "  {cell:<width$}")?,
                    _ => write!(f, "  {cell:>width$}")?,
                }
            }
            writeln!(f)?;
        }
        match rest.len() {
            0 => Ok(()),
            more => writeln!(f, "The page has {more} more."),
        }
    }
}
