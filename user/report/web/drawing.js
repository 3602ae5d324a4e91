// Paints the timeline. A frame's work goes by the pixels in view, and not by the items in the trace.
import {
  FAILED,
  LINK_OUT,
  LOSS,
  NO_END,
  NO_START,
  SAMPLE,
  SCOPE,
  SPAN,
  WAIT,
  data,
  groupBy,
  isLink,
  longestOf,
  spans,
} from "./data.js";
import { colourNamed, colourOf } from "./dom.js";
import { KINDS_OF_TIME, marksOf, nameOf, stateOf, textOf } from "./fields.js";
import { isFound } from "./search.js";
import { AXIS_HEIGHT, bisect, extent, placeAt, rowIndexAt, rowOfItem, rowOfThread, rows } from "./tracks.js";
import { TIME_UNITS, asLevel, ticksOf } from "./units.js";

/**
 * @typedef {import("./data.js").Item} Item
 * @typedef {import("./tracks.js").Row} Row
 * @typedef {{from: number, to: number}} View
 * @typedef {View & {pen: CanvasRenderingContext2D, width: number, x: (time: number) => number, wide: Item[]}} Scene
 */

const FONT = "11px system-ui, sans-serif";
const DARK_INK = "#14181e";
const LETTER_WIDTH = 5;
// Items that are narrower than this share a stroke with their neighbours.
const FINEST = 2;
const FAILURE_HEIGHT = 4;
const MOST_ARROWS = 24;

/** @type {Record<string, string>} */
const palette = {};
/** @type {Map<number, string>} by the number of a span's name */
const spanColours = new Map();

/** @type {() => void} */
export const readPalette = () => {
  for (const name of ["ink", "faint", "line", "paper", "panel", "marked", "accent", "warn", "failed", ...KINDS_OF_TIME])
    palette[name] = colourNamed(name);
};

/** @type {(item: Item) => string} */
const fillOf = (item) => {
  if (!isFound(item)) return palette.line;
  if (item.kind === WAIT) return palette[stateOf(item)];
  if (item.kind === SCOPE) return palette.queued;
  if (item.kind === SAMPLE) return palette.running;
  if (item.kind === LOSS || item.flags & FAILED) return palette.failed;
  if (item.kind !== SPAN) return palette.accent;
  if (!spanColours.has(item.texts[0])) spanColours.set(item.texts[0], colourOf(item.name, 165, 85));
  return spanColours.get(item.texts[0]) ?? "";
};

/** @type {(pen: CanvasRenderingContext2D, colour: string, x: number, y: number, width: number, height: number) => void} */
const fill = (pen, colour, x, y, width, height) => {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
};

/** @type {(pen: CanvasRenderingContext2D, colour: string, text: string, x: number, y: number, room: number) => void} */
const write = (pen, colour, text, x, y, room) => {
  let shown = text.slice(0, room / (LETTER_WIDTH - 2));
  for (let width; shown && (width = pen.measureText(shown).width) > room;)
    shown = shown.slice(0, (shown.length * room) / width - 0.01);
  pen.fillStyle = colour;
  pen.fillText(shown.length < text.length ? `${shown.slice(0, -1)}…` : shown, x, y);
};

