//! Pairing records into spans.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use uicom::internal::trace::ring::TAG_BITS;
use uicom::internal::trace::{Doorbell, FIRST_TASK, IDLE_TASK, Kind, Wake};
use uicom_plan::boot::{Lines, ROOT_LINE};
use uicom_system::Platform;

use super::names::Names;
use super::rings::{Record, Ring};
use super::timeline::{CallId, Category, Domain, MAX_TIME, Span, Timeline, Track, Unit};
use crate::image::Image;

/// A domain's records, and what is needed to understand them.
pub(super) struct Source<'a> {
    pub(super) name: &'a str,
    pub(super) ring: Option<Ring>,
    pub(super) names: Names<'a>,
    /// On Linux, only connections have lines of their own.
    pub(super) lines: Option<Lines>,
}

impl Timeline {
    /// `rings` has an entry for each domain of `image`.
    pub(super) fn new(image: &Image, rings: Vec<Option<Ring>>, unit: Unit) -> Self {
        let is_linux = matches!(image.platform(), Platform::Linux);
        let sources = image
            .system
            .pds()
            .zip(rings)
            .map(|((id, pd), ring)| Source {
                name: &pd.name,
                ring,
                names: Names::of(&image.files[pd.image.index()], is_linux),
                lines: (!is_linux).then(|| Lines::new(image.system.ids_of(id))),
            });
        Self::of(sources.collect(), unit)
    }

    pub(super) fn of(mut sources: Vec<Source<'_>>, unit: Unit) -> Self {
        let domains = sources.iter().map(|source| Domain {
            name: source.name.into(),
            records: (source.ring.as_ref()).map(|ring| (ring.records.len(), ring.lost)),
        });
        let mut timeline = Self {
            unit,
            domains: domains.collect(),
            spans: Vec::new(),
            calls: BTreeMap::new(),
            unsent: Vec::new(),
        };
        let end = convert_times(&mut sources, unit);
        for (domain, source) in sources.into_iter().enumerate() {
            let records = source.ring.unwrap_or_default().records;
            // The records that would say which task runs at first may have been lost.
            let switch = records.iter().find(|it| it.kind == Kind::Switched);
            let mut reader = Reader {
                life: Life::new(timeline.spans.len()),
                timeline: &mut timeline,
                domain,
                names: source.names,
                lines: source.lines,
                tasks: HashMap::new(),
            };
            reader.life.task = reader.task(switch.map_or(FIRST_TASK, |it| it.words[1]));
            records.iter().for_each(|record| reader.take(record));
            reader.end_life(end);
        }
        timeline
    }
}

