// The list of lanes. Only the rows in sight are in the document, however many there are.

import { drawBars, rowHeight } from "./bars.js";
import { exists } from "./census.js";
import { byId, changes, find, make, printable, setText } from "./dom.js";
import { count, number } from "./format.js";
import { nouns } from "./kinds.js";
import { stepAt } from "./log.js";
import { clamp, lastWhere } from "./numbers.js";
import { isBad, statusOf, swatch } from "./stages.js";

/** @import { Census } from "./census.js" */
/** @import { Lane, Step } from "./log.js" */
/** @import { View } from "./view.js" */

/** So many rows beyond each edge keep a scroll from showing a gap. */
const spare = 8;

/**
 * @param {View} view
 * @param {() => void} redraw
 */
export function lanes(view, redraw) {
  const list = byId("lanes");
  /** @type {Lane[]} */
  let rows = [];
  /** @type {Map<Lane, ReturnType<typeof row>>} A row keeps its element, for the pointer and for screen readers. */
  let inSight = new Map();

  list.style.setProperty("--row", `${rowHeight}px`);
  list.onscroll = redraw;
  list.onkeydown = (event) => {
    const at = view.selected ? rows.indexOf(view.selected) : -1;
    const page = Math.floor(list.clientHeight / rowHeight);
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (move === undefined || rows.length === 0) return;
    event.preventDefault();
    const to = at < 0 && Number.isFinite(move) ? Math.ceil(list.scrollTop / rowHeight) : at + move;
    view.set({ selected: rows[clamp(to, 0, rows.length - 1)] });
  };

  const [filterChanged, selectionChanged, sightChanged] = [changes(), changes(), changes()];

  /**
   * Takes new rows, and keeps the one at the top where it is.
   * @param {Lane[]} next
   * @param {boolean} filtered Whether the filters have changed.
   */
  function replaceRows(next, filtered) {
    const { scrollTop } = list;
    const top = rows[Math.floor(scrollTop / rowHeight)];
    byId("extent").style.height = `${next.length * rowHeight}px`;
    if (filtered) list.scrollTop = 0;
    else if (top && scrollTop > 0) {
      const moved = lastWhere(next, (lane) => lane.id > top.id) + 1 - Math.floor(scrollTop / rowHeight);
      if (moved !== 0) list.scrollTop = scrollTop + moved * rowHeight;
    }
    rows = next;
  }

  /** @param {number} index */
  function reveal(index) {
    if (index >= 0) list.scrollTop = clamp(list.scrollTop, (index + 1) * rowHeight - list.clientHeight, index * rowHeight);
  }

  return (/** @type {Census} */ census) => {
    const { selected, kind, moment } = view;
    const filtered = filterChanged(kind, view.filters, view.selector);
    if (filtered || census.rows !== rows) replaceRows(census.rows, filtered);
    if ((selectionChanged(selected?.id) || filtered) && selected) reveal(rows.indexOf(selected));

    const first = Math.max(Math.floor(list.scrollTop / rowHeight) - spare, 0);
    const shown = rows.slice(first, first + Math.ceil(list.clientHeight / rowHeight) + 2 * spare);
    inSight = new Map(shown.map((lane) => [lane, inSight.get(lane) ?? row(lane, view)]));
    const elements = [...inSight].map(([lane, { element, show }], i) => {
      show(stepAt(lane, moment.seq), lane.kind === "resourcequota" ? census.waiting.get(lane.path)?.length : 0);
      Object.assign(element, { ariaSelected: String(lane === selected), ariaPosInSet: first + i + 1, ariaSetSize: rows.length });
      return element;
    });
    if (sightChanged(...shown)) byId("rows").replaceChildren(...elements);
    byId("sheet").style.top = `${first * rowHeight}px`;
    drawBars(find("bars", HTMLCanvasElement), view, shown);

    byId("timeline").dataset.kind = kind;
    const noun = nouns[kind];
    list.ariaLabel = `The ${noun}s`;
    list.setAttribute("aria-activedescendant", (selected && inSight.get(selected)?.element.id) ?? "");
    setText(byId("shown"), `${count(rows.length, noun)}, newest first`);
    byId("empty").hidden = rows.length > 0 || view.status.loading;
    const anyAtAll = view.log.lanes[kind].length > 0;
    setText(byId("empty"), anyAtAll ? `No ${noun} passes the filters at this moment.` : `There has been no ${noun} yet.`);
  };
}

/** @param {Lane} lane */
export function nameOf({ namespace, name }) {
  const own = make("span", "own", name);
  return namespace ? [make("span", "namespace", namespace), make("span", "slash", "/"), own] : [own];
}

/**
 * @param {Lane} lane
 * @param {View} view
 */
function row(lane, view) {
  const name = make("span", "name", ...nameOf(lane));
  const element = make("div", "row", name, make("span", "status"));
  name.title = lane.path;
  Object.assign(element, { id: `lane-${lane.id}`, role: "option" });
  element.onclick = () => view.set({ selected: lane });
  element.ondblclick = () => view.fit();

  const changed = changes();
  /**
   * @param {Step | undefined} step
   * @param {number} waiting How many pods wait for a quota.
   */
  function show(step, waiting = 0) {
    if (!changed(step, waiting)) return;
    element.classList.toggle("absent", !exists(step));
    element.lastChild?.replaceWith(step ? status(lane, step, waiting) : make("span", "status", "Not yet created"));
  }
  return { element, show };
}

/**
 * @param {Lane} lane
 * @param {Step} step
 * @param {number} waiting
 */
function status({ kind }, step, waiting) {
  const { look, name, reason } = statusOf(kind, step);
  const { progress } = step.state;
  const whole = reason ? `${name}: ${reason}` : name;
  let text = exists(step) ? whole : name;
  if (waiting > 0) text = `${name}: ${number(waiting)} waiting`;
  else if (progress?.completions && exists(step)) text = `${name} ${number(progress.succeeded)}/${number(progress.completions)}`;
  else if (name === "Running") text = reason || name; // "Running: CrashLoopBackOff" would lose the part that matters.
  const element = make("span", isBad(step.state) ? "status bad" : "status", swatch(look), text);
  element.title = printable(whole);
  return element;
}
