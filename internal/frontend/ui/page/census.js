// Which lanes pass the filters at the moment shown, and how many are in each stage.

import { stepAt } from "./log.js";

/** @import { Kind, Lane, Step } from "./log.js" */
/** @import { Look } from "./stages.js" */
/** @import { View } from "./view.js" */

/**
 * @typedef {object} Census
 * @property {Lane[]} matching Those that pass the text and the namespace.
 * @property {Map<Look, number>} counts Of those, by stage.
 * @property {Lane[]} rows Those that pass every filter, newest first.
 * @property {Record<Kind, number>} existing Of all lanes.
 */

/** @param {Step | undefined} step */
export const exists = (step) => step !== undefined && step.look.life !== "gone";

/**
 * @param {View} view
 * @returns {Census}
 */
export function takeCensus(view) {
  const { seq } = view.moment;
  const words = view.text.toLowerCase().split(/\s+/).filter(Boolean);
  /** @type {Census} */
  const census = { matching: [], counts: new Map(), rows: [], existing: { pod: 0, node: 0 } };
  for (const lane of view.log.byId.values()) {
    const step = stepAt(lane, seq);
    if (exists(step)) census.existing[lane.kind]++;
    if (lane.kind !== view.kind || (lane.namespace && view.namespace && lane.namespace !== view.namespace)) continue;
    if (!words.every((word) => mentions(lane, step, word))) continue;
    census.matching.push(lane);
    if (step) census.counts.set(step.look, (census.counts.get(step.look) ?? 0) + 1);
    const inStage = view.stages.length === 0 || (step !== undefined && view.stages.includes(step.look));
    if (inStage && (exists(step) || !view.onlyExisting)) census.rows.push(lane);
  }
  census.rows.reverse();
  return census;
}

/**
 * A UID counts only from its start, and only for a long word, as a short one would match many by chance.
 * @param {Lane} lane
 * @param {Step | undefined} step
 * @param {string} word
 */
function mentions(lane, step, word) {
  if (lane.path.includes(word) || (word.length >= 8 && lane.uid?.startsWith(word))) return true;
  return step !== undefined && (step.peer.includes(word) || step.state.reason.toLowerCase().includes(word));
}