/// Has every time count in `unit` from the first record, and gives that of the last.
fn convert_times(sources: &mut [Source<'_>], unit: Unit) -> u64 {
    let mut rings = Vec::from_iter(sources.iter_mut().filter_map(|it| it.ring.as_mut()));
    for Ring { records, hz, .. } in rings.iter_mut().filter(|_| unit == Unit::Nanoseconds) {
        for record in records {
            let nanos = u128::from(record.time) * 1_000_000_000 / u128::from(*hz).max(1);
            record.time = nanos.try_into().unwrap_or(u64::MAX);
        }
    }
    let firsts = rings.iter().filter_map(|ring| ring.records.first());
    let (origin, mut end) = (firsts.map(|it| it.time).min().unwrap_or(0), 0);
    for record in rings.iter_mut().flat_map(|ring| &mut ring.records) {
        record.time = (record.time - origin).min(MAX_TIME);
        end = end.max(record.time);
    }
    end
}

/// Reads one domain's records, in order of time.
struct Reader<'t, 'a> {
    timeline: &'t mut Timeline,
    domain: usize,
    names: Names<'a>,
    lines: Option<Lines>,
    /// Numbers the tasks as they appear.
    tasks: HashMap<u64, usize>,
    life: Life,
}

/// What a restart forgets. Spans are given by their indices.
struct Life {
    first_span: usize,
    task: Track,
    /// The span that shows that the task runs.
    turn: Option<usize>,
    threads: HashMap<u8, Thread>,
    /// The spans of handlers and of the user, by the number of their first record.
    open: HashMap<u64, usize>,
    /// The method and the error of a call whose end comes next.
    failures: HashMap<Track, (Rc<str>, Rc<str>)>,
}

#[derive(Default)]
struct Thread {
    /// The latest turn of the handlers.
    handlers: Option<usize>,
    /// The latest sleep, until it is known what ended it.
    sleep: Option<usize>,
}

impl Life {
    fn new(first_span: usize) -> Self {
        Self {
            first_span,
            task: Track::Thread(0),
            turn: None,
            threads: HashMap::new(),
            open: HashMap::new(),
            failures: HashMap::new(),
        }
    }
}

impl Reader<'_, '_> {
    fn take(&mut self, record: &Record) {
        let ([a, b], time) = (record.words, record.time);
        if let Some(sleep) = self.thread(record).sleep {
            self.finish(sleep, time);
        }
        let track = self.track(record);
        match record.kind {
            Kind::Started if a == 0 => {}
            Kind::Started => {
                self.end_life(time);
                self.begin(
                    Track::Thread(0),
                    Category::Restart,
                    format!("restart {a}"),
                    time,
                );
            }
            Kind::Sent => self.sent(a, b, track, time),
            Kind::Finished | Kind::Dropped => self.finished(record, track),
            Kind::Failed => {
                let failure = (self.names.get(a), self.names.get(b));
                self.life.failures.insert(track, failure);
            }
            Kind::Unsent => {
                let (method, error) = (self.names.get(a), self.names.get(b));
                self.timeline.unsent.push((self.domain, method.clone()));
                let span = self.begin(track, Category::Error, method, time);
                self.describe(span, "error", error);
            }
            Kind::Serving | Kind::Accepting => self.serving(record, track),
            Kind::Returned | Kind::Answered => self.served(record),
            Kind::Sleeping => {
                // The thread sleeps as a whole, whichever request it polled last.
                let track = self.own_track(record);
                let sleep = self.begin(track, Category::Sleep, "sleep", time);
                self.thread(record).sleep = Some(sleep);
            }
            Kind::Woke => self.woke(record),
            Kind::Handling => {
                let span = self.begin(Track::Handlers, Category::Handler, "handler", time);
                self.thread(record).handlers = Some(span);
                self.life.open.insert(record.number, span);
            }
            Kind::Span => {
                let name = self.names.get(a);
                let span = self.begin(track, Category::User, name, time);
                self.life.open.insert(record.number, span);
            }
            Kind::Ended => {
                if let Some(span) = self.life.open.remove(&(a >> TAG_BITS)) {
                    self.finish(span, time);
                }
            }
            Kind::Mark => {
                let name = self.names.get(a);
                let span = self.begin(track, Category::Mark, name, time);
                self.describe(span, "value", b.to_string());
            }
            Kind::Switched => self.switched(a, time),
        }
    }

    fn sent(&mut self, call: u64, method: u64, track: Track, time: u64) {
        if let Some(id) = self.call_id(call, true) {
            let name = self.names.get(method);
            let span = self.begin(track, Category::Call, name, time);
            self.timeline.spans[span].busy_until = time;
            self.describe(span, "to", self.timeline.domains[id.server].name.clone());
            self.timeline.calls.entry(id).or_default().sent = Some(span);
        }
    }

    fn finished(&mut self, record: &Record, track: Track) {
        let failure = self.life.failures.remove(&track);
        let id = self.call_id(record.words[0], true);
        let Some(call) = id.and_then(|id| self.timeline.calls.get_mut(&id)) else {
            return;
        };
        let spans = &self.timeline.spans;
        let Some(span) = call.sent.filter(|&span| spans[span].is_unfinished) else {
            return;
        };
        let error = match failure {
            Some((method, error)) if method == spans[span].name => Some(error),
            _ => (record.kind == Kind::Dropped).then(|| "dropped by the client".into()),
        };
        call.has_failed = error.is_some();
        self.finish(span, record.time);
        if let Some(error) = error {
            self.describe(span, "error", error);
        }
    }

    fn serving(&mut self, record: &Record, track: Track) {
        if let Some(id) = self.call_id(record.words[0], false) {
            let name = self.names.get(record.words[1]);
            let span = self.begin(track, Category::Serve, name, record.time);
            self.describe(span, "from", self.timeline.domains[id.client].name.clone());
            let call = self.timeline.calls.entry(id).or_default();
            (call.served, call.is_one_way) = (Some(span), record.kind == Kind::Accepting);
        }
    }

    fn served(&mut self, record: &Record) {
        let id = self.call_id(record.words[0], false);
        let call = id.and_then(|id| self.timeline.calls.get(&id));
        match call.and_then(|call| Some((call.served?, call.is_one_way))) {
            Some((span, false)) if record.kind == Kind::Returned => {
                self.timeline.spans[span].busy_until = record.time;
            }
            Some((span, _)) => self.finish(span, record.time),
            None => {}
        }
    }

    fn woke(&mut self, record: &Record) {
        let Some(sleep) = self.thread(record).sleep.take() else {
            return;
        };
        let cause = match Wake::of(record.words) {
            Some(wake) => self.waker(wake),
            None => "a deadline, or another thread".into(),
        };
        let Span { track, end, .. } = self.timeline.spans[sleep];
        self.begin(track, Category::Wake, format!("woken by {cause}"), end);
        self.describe(sleep, "woken by", cause);
    }

    fn waker(&self, wake: Wake) -> String {
        let doorbell = match wake.doorbell {
            Doorbell::UserInterrupt => "user interrupt",
            Doorbell::Notification => "Notification",
            Doorbell::Endpoint => "Endpoint",
            Doorbell::Futex => "futex",
        };
        match (self.lines, self.timeline.domains.get(wake.peer as usize)) {
            (None, _) if wake.line == ROOT_LINE => "the supervisor, a channel or a timer".into(),
            (Some(_), _) if wake.line == ROOT_LINE => "the supervisor".into(),
            (Some(lines), _) if wake.line == lines.timer() => "a timer".into(),
            (Some(lines), _) if let Some(id) = lines.id_on(wake.line) => format!("channel {id}"),
            (_, Some(peer)) => format!("{} ({doorbell})", peer.name),
            (_, None) => format!("line {}", wake.line),
        }
    }

    fn switched(&mut self, next: u64, time: u64) {
        if let Some(turn) = self.life.turn.take() {
            self.finish(turn, time);
        }
        let task = self.task(next);
        self.life.task = task;
        self.life.turn = Some(self.begin(Track::Scheduler, Category::Task, task.to_string(), time));
    }

    fn task(&mut self, word: u64) -> Track {
        let next = self.tasks.len() + 1;
        match word {
            FIRST_TASK => Track::Thread(0),
            IDLE_TASK => Track::Idle,
            _ => Track::Task(*self.tasks.entry(word).or_insert(next)),
        }
    }

    fn thread(&mut self, record: &Record) -> &mut Thread {
        self.life.threads.entry(record.thread).or_default()
    }

    fn track(&mut self, record: &Record) -> Track {
        let handlers = self.thread(record).handlers;
        match record.future {
            _ if handlers.is_some_and(|it| self.timeline.spans[it].is_unfinished) => {
                Track::Handlers
            }
            0 => self.own_track(record),
            future => Track::Request(future),
        }
    }

    fn own_track(&self, record: &Record) -> Track {
        match record.thread {
            0 => self.life.task,
            thread => Track::Thread(thread),
        }
    }

    /// `None` if it names a peer that the system lacks.
    fn call_id(&self, word: u64, is_client: bool) -> Option<CallId> {
        let (peer, number) = ((word >> 56) as usize, word << 8 >> 8);
        let (client, server) = match is_client {
            true => (self.domain, peer),
            false => (peer, self.domain),
        };
        (peer < self.timeline.domains.len() && peer != self.domain).then_some(CallId {
            client,
            server,
            number,
        })
    }

    fn begin(
        &mut self,
        track: Track,
        category: Category,
        name: impl Into<Rc<str>>,
        start: u64,
    ) -> usize {
        self.timeline.spans.push(Span {
            domain: self.domain,
            track,
            category,
            name: name.into(),
            start,
            end: start,
            busy_until: u64::MAX,
            is_unfinished: !category.is_instant(),
            details: Vec::new(),
        });
        self.timeline.spans.len() - 1
    }

    fn describe(&mut self, span: usize, key: &'static str, value: impl Into<Rc<str>>) {
        self.timeline.spans[span].details.push((key, value.into()));
    }

    /// Only the first end counts, and nothing from before a restart can end.
    fn finish(&mut self, index: usize, time: u64) {
        let span = &mut self.timeline.spans[index];
        if span.is_unfinished && index >= self.life.first_span {
            (span.end, span.is_unfinished) = (time, false);
        }
    }

    fn end_life(&mut self, time: u64) {
        let spans = &mut self.timeline.spans;
        for span in &mut spans[self.life.first_span..] {
            if span.is_unfinished {
                span.end = time;
                span.details.push(("end", "not reached".into()));
            }
        }
        self.life = Life::new(spans.len());
    }
}
