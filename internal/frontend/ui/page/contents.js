// The part of the panel that differs by kind: a pod's files, a Job's indexes, a CronJob's runs or a quota's limits.

import { ask, laneReader } from "./api.js";
import { byId, changes, make, setText } from "./dom.js";
import { treesOf } from "./files.js";
import { indexGrid, progressOf } from "./indexes.js";
import { quotaOf } from "./quota.js";
import { runsOf } from "./runs.js";

/** @import { Answer } from "./api.js" */
/** @import { Census } from "./census.js" */
/** @import { Tree } from "./files.js" */
/** @import { Lane, Step } from "./log.js" */
/** @import { Limit } from "./quota.js" */
/** @import { Runs } from "./runs.js" */
/** @import { View } from "./view.js" */

/**
 * contents.go says what these mean.
 * @typedef {{trees?: Tree[], indexes?: string, runs?: Runs, limits?: Limit[]}} Contents
 */

const titles = { pod: "Files", node: "", job: "Progress", cronjob: "Runs", resourcequota: "Limits" };
const minute = 60_000;

/**
 * @param {View} view
 * @param {() => void} redraw
 */
export function contents(view, redraw) {
  /** @type {(lane: Lane, signal: AbortSignal) => Promise<Answer<Contents>>} */
  const read = (lane, signal) => ask(`lanes/${lane.id}/contents`, { seq: view.moment.seq, time: Math.round(view.moment.time) }, signal);
  const contentsOf = laneReader(view, redraw, read);
  const gridOf = indexGrid(view);
  const changed = changes();

  /**
   * @param {Lane} lane
   * @param {Step} step
   * @param {Contents} contents
   * @param {Lane[]} waiting
   * @returns {Node[]}
   */
  function partsOf(lane, step, { trees = [], indexes, runs, limits }, waiting) {
    if (lane.kind === "job") return [...progressOf(view, lane, step), ...(indexes === undefined ? [] : [gridOf(lane, step, indexes)])];
    if (runs) return runsOf(view, runs);
    if (limits) return quotaOf(view, lane, limits, waiting);
    return treesOf(lane, trees);
  }

  return (/** @type {Lane} */ lane, /** @type {Step | undefined} */ step, /** @type {Census} */ census) => {
    const { seq, time } = view.moment;
    // The next runs move on with the time, by whole minutes.
    const version = [Math.min(seq, lane.lastSeq), lane.kind === "cronjob" ? Math.floor(time / minute) : 0];
    const { value = {}, problem } = step && lane.kind !== "node" ? contentsOf(lane, ...version) : {};
    const waiting = (lane.kind === "resourcequota" && census.waiting.get(lane.path)) || [];
    // Going by the text leaves open a list of files that has not changed.
    if (!changed(lane, lane.kind === "job" && step, JSON.stringify(value), problem, waiting.map(({ id }) => id).join())) return;
    const parts = step ? partsOf(lane, step, value, waiting) : [];
    if (problem) parts.push(make("p", "note", `This cannot be read: ${problem}.`));
    byId("contents").replaceChildren(...parts);
    byId("contents-section").hidden = parts.length === 0;
    setText(byId("contents-title"), titles[lane.kind]);
  };
}
