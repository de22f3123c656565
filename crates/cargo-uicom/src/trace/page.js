// Draws the timeline. Names come from the guest, so they only ever go to textContent and fillText.
"use strict";
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const canvas = $("canvas");
const pen = canvas.getContext("2d");
const [LABELS, AXIS, ROW, GAP] = [150, 24, 18, 4];
const MAX_ARROWS = 150;
const COLOURS = { sleep: "#e4e8ee", handler: "#cdbfe6", task: "#c5dcc0", wake: "#8a94a3",
  mark: "#1c7a4a", restart: "#c62828", error: "#c62828" };
const INSTANTS = new Set(["wake", "mark", "restart", "error"]);

// A lane has a row for each depth, and the spans of a row are in order and apart.
const lanes = data.lanes.map(([domain, name]) => ({ domain, name, rows: [] }));
const spans = data.spans.map(([lane, depth, start, length, category, name, details], index) => {
  const span = { index, lane: lanes[lane], depth, start, end: start + length,
    category: data.texts[category], name: data.texts[name],
    details: details.map((pair) => pair.map((text) => data.texts[text])) };
  (span.lane.rows[depth] ??= []).push(span);
  return span;
});
const calls = data.arrows.map(([sent, served]) => ({ sent: spans[sent], served: spans[served] }));
for (const call of calls) call.sent.call = call.served.call = call;

lanes.forEach((lane, index) => (lane.isFirst = lanes[index - 1]?.domain !== lane.domain));
let [shown, height] = [[], 0];
const total = Math.max(1, spans.reduce((end, span) => Math.max(end, span.end), 0));
const view = { from: 0, to: total, scroll: 0, selected: null };

const width = () => canvas.clientWidth - LABELS;
const xOf = (time) => LABELS + ((time - view.from) / (view.to - view.from)) * width();
const timeOf = (x) => view.from + ((x - LABELS) / width()) * (view.to - view.from);
const yOf = (lane, depth) => AXIS + lane.top + depth * ROW - view.scroll;

function show(time, precision = time / 100) {
  if (data.steps) return `${Math.round(time).toLocaleString("en")} steps`;
  const size = Math.max(time, precision);
  const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([s]) => size >= s) ?? [1, "ns"];
  const digits = Math.ceil(Math.log10(scale / Math.max(precision, 1)));
  return `${(time / scale).toFixed(Math.max(0, digits))} ${unit}`;
}

function colourOf(span) {
  if (span.details.some(([key]) => key === "error")) return COLOURS[span.category] ?? "#f2a39b";
  let hue = 0;
  for (const letter of span.name) hue = (hue * 31 + letter.codePointAt(0)) % 9973;
  // Reds are left to errors.
  const lightness = span.category === "call" ? 86 : 76;
  return COLOURS[span.category] ?? `hsl(${30 + (hue % 270)} 62% ${lightness}%)`;
}

