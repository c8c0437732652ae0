// The lanes, as the server has folded them. Nothing here works out a state; it only looks one up.

import { lastWhere } from "./numbers.js";
import { lookOf } from "./stages.js";

/** @import { Kind } from "./kinds.js" */
/** @import { Look } from "./stages.js" */

/**
 * sight.go, lane.go, charges.go and feed.go say what these mean.
 * @typedef {{seq: number, time: number}} Moment
 * @typedef {{completions: number, succeeded: number, active: number, failed: number, failedIndexes: number}} Progress
 * @typedef {{stage: string, phase: string, reason: string, ready: boolean, restarts: number, expired?: boolean,
 *   quota?: string, progress?: Progress}} State
 * @typedef {{id: number, kind: Kind, namespace?: string, name: string, uid?: string, created: number, by?: string,
 *   owner?: string, origin?: string, index?: number}} Identity
 * @typedef {{from: number, to: number, hourly: number, unpriced?: boolean, payer: string, pod?: number, host?: string}} Charge
 * @typedef {{lost: string, loading: boolean, percent: number, notices?: string[]}} Status
 * @typedef {{status: Status, now: number, start?: Moment, lanes?: Identity[], states?: State[], peers?: string[],
 *   labels?: string[], charges?: Record<string, Charge[]>, changes?: number[]}} Update
 */

/**
 * A lane from one commit on. Its place is that commit's among those after the start, or else -1.
 * @typedef {Moment & {place: number, state: State, look: Look, peer: string, labels: string}} Step
 */

/**
 * @typedef {object} Life
 * @property {string} path
 * @property {Step[]} steps
 * @property {number} lastSeq
 * @property {{seq: number, lane: Lane}[]} met The nodes that a pod has been on, or the pods that a node has had, oldest first.
 * @property {Charge[]} charges All of a cell's time, or a pod's time on priced hosts.
 * @typedef {Identity & Life} Lane
 */

export class Log {
  /** @type {Record<Kind, Lane[]>} Oldest first. */
  lanes = { pod: [], node: [], job: [], cronjob: [], resourcequota: [] };
  /** @type {Map<number, Lane>} */
  byId = new Map();
  /** @type {Map<string | undefined, Lane>} The Jobs and CronJobs, by their UIDs. */
  owners = new Map();
  /** @type {Set<string>} */
  namespaces = new Set();
  /** @type {Set<string>} */
  users = new Set();
  /** @type {number[]} The times of the commits after the start. */
  times = [];
  /** @type {number[]} Their sequences. */
  #seqs = [];
  /** @type {Map<string, Lane>} The latest node of each name. */
  #nodes = new Map();

  /** @param {Moment} start */
  constructor(start) {
    this.start = start;
  }

  /** @param {Update} update */
  apply({ lanes = [], states = [], peers = [], labels = [], charges = {}, changes = [] }) {
    for (const identity of lanes.toSorted((a, b) => a.id - b.id)) this.#add(identity);
    let seq = 0;
    let time = 0;
    for (let i = 0; i < changes.length; i += 6) {
      seq += changes[i];
      time += changes[i + 1];
      const place = seq > this.start.seq ? this.#seqs.length : -1;
      if (place >= 0) {
        this.#seqs.push(seq);
        this.times.push(time);
      }
      const lane = this.#lane(changes[i + 2]);
      const state = states[changes[i + 3]];
      const look = lookOf(lane.kind, state);
      this.#extend(lane, { seq, time, place, state, look, peer: peers[changes[i + 4]], labels: labels[changes[i + 5]] });
    }
    for (const [id, all] of Object.entries(charges)) this.#lane(Number(id)).charges = all;
  }

  /** @param {number} id */
  #lane(id) {
    return /** @type {Lane} */ (this.byId.get(id));
  }

  /** @param {Identity} identity */
  #add({ id, kind, namespace, name, uid, created, by, owner, origin, index }) {
    const path = namespace ? `${namespace}/${name}` : name;
    /** @type {Lane} All get the same fields, which keeps a walk over many fast. */
    const lane = { id, kind, namespace, name, uid, created, by, owner, origin, index, path, steps: [], lastSeq: 0, met: [], charges: [] };
    this.lanes[kind].push(lane);
    this.byId.set(id, lane);
    if (namespace) this.namespaces.add(namespace);
    if (by) this.users.add(by);
    if (kind === "job" || kind === "cronjob") this.owners.set(uid, lane);
    if (kind === "node" && !this.#nodes.has(name)) this.#nodes.set(name, lane);
  }

  /**
   * @param {Lane} lane
   * @param {Step} step
   */
  #extend(lane, step) {
    const last = lane.steps.at(-1);
    lane.lastSeq = step.seq;
    if (last?.state === step.state && last.peer === step.peer && last.labels === step.labels) return;
    lane.steps.push(step);
    if (lane.kind === "node") this.#nodes.set(lane.name, lane);
    // A waiting pod may name a node that it has yet to get.
    const node = lane.kind === "pod" && step.state.stage !== "Waiting" ? this.#nodes.get(step.peer) : undefined;
    // A host may have joined again under its name since the pod came to it.
    if (!node || (last?.peer === step.peer && last.state.stage !== "Waiting") || lane.met.some((each) => each.lane === node)) return;
    lane.met.push({ seq: step.seq, lane: node });
    node.met.push({ seq: step.seq, lane });
  }

  get end() {
    return this.#moment(this.#seqs.length - 1);
  }

  /**
   * @param {number} time
   * @returns {Moment}
   */
  atTime(time) {
    return { seq: this.#moment(lastWhere(this.times, (each) => each <= time)).seq, time };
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
    return index < 0 ? this.start : { seq: this.#seqs[index], time: this.times[index] };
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
