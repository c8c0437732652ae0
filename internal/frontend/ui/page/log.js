// The lanes, as the server has folded them. Nothing here works out a state; it only looks one up.

import { lastWhere } from "./numbers.js";
import { lookOf } from "./stages.js";

/** @import { Look } from "./stages.js" */

/**
 * @typedef {"pod" | "node"} Kind
 * @typedef {{seq: number, time: number}} Moment
 * @typedef {{stage: string, phase: string, reason: string, ready: boolean, restarts: number}} State
 * @typedef {Moment & {state: State, look: Look, peer: string}} Step A lane from one commit on.
 * @typedef {{id: number, kind: Kind, namespace?: string, name: string, uid?: string}} Identity
 * @typedef {Identity & {path: string, steps: Step[], lastSeq: number}} Lane
 * @typedef {{lost: string, loading: boolean, percent: number, notices?: string[]}} Status
 */

/**
 * feed.go says what these mean.
 * @typedef {{status: Status, start?: Moment, lanes?: Identity[], states?: State[], peers?: string[], changes?: number[]}} Update
 */

export class Log {
  /** @type {Record<Kind, Lane[]>} Oldest first. */
  lanes = { pod: [], node: [] };
  /** @type {Map<number, Lane>} */
  byId = new Map();
  /** @type {Set<string>} */
  namespaces = new Set();
  /** @type {number[]} The commits after the start, with their times in #times. */
  #seqs = [];
  /** @type {number[]} */
  #times = [];

  /** @param {Moment} start */
  constructor(start) {
    this.start = start;
  }

  /** @param {Update} update */
  apply({ lanes = [], states = [], peers = [], changes = [] }) {
    for (const { id, kind, namespace, name, uid } of lanes.toSorted((a, b) => a.id - b.id)) {
      const lane = { id, kind, namespace, name, uid, path: namespace ? `${namespace}/${name}` : name, steps: [], lastSeq: 0 };
      this.lanes[kind].push(lane);
      this.byId.set(id, lane);
      if (namespace) this.namespaces.add(namespace);
    }
    let [seq, time] = [0, 0];
    for (let i = 0; i < changes.length; i += 5) {
      seq += changes[i];
      time += changes[i + 1];
      const lane = /** @type {Lane} */ (this.byId.get(changes[i + 2]));
      const [state, peer, last] = [states[changes[i + 3]], peers[changes[i + 4]], lane.steps.at(-1)];
      if (last?.state !== state || last.peer !== peer) lane.steps.push({ seq, time, state, peer, look: lookOf(lane.kind, state) });
      lane.lastSeq = seq;
      if (seq > this.start.seq) {
        this.#seqs.push(seq);
        this.#times.push(time);
      }
    }
  }

  get end() {
    return this.#moment(this.#seqs.length - 1);
  }

  /**
   * @param {number} time
   * @returns {Moment}
   */
  atTime(time) {
    return { seq: this.#moment(lastWhere(this.#times, (each) => each <= time)).seq, time };
  }

  /**
   * Gives the commit that is so many after the one at a sequence.
   * @param {number} seq
   */
  atSeq(seq, offset = 0) {
    return this.#moment(Math.min(lastWhere(this.#seqs, (each) => each <= seq) + offset, this.#seqs.length - 1));
  }

  /**
   * @param {number} index
   * @returns {Moment}
   */
  #moment(index) {
    return index < 0 ? this.start : { seq: this.#seqs[index], time: this.#times[index] };
  }
}

/**
 * Gives undefined for a lane that had not begun.
 * @param {Lane} lane
 * @param {number} seq
 * @returns {Step | undefined}
 */
export function stepAt(lane, seq) {
  const index = lastWhere(lane.steps, (step) => step.seq <= seq);
  return index < 0 ? undefined : lane.steps[index];
}