/** The index of the first span of `row` that does not end before `time`. */
function firstAfter(row, time, low = 0) {
  for (let high = row.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (row[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Gives each lane its place. One with nothing in view gets none, unless it is its domain's first. */
function arrange() {
  const isInView = (row) => row[firstAfter(row, view.from)]?.start <= view.to;
  height = 0;
  shown = lanes.filter((lane) => {
    lane.depth = Math.max(lane.rows.findLastIndex(isInView) + 1, lane.isFirst ? 1 : 0);
    lane.top = height + (lane.isFirst ? ROW + GAP : 0);
    if (lane.depth) height = lane.top + lane.depth * ROW + GAP;
    return lane.depth;
  });
}

function text(words, x, y, room, colour = "#1c2430") {
  pen.save();
  pen.beginPath();
  pen.rect(x, y, room, ROW);
  pen.clip();
  pen.fillStyle = colour;
  pen.fillText(words, x, y + 13);
  pen.restore();
}

function box(colour, ...place) {
  pen.fillStyle = colour;
  pen.fillRect(...place);
}

/** Draws a span, or adds an instant's shape to `onTop`, and gives the x at which it ends. */
function drawSpan(span, onTop) {
  const y = yOf(span.lane, span.depth);
  const left = Math.max(xOf(span.start), LABELS - 8);
  const right = Math.max(left + 1, Math.min(xOf(span.end), canvas.clientWidth + 8));
  const colour = (span.colour ??= colourOf(span));
  if (INSTANTS.has(span.category)) {
    onTop.push([colour, new Path2D(`M${left} ${y + 4} l3.5 5 l-3.5 5 l-3.5 -5 z`)]);
  } else {
    box(colour, left, y, right - left, ROW - 1);
    if (right - left > 4) box("#fff", right - 0.5, y, 0.5, ROW - 1);
    const x = Math.max(left, LABELS) + 3;
    if (right - x > 16) text(span.name, x, y, right - x - 2);
  }
  if (span === view.selected) {
    pen.strokeStyle = "#1c2430";
    pen.strokeRect(left - 1, y - 0.5, right - left + 2, ROW);
  }
  return right;
}

function drawArrow(from, start, to, end, colour) {
  // An end that is out of view may have no row, and then the arrow points at its domain.
  const [top, bottom] = [from, to].map(({ lane, depth }) =>
    depth < lane.depth ? yOf(lane, depth) : yOf(shown.find((it) => it.domain === lane.domain), 0));
  const way = Math.sign(bottom - top);
  const [x0, y0, x1, y1] = [xOf(start), top + (9 + 8 * way), xOf(end), bottom + (9 - 9 * way)];
  pen.save();
  pen.strokeStyle = pen.fillStyle = colour;
  pen.stroke(new Path2D(`M${x0} ${y0} L${x1} ${y1}`));
  pen.translate(x1, y1);
  pen.rotate(Math.atan2(y1 - y0, x1 - x0));
  pen.fill(new Path2D("M0 0 L-7 3 L-7 -3 z"));
  pen.restore();
}

/** Too many arrows would hide the spans, so then only the selected call has any. */
function drawArrows() {
  const isSeen = ({ sent, served }) =>
    sent.start <= view.to && Math.max(sent.end, served.end) >= view.from;
  const seen = calls.filter(isSeen);
  const selected = view.selected?.call;
  for (const call of seen.length <= MAX_ARROWS ? seen : selected ? [selected] : []) {
    const { sent, served } = call;
    drawArrow(sent, sent.start, served, served.start, call === selected ? "#1c2430" : "#1c243088");
    if (served.end <= sent.end) {
      drawArrow(served, served.end, sent, sent.end, call === selected ? "#1c2430" : "#1c243044");
    }
  }
}

function draw() {
  const [right, bottom] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [right * devicePixelRatio, bottom * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  arrange();
  view.scroll = Math.max(0, Math.min(view.scroll, height + AXIS - bottom));
  const seen = shown.filter((it) => yOf(it, -2) < bottom && yOf(it, it.depth) > AXIS);

  const least = Math.max(1, ((view.to - view.from) * 150) / width());
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const ticks = [];
  for (let n = Math.ceil(Math.max(0, view.from) / step); n * step < view.to && ticks.length < 99; n++) {
    ticks.push(n * step);
  }
  for (const tick of ticks) box("#eef1f5", xOf(tick), 0, 1, bottom);

  const onTop = [];
  for (const row of seen.flatMap((lane) => lane.rows)) {
    // Of the spans within one pixel, only the first is drawn.
    for (let at = firstAfter(row, view.from); row[at]?.start <= view.to; ) {
      at = firstAfter(row, timeOf(Math.floor(drawSpan(row[at], onTop))), at + 1);
    }
  }
  if (view.selected?.lane.depth) drawSpan(view.selected, onTop);
  for (const [colour, shape] of onTop) {
    pen.fillStyle = colour;
    pen.fill(shape);
  }
  drawArrows();

  box("#f6f8fa", 0, 0, LABELS, bottom);
  for (const lane of seen) {
    const y = yOf(lane, 0);
    text(lane.name, 22, y, LABELS - 26, "#566173");
    if (!lane.isFirst) continue;
    box("#c9d0da", 0, y - ROW - GAP, right, 1);
    pen.save();
    pen.font = "600 12px system-ui, sans-serif";
    text(data.domains[lane.domain], 12, y - ROW - 1, LABELS - 16);
    pen.restore();
  }
  box("#fff", 0, 0, right, AXIS);
  for (const tick of ticks) {
    box("#8a94a3", xOf(tick), 4, 1, AXIS - 4);
    text(show(tick, step), xOf(tick) + 4, 3, 145, "#566173");
  }
  if (height + AXIS > bottom) {
    const share = (bottom - AXIS) / height;
    box("#8a94a3", 2, AXIS + view.scroll * share, 4, (bottom - AXIS) * share);
  }
}

let isDue = false;
function redraw() {
  if (!isDue) requestAnimationFrame(() => ((isDue = false), draw()));
  isDue = true;
}

function look(from, length) {
  length = Math.min(Math.max(length, 20), total * 1.1);
  view.from = Math.min(Math.max(from, -length / 2), total - length / 2);
  view.to = view.from + length;
  redraw();
}

function zoom(factor, x = LABELS + width() / 2) {
  const length = Math.min(Math.max((view.to - view.from) * factor, 20), total * 1.1);
  look(timeOf(x) - (length * (x - LABELS)) / width(), length);
}

function pan(dx, dy) {
  view.scroll += dy;
  look(timeOf(LABELS + dx), view.to - view.from);
}

function spanAt(x, y) {
  const lane = shown.findLast((it) => yOf(it, 0) <= y);
  const row = (x >= LABELS && y >= AXIS && lane?.rows[Math.floor((y - yOf(lane, 0)) / ROW)]) || [];
  const near = (slack) => {
    const span = row[firstAfter(row, timeOf(x - slack))];
    return span?.start <= timeOf(x + slack) ? span : null;
  };
  return near(0) ?? near(4);
}

function addRow(table, cells, isHeading) {
  const row = table.insertRow();
  cells.forEach((cell, column) => {
    row.appendChild(document.createElement(isHeading(column) ? "th" : "td")).textContent = cell;
  });
  return row;
}

function select(span) {
  view.selected = span;
  $("h2").textContent = span?.name ?? "";
  $("#details").replaceChildren();
  redraw();
  if (!span) return;
  const facts = [[span.category, `in ${data.domains[span.lane.domain]}, ${span.lane.name}`],
    ["at", show(span.start, 1)]];
  if (!INSTANTS.has(span.category)) facts.push(["length", show(span.end - span.start)]);
  if (span.call) {
    const { sent, served } = span.call;
    facts.push(["queued", show(Math.max(0, served.start - sent.start))]);
    if (span === sent) facts.push(["served", show(served.end - served.start)]);
  }
  for (const fact of [...facts, ...span.details]) addRow($("#details"), fact, (at) => at === 0);
}

/** Selects a span, and fills the view with it and the other end of its call. */
function focusOn(span) {
  const ends = span.call ? [span.call.sent, span.call.served] : [span];
  const from = Math.min(...ends.map((it) => it.start));
  const length = Math.max(...ends.map((it) => it.end)) - from;
  look(from - length / 10, length * 1.2);
  arrange();
  const y = yOf(span.lane, span.depth);
  if (y < AXIS || y > canvas.clientHeight - ROW) view.scroll = span.lane.top - 2 * ROW;
  select(span);
}

function slowest(method, server) {
  const isAt = (span) => span.category === "serve" ? data.domains[span.lane.domain] === server
    : span.category === "error" || span.details.some(([key, to]) => key === "to" && to === server);
  const all = spans.filter((span) => span.name === method && isAt(span));
  return all.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a), all[0]);
}

let drag = null;
canvas.onpointerdown = (event) => {
  drag = { x: event.offsetX, y: event.offsetY, distance: 0 };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
  canvas.title = spanAt(x, y)?.name ?? "";
  if (!drag) return;
  pan(drag.x - x, drag.y - y);
  drag = { x, y, distance: drag.distance + Math.hypot(drag.x - x, drag.y - y) };
};
canvas.onpointerup = (event) => {
  if (drag?.distance < 4) select(spanAt(event.offsetX, event.offsetY));
  drag = null;
};
canvas.ondblclick = () => view.selected && focusOn(view.selected);
canvas.onwheel = (event) => {
  event.preventDefault();
  const { deltaX, deltaY, offsetX } = event;
  if (event.shiftKey || offsetX < LABELS) pan(0, deltaY || deltaX);
  else if (Math.abs(deltaX) > Math.abs(deltaY)) pan(deltaX, 0);
  else zoom(1.003 ** deltaY, offsetX);
};
onkeydown = (event) => {
  const keys = { w: () => zoom(0.7), s: () => zoom(1 / 0.7), a: () => pan(-100, 0),
    d: () => pan(100, 0), ArrowUp: () => pan(0, -60), ArrowDown: () => pan(0, 60),
    0: () => look(0, total) };
  if (!event.ctrlKey && !event.metaKey) keys[event.key]?.();
};
onresize = redraw;

document.title = $("h1").textContent = `Trace of ${data.title}`;
$("caption").textContent = data.caption;
data.table.forEach((cells, index) => {
  const row = addRow($("#methods"), cells, () => index === 0);
  row.onclick = () => {
    const span = slowest(...cells);
    if (span) focusOn(span);
  };
});
for (const gap of data.gaps) $("#gaps").appendChild(document.createElement("div")).textContent = gap;
draw();
