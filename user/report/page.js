// Draws the report. Traced text only ever goes into textContent and titles.
"use strict";

/**
 * @typedef {"count" | "cut" | "time" | "self" | "bytes" | "selfBytes" | "p50" | "p99" | "max"} Figure
 * @typedef {Record<Figure | "name", number>} Figures
 * @typedef {Figures & {parent: number, line: number}} TreeNode
 * @typedef {Figures & {bars: [number, number][]}} HotSpot
 * @typedef {{name: string, unit: string, pid: number, samples: number, points: number[][]}} Counter
 * @typedef {Record<"path" | "host" | "command" | "started" | "snapped", string | null>} Trace
 * @typedef {{traces: Trace[], notes: string[], showsBytes: boolean, names: string[],
 *            nodes: TreeNode[], hotSpots: HotSpot[], counters: Counter[]}} Data
 */

const ROOT = -1;
const ROW_HEIGHT = 22;
// What is narrower or further down than this shows after a zoom.
const NARROWEST_FRAME = 0.002;
const MOST_LEVELS = 48;
const MOST_ROWS = 500;
const MOST_HISTOGRAMS = 4;
const BARS_TO_A_DOUBLING = 4;
const CHART = { width: 320, height: 104, left: 52, right: 318, top: 8, bottom: 88 };

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const search = /** @type {HTMLInputElement} */ (byId("search"));
const measure = /** @type {HTMLSelectElement} */ (byId("measure"));
const state = { zoom: ROOT, chosen: -1, order: /** @type {Figure | "name"} */ ("self"), isRising: false };

/** @type {Map<number, number[]>} */
const children = new Map([[ROOT, []]]);
data.nodes.forEach((node, index) => {
  children.set(index, []);
  children.get(node.parent)?.push(index);
});

/** @type {(parent: Element, tag: string, text?: string) => HTMLElement} */
const add = (parent, tag, text = "") =>
  Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });

/** @type {(parent: Element, tag: string, attributes: Record<string, string | number>, text?: string) => Element} */
const addShape = (parent, tag, attributes, text = "") => {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, String(value));
  return Object.assign(shape, { textContent: text });
};

/** @type {(value: number, step: number, units: string[]) => string} */
const scaled = (value, step, units) => {
  let unit = 0;
  for (; Math.abs(value) >= step && unit < units.length - 1; unit++) value /= step;
  return (Math.abs(value) >= 100 ? value.toFixed(0) : Number(value.toPrecision(3))) + units[unit];
};
/** @type {(ns: number) => string} */
const asTime = (ns) => scaled(ns, 1000, [" ns", " µs", " ms", " s"]);
/** @type {(bytes: number) => string} */
const asBytes = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
/** @type {(count: number) => string} */
const asCount = (count) => count.toLocaleString("en");
/** @type {(count: number, thing: string) => string} */
const counted = (count, thing) => `${asCount(count)} ${thing}${count === 1 ? "" : "s"}`;
/** @type {(level: number) => string} */
const asLevel = (level) => (Math.abs(level) >= 1e15 ? level.toPrecision(2) : scaled(level, 1000, ["", "k", "M", "G", "T"]));

/** @type {(figures: Figures) => boolean} */
const isFound = (figures) => data.names[figures.name].toLowerCase().includes(search.value.toLowerCase());

/** @type {(index: number) => number} */
const valueOf = (index) =>
  index === ROOT
    ? (children.get(ROOT) ?? []).reduce((sum, child) => sum + valueOf(child), 0)
    : data.nodes[index][measure.value === "time" ? "time" : "bytes"];

/** @type {(node: TreeNode) => string} */
const describe = (node) =>
  [
    data.names[node.name] + (node.line ? `, from line ${node.line}` : ""),
    `${asTime(node.time)} in ${counted(node.count, "span")}, self ${asTime(node.self)}`,
    node.count ? `p50 ${asTime(node.p50)}, p99 ${asTime(node.p99)}, max ${asTime(node.max)}` : "",
    node.bytes ? `${asBytes(node.bytes)} allocated` : "",
    node.cut ? `${asCount(node.cut)} more cut` : "",
  ]
    .filter(Boolean)
    .join(" · ");

/** @type {(name: string) => string} a frame has little room, so `python.function: run` is `run` */
const labelOf = (name) => name.replace(/^[\w-]+\.\w+: /, "");

/** @type {(name: string) => string} */
const colourOf = (name) => {
  let hash = 0;
  for (const letter of name.slice(0, 200)) hash = (hash * 31 + letter.charCodeAt(0)) % 9973;
  return `hsl(${(measure.value === "time" ? 8 : 150) + (hash % 44)} 80% ${66 + (hash % 11)}%)`;
};

