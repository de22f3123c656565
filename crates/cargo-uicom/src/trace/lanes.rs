//! Giving each span a row. Viewers need the spans of a row to nest, and pipelined or deferred calls
//! only overlap, so a track has as many rows as it needs.

use std::cmp::Reverse;

use super::timeline::{Category, Span, Timeline};

/// The most rows of one track, and the most spans that nest in one.
const MAX_LANES: usize = 256;
const MAX_DEPTH: usize = 32;

pub(super) struct Layout {
    /// In order of their domains.
    pub(super) lanes: Vec<Lane>,
    /// How many spans found no place.
    pub(super) left_out: usize,
}

pub(super) struct Lane {
    pub(super) domain: usize,
    pub(super) name: String,
    /// The index of each span, and its depth, in order of their starts.
    pub(super) spans: Vec<(usize, usize)>,
}

pub(super) fn lay_out(timeline: &Timeline) -> Layout {
    let spans = &timeline.spans;
    let track = |index: usize| (spans[index].domain, spans[index].track);
    let mut order = Vec::from_iter(0..spans.len());
    order.sort_by_key(|&it| (track(it), spans[it].start, Reverse(spans[it].end)));
    let (mut lanes, mut left_out) = (Vec::<Lane>::new(), 0);
    for indices in order.chunk_by(|&a, &b| track(a) == track(b)) {
        // For each of this track's lanes, the spans that have not ended.
        let (first, mut stacks) = (lanes.len(), Vec::<Vec<&Span>>::new());
        for &index in indices {
            let span = &spans[index];
            for stack in &mut stacks {
                while stack.pop_if(|top| top.end <= span.start).is_some() {}
            }
            let lane = best_lane(&stacks, span).unwrap_or(stacks.len());
            if lane == MAX_LANES {
                left_out += 1;
                continue;
            } else if lane == stacks.len() {
                stacks.push(Vec::new());
                lanes.push(Lane {
                    domain: span.domain,
                    name: match lane {
                        0 => span.track.to_string(),
                        _ => format!("{} ({})", span.track, lane + 1),
                    },
                    spans: Vec::new(),
                });
            }
            lanes[first + lane].spans.push((index, stacks[lane].len()));
            stacks[lane].push(span);
        }
    }
    Layout { lanes, left_out }
}

/// The lane with the innermost span that `span` is a part of, or else the first that is free.
fn best_lane(stacks: &[Vec<&Span>], span: &Span) -> Option<usize> {
    let belongs_anywhere = span.category == Category::Sleep || span.category.is_instant();
    let parents = stacks.iter().enumerate().filter_map(|(lane, stack)| {
        let top = stack.last().filter(|_| stack.len() < MAX_DEPTH)?;
        let is_part = span.start < top.busy_until || belongs_anywhere;
        (is_part && span.end <= top.end).then_some((top.start, lane))
    });
    let parent = parents.max().map(|(_, lane)| lane);
    parent.or_else(|| stacks.iter().position(Vec::is_empty))
}