/** @type {(canvas: HTMLCanvasElement, view: View) => Scene} it is cleared, and as large as it is shown */
const sceneOn = (canvas, { from, to }) => {
  const [width, ratio] = [canvas.clientWidth, devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const size = { width: Math.round(width * ratio), height: Math.round(canvas.clientHeight * ratio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.clearRect(0, 0, width, canvas.clientHeight);
  Object.assign(pen, { font: FONT, textBaseline: "middle", lineWidth: 1 });
  return {
    pen,
    from,
    to,
    width,
    wide: [],
    x: (time) => Math.max(-4, Math.min(width + 4, ((time - from) / (to - from)) * width)),
  };
};

/** @type {(scene: Scene, row: Row, item: Item, colour: string) => void} */
const drawWide = ({ pen, x, wide }, row, item, colour) => {
  const left = x(item.start);
  const room = x(item.end) - Math.max(left, 0) - 6;
  const ink = colour === palette.failed ? "#fff" : colour === palette.line ? palette.faint : DARK_INK;
  fill(pen, colour, left, row.top, x(item.end) - left - 0.5, row.height - 1);
  wide.push(item);
  if (room < 4 * LETTER_WIDTH) return;
  // With little room, `shop.checkout` is `checkout`, and `blocked: lock` is `lock`.
  const name = room < 30 * LETTER_WIDTH ? nameOf(item).replace(/^(\S+: |[\w-]+\.)/, "") : nameOf(item);
  const words = [name, textOf(item), ...marksOf(item).map((mark) => `(${mark})`)].filter(Boolean);
  write(pen, ink, words.join(" "), Math.max(left, 0) + 3, row.top + row.height / 2, room);
};

/** @type {(scene: Scene, row: Row) => void} */
const drawItems = (scene, row) => {
  const { pen, from, to, width, x } = scene;
  const [top, height] = row.kind === "marks" ? [row.top + 2, row.height - 4] : [row.top, row.height - 1];
  const run = { colour: "", left: 0, right: -Infinity };
  const endRun = () => run.colour && fill(pen, run.colour, run.left, top, run.right - run.left, height);
  for (let place = placeAt(row, from); place < row.items.length; place++) {
    const item = row.items[place];
    const [left, colour] = [x(item.start), fillOf(item)];
    if (item.kind === WAIT && left - x(item.start - item.ran) >= 1)
      fill(pen, palette.running, x(item.start - item.ran), top + 4, left - x(item.start - item.ran), height - 8);
    if (item.start > to) break;
    if (x(item.end) - left >= FINEST) {
      if (item.end >= from) drawWide(scene, row, item, colour);
      continue;
    }
    if (colour !== run.colour || left > run.right + 1) {
      endRun();
      Object.assign(run, { colour, left });
    }
    run.right = left + FINEST;
    place = Math.max(place, placeAt(row, item.start + ((to - from) * FINEST) / width) - 1);
  }
  endRun();
};

/**
 * A stroke that many items share has the colour of one, so the failed ones are marked along its foot.
 * @type {(scene: Scene, row: Row) => void}
 */
const drawFailures = ({ pen, from, to, width, x }, { failed, top, height }) => {
  /** @type {(time: number) => number} */
  const firstAfter = (time) => bisect(failed, ({ start }) => start > time);
  for (let place = firstAfter(from); failed[place]?.start <= to; ) {
    fill(pen, palette.failed, x(failed[place].start), top + height - 1 - FAILURE_HEIGHT, FINEST, FAILURE_HEIGHT);
    place = firstAfter(failed[place].start + ((to - from) * FINEST) / width);
  }
};

/**
 * Its scale is that of the values in view.
 * @type {(scene: Scene, row: Row) => void}
 */
const drawCounter = ({ pen, from, to, x, width }, row) => {
  /** @type {{left: number, least: number, most: number, last: number}[]} */
  const columns = [];
  for (let place = placeAt(row, from); row.items[place]?.start <= to; place++) {
    const { start, level, least, most } = row.items[place];
    const left = Math.round(x(start));
    if (columns[columns.length - 1]?.left !== left) columns.push({ left, least: level, most: level, last: level });
    const column = columns[columns.length - 1];
    column.least = Math.min(column.least, least);
    column.most = Math.max(column.most, most);
    column.last = level;
  }
  if (!columns.length) return;
  const [least, most] = [Math.min(...columns.map((each) => each.least)), Math.max(...columns.map((each) => each.most))];
  /** @type {(level: number) => number} */
  const y = (level) => row.top + 2 + (row.height - 6) * (most > least ? (most / 2 - level / 2) / (most / 2 - least / 2) : 0.5);
  pen.beginPath();
  columns.forEach((column, place) => {
    for (const level of [column.least, column.most, column.last]) pen.lineTo(column.left, y(level));
    pen.lineTo(columns[place + 1]?.left ?? x(extent.to), y(column.last));
  });
  pen.strokeStyle = palette.accent;
  pen.stroke();
  const range = [...new Set([least, most])].map((level) => asLevel(level, row.items[0].counter)).join(" to ");
  const left = width - 4 - pen.measureText(range).width;
  if (left > width / 2) write(pen, palette.faint, range, left, row.top - 8, width);
};

/** @type {(scene: Scene, row: Row) => void} */
const drawRow = (scene, row) => {
  const { pen, width } = scene;
  if (row.kind === "counter") return drawCounter(scene, row);
  if (row.items.length) return drawItems(scene, row);
  fill(
    pen,
    row.kind === "process" ? palette.marked : palette.line,
    0,
    row.top + 1,
    width,
    row.kind === "process" ? row.height - 1 : 1,
  );
  write(pen, palette.ink, row.title, 4, row.top + row.height / 2 + 1, width - 8);
};

/** @type {(scene: Scene, colour: string, from: [number, Row | undefined], to: [number, Row | undefined]) => void} */
const drawArrow = ({ pen, x }, colour, [start, above], [end, below]) => {
  if (!above || !below) return;
  const [x0, y0, x1, y1] = [x(start), above.top + above.height / 2, x(end), below.top + below.height / 2];
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.beginPath();
  pen.moveTo(x0, y0);
  for (const turn of [0.45, -0.45]) {
    pen.lineTo(x1, y1);
    pen.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
  }
  pen.strokeStyle = colour;
  pen.stroke();
};

/** @type {(item: Item) => Item[]} its wake-up or its links */
const arrowsOf = (item) => (item.kind === WAIT ? (item.waker ? [item] : []) : (item.parts ?? []).filter(isLink));

/**
 * If too many are in view, only those of the marked items are drawn.
 * @type {(scene: Scene, marked: Item[]) => void}
 */
const drawArrows = (scene, marked) => {
  const inView = scene.wide.length > 20 * MOST_ARROWS ? [] : scene.wide.flatMap(arrowsOf);
  const own = marked.flatMap((item) => [item, ...(item.parts ?? []).slice(0, 20 * MOST_ARROWS)]).flatMap(arrowsOf);
  for (const item of [...own.slice(0, MOST_ARROWS), ...(inView.length > MOST_ARROWS ? [] : inView)]) {
    if (item.kind === WAIT) {
      drawArrow(scene, palette.faint, [item.end, item.waker && rowOfThread.get(item.waker)], [item.end, rowOfItem[item.index]]);
      continue;
    }
    const other = item.linked?.parts?.find((part) => isLink(part) && part.kind !== item.kind && part.linked === item.parent);
    const [out, into] = item.kind === LINK_OUT ? [item, other] : [other, item];
    if (out?.parent && into?.parent)
      drawArrow(scene, palette.accent, [out.start, rowOfItem[out.parent.index]], [into.start, rowOfItem[into.parent.index]]);
  }
};

/** @type {(canvas: HTMLCanvasElement, view: View, scrolled: number, chosen?: Item, cursor?: {item: Item, row: Row}) => void} */
export const drawTracks = (canvas, view, scrolled, chosen, cursor) => {
  const scene = sceneOn(canvas, view);
  const { pen, x, width } = scene;
  const height = canvas.clientHeight;
  const ticks = ticksOf(view.from, view.to, width / 110, TIME_UNITS);
  if (data.thinned.count) fill(pen, palette.panel, 0, 0, x(data.thinned.until), height);
  for (const { v } of ticks) fill(pen, palette.line, Math.round(x(v)), 0, 0.5, height);
  pen.translate(0, -scrolled);
  const shown = [];
  for (let index = rowIndexAt(scrolled); rows[index]?.top < scrolled + height; index++) shown.push(rows[index]);
  for (const row of shown) drawRow(scene, row);
  const marked = [chosen && { item: chosen, row: rowOfItem[chosen.index] }, cursor].flatMap((each) => each ?? []);
  drawArrows(
    scene,
    marked.map(({ item }) => item),
  );
  for (const { item, row } of marked) {
    Object.assign(pen, { lineWidth: 2, strokeStyle: item === chosen ? palette.ink : palette.accent });
    // The outline goes around the thinnest stroke too, or it would hide that one's colour.
    if (row) pen.strokeRect(x(item.start) - 1, row.top, Math.max(x(item.end) - x(item.start), FINEST) + 2, row.height - 1);
  }
  // Last, so that no outline or arrow hides them.
  for (const row of shown) drawFailures(scene, row);
  pen.translate(0, scrolled);
  fill(pen, palette.panel, 0, 0, width, AXIS_HEIGHT);
  if (data.thinned.count) fill(pen, palette.warn, 0, AXIS_HEIGHT - 3, x(data.thinned.until), 3);
  for (const { v, label } of ticks) {
    fill(pen, palette.faint, Math.round(x(v)), 4, 1, AXIS_HEIGHT - 4);
    pen.fillText(label, x(v) + 4, AXIS_HEIGHT / 2);
  }
};

/**
 * A stroke for the slowest request that starts at each place, and over it one for the slowest that failed.
 * @type {(canvas: HTMLCanvasElement, whole: View) => void}
 */
export const drawOverview = (canvas, whole) => {
  const { pen, x } = sceneOn(canvas, whole);
  const height = canvas.clientHeight;
  const requests = spans.filter((span) => !span.parent && !(span.flags & (NO_START | NO_END)));
  const most = longestOf(requests)?.duration || 1;
  for (const [left, column] of groupBy(requests, (span) => Math.floor(x(span.start) / FINEST) * FINEST)) {
    for (const span of [longestOf(column), longestOf(column.filter(({ flags }) => flags & FAILED))]) {
      if (!span) continue;
      const tall = 2 + (height - 6) * Math.sqrt(span.duration / most);
      fill(pen, span.flags & FAILED ? palette.failed : palette.accent, left, height - tall, FINEST - 0.5, tall);
    }
  }
  if (data.thinned.count) fill(pen, palette.warn, 0, 0, x(data.thinned.until), 3);
};