/** @type {(index: number, row: number, left: number, width: number) => HTMLElement} */
const addFrame = (index, row, left, width) => {
  const node = data.nodes[index];
  const total = (measure.value === "time" ? asTime : asBytes)(valueOf(index));
  const frame = add(byId("flame"), "button", node ? labelOf(data.names[node.name]) : `all: ${total}`);
  frame.className = node && !isFound(node) ? "frame unmatched" : "frame";
  frame.title = node ? describe(node) : "";
  Object.assign(frame.style, {
    top: `${row * ROW_HEIGHT}px`,
    left: `${100 * left}%`,
    width: `${100 * width}%`,
    background: node ? colourOf(data.names[node.name]) : "#c9d1dc",
  });
  frame.onmouseenter = frame.onfocus = () => (byId("detail").textContent = frame.title);
  frame.onclick = () => {
    state.zoom = index;
    state.chosen = node ? node.name : -1;
    draw();
  };
  return frame;
};

/** @type {(index: number, row: number, left: number, width: number, levels: number) => number} the rows it fills */
const addSubtree = (index, row, left, width, levels) => {
  const whole = valueOf(index);
  let rows = row + 1;
  addFrame(index, row, left, width);
  for (const child of (children.get(index) ?? []).sort((a, b) => valueOf(b) - valueOf(a))) {
    const share = whole ? (width * valueOf(child)) / whole : 0;
    if (share < NARROWEST_FRAME || !levels) break;
    rows = Math.max(rows, addSubtree(child, row + 1, left, share, levels - 1));
    left += share;
  }
  return rows;
};

/** @type {() => void} */
const drawFlameGraph = () => {
  /** @type {number[]} */
  const above = [];
  for (let index = state.zoom; index !== ROOT; ) above.unshift((index = data.nodes[index].parent));
  byId("flame").replaceChildren();
  above.forEach((index, row) => addFrame(index, row, 0, 1).classList.add("above"));
  byId("flame").style.height = `${addSubtree(state.zoom, above.length, 0, 1, MOST_LEVELS) * ROW_HEIGHT}px`;
};

const hasBytes = data.hotSpots.some((hot) => hot.bytes);
/** @type {[Figure | "name", string, (value: number) => string][]} */
const allColumns = [
  ["name", "Span", (name) => data.names[name]],
  ["self", "Self", asTime],
  ["time", "Total", asTime],
  ["count", "Count", asCount],
  ["p50", "p50", asTime],
  ["p99", "p99", asTime],
  ["max", "Max", asTime],
  ["selfBytes", "Allocated", asBytes],
  ["cut", "Cut", asCount],
];
const columns = allColumns.filter(
  ([key]) => (key !== "cut" && key !== "selfBytes") || data.hotSpots.some((hot) => hot[key]),
);

/** @type {() => HotSpot[]} */
const listedHotSpots = () =>
  data.hotSpots.filter(isFound).sort((a, b) => {
    const order =
      state.order === "name" ? data.names[a.name].localeCompare(data.names[b.name]) : a[state.order] - b[state.order];
    return state.isRising ? order : -order;
  });

