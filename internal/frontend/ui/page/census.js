// Which lanes pass the filters at the moment shown, and how many are in each stage.

import { testOf } from "./filters.js";
import { stepAt } from "./log.js";
import { selects } from "./selector.js";
import { outcomeLook } from "./stages.js";

/** @import { Kind } from "./kinds.js" */
/** @import { Lane, Step } from "./log.js" */
/** @import { Look } from "./stages.js" */
/** @import { View } from "./view.js" */

/**
 * @typedef {object} Census
 * @property {Lane[]} matching Those that pass all filters but the stages and the existence.
 * @property {Map<Look, number>} counts Of those, by stage. One that has an outcome also counts under that.
 * @property {Lane[]} rows Those that pass every filter, newest first.
 * @property {Record<Kind, number>} existing Of all lanes.
 * @property {Map<string, Lane[]>} waiting The pods that wait for each quota, by its path, oldest first.
 */

/** @param {Step | undefined} step */
export const exists = (step) => step !== undefined && step.look.life !== "gone";

/**
 * A list that has not changed stays the same array, so that what was worked out from it can stay too.
 * @param {View} view
 * @param {Census} [earlier]
 * @returns {Census}
 */
export function takeCensus(view, earlier) {
  const { seq } = view.moment;
  const { stages, onlyExisting } = view.filters;
  const requirements = view.selector.value ?? [];
  const passes = testOf(view.filters);
  const existing = { pod: 0, node: 0, job: 0, cronjob: 0, resourcequota: 0 };
  /** @type {Census} */
  const census = { matching: [], counts: new Map(), rows: [], existing, waiting: new Map() };

  /**
   * Counts a lane under a look, and says whether the user has chosen that.
   * @param {Look | undefined} look
   */
  function count(look) {
    if (!look) return false;
    census.counts.set(look, (census.counts.get(look) ?? 0) + 1);
    return stages.includes(look.name);
  }

  for (const lane of view.log.byId.values()) {
    const step = stepAt(lane, seq);
    if (exists(step)) existing[lane.kind]++;
    if (step?.state.quota) enqueue(census.waiting, `${lane.namespace}/${step.state.quota}`, lane);
    if (lane.kind !== view.kind || !passes(lane, step) || !selects(requirements, (step ?? lane.steps[0]).labels)) continue;
    census.matching.push(lane);
    const inStage = count(step?.look);
    if (onlyExisting && !exists(step)) continue;
    const outcome = step && outcomeLook(lane.kind, step.state);
    const inOutcome = outcome !== step?.look && count(outcome);
    if (stages.length === 0 || inStage || inOutcome) census.rows.push(lane);
  }
  return { ...census, matching: unlessSame(census.matching, earlier?.matching), rows: unlessSame(census.rows.reverse(), earlier?.rows) };
}

/**
 * @param {Lane[]} lanes
 * @param {Lane[] | undefined} earlier
 */
function unlessSame(lanes, earlier) {
  return earlier?.length === lanes.length && lanes.every((lane, i) => lane === earlier[i]) ? earlier : lanes;
}

/**
 * @param {Census["waiting"]} waiting
 * @param {string} quota
 * @param {Lane} pod
 */
function enqueue(waiting, quota, pod) {
  const queue = waiting.get(quota) ?? [];
  queue.push(pod);
  waiting.set(quota, queue);
}
