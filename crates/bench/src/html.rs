//! The report: one page, with no script and nothing to fetch.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::charts::{self, Chart};
use crate::results::{Results, STEPS};
use crate::tables::{self, MISSED, Table};

const ABOUT_STEPS: &str = "A step is one instruction, or one turn of waiting, whatever it would \
    cost on a real CPU. Steps flatter user interrupts and know nothing of caches, so read them \
    beside the counts of kernel entries, IPIs and MSR accesses, and never as time.";

pub(crate) fn page(results: &Results) -> Result<String> {
    let heading = results.heading();
    let [
        cases,
        readings,
        figures,
        targets,
        predictions,
        skipped,
        missing,
    ] = tables::all(results);
    let mut sections = Vec::new();
    let with_rows = |table: &Table| (!table.rows.is_empty()).then(|| (table.title, grid(table)));
    sections.extend([missing, targets, predictions].iter().filter_map(with_rows));
    for (title, charts) in [
        ("Growth", charts::growth(results)),
        ("Distributions", charts::distributions(results)),
    ] {
        if !charts.is_empty() {
            sections.push((title, gallery(&charts, &heading)?));
        }
    }
    sections.extend(
        [cases, readings, figures, skipped]
            .iter()
            .filter_map(with_rows),
    );

    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "uicom benchmarks on " (results.machine) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { "uicom benchmarks" }
                p { (heading) "." }
                @if results.unit == STEPS { p.note { (ABOUT_STEPS) } }
                nav {
                    @for (index, (title, _)) in sections.iter().enumerate() {
                        a href={ "#part-" (index) } { (title) } " "
                    }
                }
                @for (index, (title, content)) in sections.iter().enumerate() {
                    h2 id={ "part-" (index) } { (title) " " small { (heading) } }
                    (content)
                }
            }
        }
    };
    Ok(page.into_string())
}

fn grid(table: &Table) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for (heading, numeric) in &table.columns { th.number[*numeric] { (heading) } } } }
            tbody {
                @for row in &table.rows {
                    tr {
                        @for (cell, (_, numeric)) in row.iter().zip(&table.columns) {
                            td.number[*numeric].missed[cell == MISSED] { (cell) }
                        }
                    }
                }
            }
        } }
    }
}

fn gallery(charts: &[Chart], heading: &str) -> Result<Markup> {
    Ok(html! {
        div.charts {
            @for chart in charts {
                figure {
                    figcaption { (chart.title) small { (heading) } }
                    (PreEscaped(chart.svg()?))
                    ul.legend {
                        @for line in &chart.lines {
                            @let stroke = if line.dashed { "dashed" } else { "solid" };
                            li {
                                span style={ "border-top: 3px " (stroke) " " (line.css_colour()) } {}
                                (line.name)
                            }
                        }
                    }
                }
            }
        }
    })
}