/** @type {(listed: HotSpot[]) => void} */
const drawTable = (listed) => {
  const [head, body] = byId("hot").children;
  head.replaceChildren();
  body.replaceChildren();
  const headings = add(head, "tr");
  for (const [key, title] of columns) {
    const heading = add(headings, "th");
    if (key === state.order) heading.setAttribute("aria-sort", state.isRising ? "ascending" : "descending");
    add(heading, "button", title);
    heading.onclick = () => {
      state.isRising = key === state.order ? !state.isRising : key === "name";
      state.order = key;
      draw();
    };
  }
  for (const hot of listed.slice(0, MOST_ROWS)) {
    const row = add(body, "tr");
    for (const [key, , show] of columns)
      add(row, "td", hot.count || !["p50", "p99", "max"].includes(key) ? show(hot[key]) : "");
    row.title = data.names[hot.name];
    row.className = hot.name === state.chosen ? "chosen" : "";
    row.onclick = () => {
      state.chosen = hot.name;
      draw();
    };
  }
  byId("more").textContent =
    listed.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${asCount(listed.length)}. Sort or search for the rest.` : "";
};

/** @type {(parent: Element, title: string, about: string, across: string[], up: string[]) => Element} */
const addChart = (parent, title, about, across, up) => {
  const figure = add(parent, "figure");
  add(figure, "figcaption", title).title = title;
  add(figure, "small", about);
  // The parser knows the namespace of an <svg>, so the page need not hold its address.
  figure.insertAdjacentHTML("beforeend", `<svg role="img" viewBox="0 0 ${CHART.width} ${CHART.height}"></svg>`);
  const chart = /** @type {Element} */ (figure.lastElementChild);
  [CHART.bottom, CHART.top].forEach((y, end) => {
    addShape(chart, "line", { x1: CHART.left, x2: CHART.right, y1: y, y2: y });
    addShape(chart, "text", { x: CHART.left - 4, y: y + 3, "text-anchor": "end" }, up[end]);
    const place = end ? { x: CHART.right, "text-anchor": "end" } : { x: CHART.left, "text-anchor": "start" };
    addShape(chart, "text", { ...place, y: CHART.height - 3 }, across[end]);
  });
  return chart;
};

/** @type {(from: number, to: number, start: number, end: number) => (value: number) => number} */
const scale = (from, to, start, end) => (value) =>
  start + (to > from ? (value / 2 - from / 2) / (to / 2 - from / 2) : 0.5) * (end - start);

/** @type {(from: number) => number} */
const barEnd = (from) => from + Math.max(1, 2 ** Math.floor(Math.log2(from)) / BARS_TO_A_DOUBLING);

/** @type {(hot: HotSpot) => void} */
const addHistogram = (hot) => {
  const first = hot.bars[0][0];
  const last = barEnd(hot.bars[hot.bars.length - 1][0]);
  const tallest = Math.max(...hot.bars.map(([, count]) => count));
  const about = `${counted(hot.count, "span")} · p50 ${asTime(hot.p50)} · p99 ${asTime(hot.p99)} · log scale`;
  const chart = addChart(byId("histograms"), data.names[hot.name], about, [first, last].map(asTime), ["0", asLevel(tallest)]);
  const place = scale(Math.log1p(first), Math.log1p(last), CHART.left, CHART.right);
  for (const [from, count] of hot.bars) {
    const x = place(Math.log1p(from));
    const width = Math.max(1, place(Math.log1p(barEnd(from))) - x - 1);
    const height = Math.max(1.5, ((CHART.bottom - CHART.top) * count) / tallest);
    const bar = addShape(chart, "rect", { x, width, height, y: CHART.bottom - height });
    addShape(bar, "title", {}, `${asCount(count)} from ${asTime(from)} to ${asTime(barEnd(from))}`);
  }
};

/** @type {(listed: HotSpot[]) => void} */
const drawHistograms = (listed) => {
  const chosen = data.hotSpots.filter((hot) => hot.name === state.chosen);
  const shown = [...new Set([...chosen, ...listed])].filter((hot) => hot.count);
  byId("histograms").replaceChildren();
  byId("latency").hidden = !shown.length;
  shown.slice(0, MOST_HISTOGRAMS).forEach(addHistogram);
};

/** @type {(counter: Counter) => void} */
const addPlot = (counter) => {
  const points = counter.points.sort((a, b) => a[0] - b[0]);
  const times = [points[0][0], points[points.length - 1][0]];
  const levels = [Math.min(...points.map((point) => point[2])), Math.max(...points.map((point) => point[3]))];
  const about = [counter.unit, counted(counter.samples, "value"), `pid ${counter.pid}`].filter(Boolean).join(" · ");
  const chart = addChart(byId("counters"), counter.name, about, times.map((ms) => asTime(ms * 1e6)), levels.map(asLevel));
  const x = scale(times[0], times[1], CHART.left, CHART.right);
  const y = scale(levels[0], levels[1], CHART.bottom, CHART.top);
  const ranges = points.map(([time, , least, most]) => `M${x(time)} ${y(least)}V${y(most)}`);
  const steps = points.map(([time, last]) => `H${x(time)}V${y(last)}`);
  addShape(chart, "path", { class: "range", d: ranges.join("") });
  addShape(chart, "path", { class: "level", d: `M${x(times[0])} ${y(points[0][1])}${steps.join("")}h2` });
};

/** @type {() => void} */
const draw = () => {
  const listed = listedHotSpots();
  drawFlameGraph();
  drawTable(listed);
  drawHistograms(listed);
};

/** @type {() => void} */
const changeMeasure = () => {
  Object.assign(state, { zoom: ROOT, order: measure.value === "time" ? "self" : "selfBytes", isRising: false });
  draw();
};

for (const trace of data.traces) {
  const snapped = trace.snapped && `snapped: ${trace.snapped}`;
  add(byId("traces"), "li", [trace.path, trace.command, trace.host, trace.started, snapped].filter(Boolean).join(" · "));
}
for (const note of data.notes) add(byId("notes"), "li", note);
document.title = `${data.traces[0].path} · tracenote report`;
data.counters.filter((counter) => counter.points.length).forEach(addPlot);
byId("tracks").hidden = !byId("counters").children.length;
measure.hidden = !hasBytes;
measure.value = data.showsBytes && hasBytes ? "bytes" : "time";
measure.onchange = changeMeasure;
search.oninput = draw;
changeMeasure();
