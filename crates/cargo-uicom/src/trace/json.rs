//! Chrome's JSON trace format, which Perfetto opens. A domain is a process, and a lane a thread.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::lanes::Layout;
use super::timeline::{Timeline, Unit};

/// The format has no unit but time.
const STEPS: &str = "1 us stands for one step of Bochs";

#[derive(Serialize)]
struct Event<'a> {
    ph: &'a str,
    name: &'a str,
    cat: &'a str,
    pid: usize,
    tid: usize,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(flatten)]
    arrow: Option<Arrow>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    args: BTreeMap<&'a str, &'a str>,
}

#[derive(Clone, Serialize)]
struct Arrow {
    bind_id: usize,
    flow_out: bool,
    flow_in: bool,
}

pub(super) fn write(timeline: &Timeline, layout: &Layout, out: &mut impl Write) -> io::Result<()> {
    let (per_microsecond, note) = match timeline.unit {
        Unit::Steps => (1.0, Some(STEPS)),
        Unit::Nanoseconds => (1e3, None),
    };
    let lost = timeline.domains.iter();
    let lost = BTreeMap::from_iter(lost.filter_map(|it| Some((&*it.name, it.records?.1))));
    let about = json!({ "unit": note.unwrap_or("time"), "lost": lost });
    write!(
        out,
        r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#
    )?;
    let mut separator = "";
    let mut start =
        |out: &mut dyn Write| writeln!(out, "{}", std::mem::replace(&mut separator, ","));

    let mut describe = |what: &str, (pid, tid): (usize, usize), key: &str, value: Value| {
        start(out)?;
        let event =
            json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { key: value } });
        write!(out, "{event}")
    };
    for (pid, domain) in (1..).zip(&timeline.domains) {
        describe("process_name", (pid, 0), "name", json!(&*domain.name))?;
        describe("process_sort_index", (pid, 0), "sort_index", json!(pid))?;
        if let Some(note) = note {
            describe("process_labels", (pid, 0), "labels", json!(note))?;
        }
    }
    // Perfetto takes a thread that has the number of its process for the main one.
    let lanes = || (timeline.domains.len() + 1..).zip(&layout.lanes);
    for (tid, lane) in lanes() {
        let ids = (lane.domain + 1, tid);
        describe("thread_name", ids, "name", json!(lane.name))?;
        describe("thread_sort_index", ids, "sort_index", json!(tid))?;
    }

    let mut arrows = vec![None; timeline.spans.len()];
    for (bind_id, (sent, served)) in (1..).zip(timeline.arrows()) {
        for (span, flow_out) in [(sent, true), (served, false)] {
            arrows[span] = Some(Arrow {
                bind_id,
                flow_out,
                flow_in: !flow_out,
            });
        }
    }
    for (tid, lane) in lanes() {
        for &(index, _) in &lane.spans {
            let span = &timeline.spans[index];
            let is_instant = span.category.is_instant();
            let event = Event {
                ph: if is_instant { "i" } else { "X" },
                name: &span.name,
                cat: span.category.name(),
                pid: lane.domain + 1,
                tid,
                ts: span.start as f64 / per_microsecond,
                dur: (!is_instant).then(|| (span.end - span.start) as f64 / per_microsecond),
                arrow: arrows[index].take(),
                args: (span.details.iter().map(|(key, value)| (*key, &**value))).collect(),
            };
            start(out)?;
            serde_json::to_writer(&mut *out, &event)?;
        }
    }
    writeln!(out, "\n]}}")
}
