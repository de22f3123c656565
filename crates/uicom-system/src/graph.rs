//! A picture of a system.
//!
//! Each protection domain heads a column, grouped by core. Each service, channel and region is a
//! row, with a mark in the column of every domain that has a part in it. No two lines tangle,
//! however large the system is.

use std::fmt::{self, Write};

use quick_xml::escape::escape;
use uicom_plan::system::{ChannelEnd, Client, Doorbell, Map, PdId, Placement, PoolMember, System};

use crate::read::doorbell_name;

/// The width of a character of the monospaced font, in pixels.
const CHAR: usize = 8;
const GAP: usize = 12;
const LINE: usize = 16;
const ROW: usize = 44;
/// Where the boxes of the protection domains start.
const BOX_TOP: usize = 3 * GAP;

const STYLE: &str = "
text { font: 13px monospace; fill: #1f2328; text-anchor: middle; dominant-baseline: central }
.name { font-weight: bold } .note { font-size: 11px; fill: #59636e } .left { text-anchor: start }
.core { fill: #f3f5f7 } .pd { fill: #fff; stroke: #1f2328 } .column { stroke: #c4ccd4 }
.service { color: #0a58ca } .channel { color: #9a5b00 } .region { color: #1a7f37 }
.link, .mark { stroke: currentColor; stroke-width: 2 } .mark { fill: #fff } .role { font-size: 11px }
.strong .mark { fill: currentColor } .strong .role { fill: #fff }
";

/// A service, channel or region.
struct Row {
    kind: &'static str,
    name: String,
    note: String,
    marks: Vec<Mark>,
}

/// The part that one protection domain has in a [`Row`].
struct Mark {
    pd: PdId,
    role: String,
    /// A server, the target of protected calls, or a writer.
    strong: bool,
}

struct Column {
    pd: PdId,
    notes: Vec<String>,
    left: usize,
    width: usize,
}

impl Column {
    fn middle(&self) -> usize {
        self.left + self.width / 2
    }
}

/// The drawing, as a whole document.
pub fn svg(system: &System) -> String {
    let mut svg = String::new();
    draw(&mut svg, system).expect("a String grows");
    svg
}

fn draw(svg: &mut String, system: &System) -> fmt::Result {
    let rows: Vec<_> = services(system)
        .chain(channels(system))
        .chain(regions(system))
        .chain(pools(system))
        .collect();
    let margin = widest(rows.iter().flat_map(|row| [&row.name, &row.note]));
    let columns = columns(system, &rows, margin + 2 * GAP);
    let notes = columns
        .iter()
        .map(|column| column.notes.len())
        .max()
        .unwrap_or(0);
    let box_height = (1 + notes) * LINE + GAP;
    let rows_top = BOX_TOP + box_height;
    let bottom = rows_top + rows.len() * ROW + GAP;
    let width = columns.last().map_or(0, |last| last.left + last.width) + 2 * GAP;
    let height = bottom + GAP;

    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
    )?;
    writeln!(
        svg,
        r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>"##
    )?;
    for core in columns.chunk_by(|a, b| system[a.pd].cpu == system[b.pd].cpu) {
        let (first, last) = (&core[0], &core[core.len() - 1]);
        let (left, right) = (first.left - GAP / 2, last.left + last.width + GAP / 2);
        rect(svg, "core", (left, GAP), (right - left, bottom - GAP))?;
        text(
            svg,
            "note",
            ((left + right) / 2, 2 * GAP),
            &format!("core {}", system[first.pd].cpu),
        )?;
    }
    for column in &columns {
        let x = column.middle();
        writeln!(
            svg,
            r#"<path class="column" d="M{x} {rows_top}V{bottom}"/>"#
        )?;
        rect(
            svg,
            "pd",
            (column.left, BOX_TOP),
            (column.width, box_height),
        )?;
        let top = BOX_TOP + (GAP + LINE) / 2;
        text(svg, "name", (x, top), &system[column.pd].name)?;
        for (line, note) in (1..).zip(&column.notes) {
            text(svg, "note", (x, top + line * LINE), note)?;
        }
    }
    for (index, row) in rows.iter().enumerate() {
        draw_row(
            svg,
            row,
            rows_top + index * ROW + ROW / 2 + GAP / 2,
            &columns,
        )?;
    }
    writeln!(svg, "</svg>")
}

fn draw_row(svg: &mut String, row: &Row, y: usize, columns: &[Column]) -> fmt::Result {
    let x_of = |mark: &Mark| {
        columns
            .iter()
            .find(|column| column.pd == mark.pd)
            .map_or(0, Column::middle)
    };
    writeln!(svg, r#"<g class="{}">"#, row.kind)?;
    text(svg, "name left", (GAP, y - LINE / 2), &row.name)?;
    text(svg, "note left", (GAP, y + LINE / 2), &row.note)?;
    let xs = || row.marks.iter().map(x_of);
    if let (Some(left), Some(right)) = (xs().min(), xs().max()) {
        writeln!(svg, r#"<path class="link" d="M{left} {y}H{right}"/>"#)?;
    }
    for mark in &row.marks {
        let (x, width) = (x_of(mark), widest([&mark.role]) + CHAR);
        writeln!(
            svg,
            r#"<g class="{}">"#,
            if mark.strong { "strong" } else { "plain" }
        )?;
        rect(svg, "mark", (x - width / 2, y - 10), (width, 20))?;
        text(svg, "role", (x, y), &mark.role)?;
        writeln!(svg, "</g>")?;
    }
    writeln!(svg, "</g>")
}

/// By core, and then from the highest priority down.
fn columns(system: &System, rows: &[Row], mut left: usize) -> Vec<Column> {
    let mut pds: Vec<_> = system.pds().collect();
    pds.sort_by_key(|(_, pd)| (pd.cpu, u8::MAX - pd.priority));
    let mut columns = Vec::new();
    for core in pds.chunk_by(|(_, a), (_, b)| a.cpu == b.cpu) {
        for &(id, pd) in core {
            let mut notes = vec![
                system[pd.image].path.clone(),
                format!("priority {}", pd.priority),
            ];
            notes.extend(
                pd.parent
                    .map(|parent| format!("child of {}", system[parent.pd].name)),
            );
            let devices = [
                (pd.devices.len(), "devices"),
                (pd.irqs.len(), "interrupts"),
                (pd.io_ports.len(), "port ranges"),
            ];
            notes.extend(
                devices
                    .iter()
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, noun)| format!("{noun}: {count}")),
            );
            let marks = rows
                .iter()
                .flat_map(|row| &row.marks)
                .filter(|mark| mark.pd == id);
            let width = widest(marks.map(|mark| &mark.role).chain(&notes).chain([&pd.name])) + GAP;
            columns.push(Column {
                pd: id,
                notes,
                left,
                width,
            });
            left += width + GAP;
        }
        left += GAP;
    }
    columns
}

fn services(system: &System) -> impl Iterator<Item = Row> {
    let client = |client: &Client| {
        let mut role = match (client.doorbell, client.reply_doorbell) {
            (Doorbell::Auto, Doorbell::Auto) => "client".to_owned(),
            (to, from) => format!("client {}/{}", doorbell_name(to), doorbell_name(from)),
        };
        if client.connections > 1 {
            role += &format!(" ×{}", client.connections);
        }
        Mark {
            pd: client.pd,
            role,
            strong: false,
        }
    };
    system.services.iter().map(move |service| {
        let server = Mark {
            pd: service.server,
            role: "server".into(),
            strong: true,
        };
        Row {
            kind: "service",
            name: service.name.clone(),
            note: format!(
                "service, {} × {}",
                service.depth,
                bytes(service.max_message.into())
            ),
            marks: service.clients.iter().map(client).chain([server]).collect(),
        }
    })
}

fn channels(system: &System) -> impl Iterator<Item = Row> {
    let mark = |end: ChannelEnd, other: ChannelEnd| {
        let (notify, call) = (
            if end.notify { " notifies" } else { "" },
            if end.pp { " calls" } else { "" },
        );
        Mark {
            pd: end.pd,
            role: format!("#{}{notify}{call}", end.id),
            strong: other.pp,
        }
    };
    system.channels.iter().map(move |channel| {
        let [a, b] = channel.ends;
        Row {
            kind: "channel",
            name: format!("{} - {}", system[a.pd].name, system[b.pd].name),
            note: "channel".into(),
            marks: merged(vec![mark(a, b), mark(b, a)]),
        }
    })
}

fn regions(system: &System) -> impl Iterator<Item = Row> {
    let mark = |pd, map: &Map| {
        let (write, execute) = (
            if map.write { "w" } else { "" },
            if map.execute { "x" } else { "" },
        );
        Mark {
            pd,
            role: format!("r{write}{execute}"),
            strong: map.write,
        }
    };
    let mut marks: Vec<Vec<Mark>> = system.regions.iter().map(|_| Vec::new()).collect();
    for (id, pd) in system.pds() {
        for map in &pd.maps {
            marks[map.region.index()].push(mark(id, map));
        }
    }
    system.regions.iter().zip(marks).map(|(region, marks)| Row {
        kind: "region",
        name: region.name.clone(),
        note: match region.placement {
            Placement::At(address) => format!("region, {} at {address:#x}", bytes(region.size)),
            _ => format!("region, {}", bytes(region.size)),
        },
        marks: merged(marks),
    })
}

fn pools(system: &System) -> impl Iterator<Item = Row> {
    let mark = |member: &PoolMember| Mark {
        pd: member.pd,
        role: match member.credits {
            0 => "member".into(),
            credits => format!("credits {credits}"),
        },
        strong: member.credits > 0,
    };
    system.pools.iter().map(move |pool| Row {
        kind: "region",
        name: pool.name.clone(),
        note: format!(
            "pool, {} × {}",
            pool.buffers(),
            bytes(pool.buffer_size.into())
        ),
        marks: pool.members.iter().map(mark).collect(),
    })
}

/// Joins neighbours that would be drawn on top of each other.
fn merged(mut marks: Vec<Mark>) -> Vec<Mark> {
    marks.dedup_by(|next, kept| {
        if next.pd == kept.pd && !kept.role.split(", ").any(|role| role == next.role) {
            kept.role += &format!(", {}", next.role);
            kept.strong |= next.strong;
        }
        next.pd == kept.pd
    });
    marks
}

fn bytes(size: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let exact = units
        .into_iter()
        .find(|(shift, _)| size > 0 && size.is_multiple_of(1 << shift));
    let (shift, unit) = exact.unwrap_or((0, "B"));
    format!("{} {unit}", size >> shift)
}

fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    let widths = texts
        .into_iter()
        .map(|text| unicode_width::UnicodeWidthStr::width(text.as_str()));
    widths.max().unwrap_or(0) * CHAR
}

fn rect(
    svg: &mut String,
    class: &str,
    (x, y): (usize, usize),
    (width, height): (usize, usize),
) -> fmt::Result {
    writeln!(
        svg,
        r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="{height}" rx="6"/>"#
    )
}

fn text(svg: &mut String, class: &str, (x, y): (usize, usize), text: &str) -> fmt::Result {
    writeln!(
        svg,
        r#"<text class="{class}" x="{x}" y="{y}">{}</text>"#,
        escape(text)
    )
}
