//! One page that shows a trace with no other file. Its script draws what this puts into it.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;

use super::lanes::Layout;
use super::table::Table;
use super::timeline::{Timeline, Unit};

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    steps: bool,
    domains: Vec<&'a str>,
    /// The domain and the name of each.
    lanes: Vec<(usize, &'a str)>,
    /// What spans refer to by index, since they repeat so much.
    texts: Vec<&'a str>,
    spans: Vec<Drawn>,
    /// Pairs of indices into `spans`.
    arrows: Vec<(usize, usize)>,
    caption: &'a str,
    table: Vec<&'a [String]>,
    gaps: Vec<String>,
}

/// A span's lane, depth, start, length, category and name, and its details as keys and values.
#[derive(Serialize)]
struct Drawn(usize, usize, u64, u64, usize, usize, Vec<[usize; 2]>);

pub(super) fn write(
    title: &str,
    timeline: &Timeline,
    layout: &Layout,
    table: &Table,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut texts, mut indices) = (Vec::new(), HashMap::new());
    let mut text = |text| {
        *indices.entry(text).or_insert_with(|| {
            texts.push(text);
            texts.len() - 1
        })
    };
    let (mut spans, mut places) = (Vec::new(), vec![None; timeline.spans.len()]);
    for (number, lane) in layout.lanes.iter().enumerate() {
        for &(index, depth) in &lane.spans {
            let span = &timeline.spans[index];
            let (category, name) = (text(span.category.name()), text(&*span.name));
            let details = span.details.iter();
            let details = details.map(|(key, value)| [text(*key), text(&**value)]);
            let (start, len, details) = (span.start, span.end - span.start, details.collect());
            places[index] = Some(spans.len());
            spans.push(Drawn(number, depth, start, len, category, name, details));
        }
    }
    let arrows = timeline.arrows();
    let data = Data {
        title,
        steps: timeline.unit == Unit::Steps,
        domains: timeline.domains.iter().map(|it| &*it.name).collect(),
        lanes: (layout.lanes.iter().map(|it| (it.domain, &*it.name))).collect(),
        texts,
        spans,
        arrows: (arrows.filter_map(|(from, to)| places[from].zip(places[to]))).collect(),
        caption: table.caption,
        table: table.rows.iter().map(|row| &row[..]).collect(),
        gaps: timeline.gaps(layout.left_out).collect(),
    };
    // Nothing but `<` can end a script, and in JSON it stands only in strings.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    writeln!(
        out,
        r#"{PAGE}<script type="application/json" id="data">{data}</script>"#
    )?;
    writeln!(out, "<script>\n{SCRIPT}</script>")
}
