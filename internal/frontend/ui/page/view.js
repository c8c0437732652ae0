// What the user has chosen to look at: which lanes, which stretch of time, and which moment.

import { noFilters } from "./filters.js";
import { stamp } from "./format.js";
import { Log } from "./log.js";

/** @import { Answer } from "./api.js" */
/** @import { Filters } from "./filters.js" */
/** @import { Kind } from "./kinds.js" */
/** @import { Lane, Moment, Status, Update } from "./log.js" */
/** @import { Requirement } from "./selector.js" */

/** @typedef {{from: number, to: number}} Range */

const minSpan = 20;
/** The present may be a tick behind. */
const tickSlack = 2000;

export class View {
  log = new Log({ seq: 0, time: 0 });
  /** @type {Status} */
  status = { lost: "", loading: true, percent: 0 };
  /** Holds once the log has been read. */
  loaded = false;
  /** The present, by the controller's clock. It moves in ticks, so that most frames have the range of the last. */
  now = Date.now();
  /** The controller's time when performance.now() was 0. */
  #epoch = performance.timeOrigin;
  /** Says why the page cannot show what the user has asked for. */
  problem = "";

  /** @type {Kind} */
  kind = "pod";
  filters = noFilters;
  /** @type {Answer<Requirement[]>} The filters' label selector, as the server has parsed it. */
  selector = {};
  charts = /** @type {const} */ (["count", "cost", "time"]);
  /** @type {View["charts"][number]} */
  chart = "count";
  /** @type {Lane | undefined} */
  selected;
  /** @type {Moment | undefined} Unset while the view is live. */
  past;
  /** @type {{span: number, to?: number} | undefined} Without an end it keeps up with the present. */
  #zoom;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {Partial<Pick<View, "status" | "kind" | "filters" | "selector" | "chart" | "problem" | "selected" | "past">>} choices */
  set(choices) {
    Object.assign(this, choices);
    this.#onChange();
  }

  /** @param {Partial<Filters>} changes */
  filter(changes) {
    this.set({ filters: { ...this.filters, ...changes } });
  }

  /** @param {Update} update */
  receive(update) {
    if (update.start) this.log = new Log(update.start);
    this.log.apply(update);
    if (update.start) this.#carryOver();
    this.#epoch = update.now - performance.now();
    if (!this.loaded) this.now = update.now;
    this.status = update.status;
    this.loaded ||= !update.status.loading;
    this.tick();
  }

  /** Keeps the selection and the moment, as far as a new log has them. */
  #carryOver() {
    const { selected, past, log } = this;
    const same = selected && log.byId.get(selected.id);
    this.selected = same?.path === selected?.path && same?.uid === selected?.uid ? same : undefined;
    if (past && past.seq > log.end.seq) this.past = undefined;
    else if (past && past.time < log.start.time) this.past = log.start;
  }

  /** Moves the present on, unless what happens in it is not known. */
  tick() {
    this.now = Math.max(this.status.lost ? this.now : Math.round(this.#epoch + performance.now()), this.log.end.time);
    this.#onChange();
  }

  /** @returns {Moment} */
  get moment() {
    return this.past ?? { seq: this.log.end.seq, time: this.now };
  }

  /** @returns {Range} */
  get whole() {
    return { from: Math.min(this.log.start.time || this.now - 60_000, this.now - minSpan), to: this.now };
  }

  get zoomed() {
    return this.#zoom;
  }

  /** @returns {Range} */
  get range() {
    if (!this.#zoom) return this.whole;
    const { span, to = this.now } = this.#zoom;
    const from = Math.max(to - span, this.whole.from);
    return { from, to: Math.min(from + span, this.now) };
  }

  /** @param {Range} range */
  show({ from, to }) {
    const span = Math.max(to - from, minSpan);
    const end = Math.max(to, this.whole.from + span); // An address may name any time, even one at the edge of what a Date holds.
    this.#zoom = span >= this.now - this.whole.from ? undefined : { span, to: end < this.now ? end : undefined };
    this.#onChange();
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} [around] The time that stays in its place.
   */
  zoom(factor, around = this.moment.time) {
    const { from, to } = this.range;
    const fixed = around < from || around > to ? (from + to) / 2 : around;
    const scale = Math.max(factor, minSpan / (to - from));
    this.show({ from: fixed - (fixed - from) * scale, to: fixed + (to - fixed) * scale });
  }

  /** @param {number} share Of the range, by which to move it on. */
  pan(share) {
    const { from, to } = this.range;
    if (this.#zoom) this.show({ from: from + (to - from) * share, to: to + (to - from) * share });
  }

  /** Zooms to the selected lane, up to where it stopped changing for good. */
  fit() {
    if (!this.selected) return;
    const { steps } = this.selected;
    const to = steps[steps.findLastIndex((step) => step.look.life === "busy") + 1]?.time ?? this.now;
    const margin = Math.max(Math.round((to - steps[0].time) / 20), minSpan / 2);
    this.show({ from: steps[0].time - margin, to: to + margin });
  }

  /**
   * Goes to a moment, and brings it into the range.
   * @param {Moment | undefined} moment Unset for the present.
   */
  travel(moment) {
    this.set({ past: moment });
    const { from, to } = this.range;
    const { time } = this.moment;
    if (time < from || time > to) this.pan((time - (from + to) / 2) / (to - from));
  }

  /** @param {number} time */
  travelToTime(time) {
    this.travel(time >= this.now ? undefined : this.log.atTime(Math.max(time, this.whole.from)));
  }

  /**
   * Goes to a commit or a time, or as near as it can. It gives what was wrong, or else "".
   * @param {{seq: number} | {time: number}} place
   */
  goTo(place) {
    const { start, end } = this.log;
    const bySeq = "seq" in place;
    if (!bySeq && Number.isNaN(place.time)) return "The moment is neither a commit nor a time.";
    if (bySeq) this.travel(this.log.atSeq(place.seq));
    else this.travelToTime(place.time);
    if (bySeq ? place.seq < start.seq : place.time < start.time) return `The timeline starts later, at ${stamp(start.time)}.`;
    if (bySeq && place.seq > end.seq) return `The timeline's last commit is ${end.seq}.`;
    return !bySeq && place.time > this.now + tickSlack ? "That time has yet to come." : "";
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const { seq, time } = this.moment;
    const last = this.log.atSeq(seq);
    if (direction < 0) this.travel(last.time < time ? last : this.log.atSeq(seq, -1));
    else this.travel(seq < this.log.end.seq ? this.log.atSeq(seq, 1) : undefined);
  }

  /** @param {Kind} kind */
  showKind(kind) {
    if (kind !== this.kind) this.set({ kind, filters: { ...this.filters, stages: [] }, selected: undefined });
  }

  /**
   * Lists a kind under just these filters.
   * @param {Kind} kind
   * @param {Partial<Filters>} filters
   */
  list(kind, filters) {
    this.set({ kind, filters: { ...noFilters, ...filters }, selector: {}, selected: undefined });
  }

  /**
   * Selects a lane, and lifts the filters, which were meant for other lanes and could hide it.
   * @param {Lane} lane
   */
  reveal(lane) {
    this.list(lane.kind, {});
    this.set({ selected: lane });
  }
}
