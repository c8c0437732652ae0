// The layers of the chart: an amount for each column of pixels.

import { clamp, lastWhere } from "./numbers.js";

/** @import { Charge, Lane, Log } from "./log.js" */
/** @import { Look } from "./stages.js" */
/** @import { Range } from "./view.js" */

/** @typedef {{colour: string, amounts: Float64Array}} Layer */

/**
 * Counts the lanes in each stage. It walks every commit, and gives each column its fullest moment, so no peak is lost
 * between two pixels.
 * @param {Log} log
 * @param {Lane[]} lanes
 * @param {Look[]} stages
 * @param {Range} range
 * @param {number} width
 * @returns {Layer[]}
 */
export function tallyStages({ times }, lanes, stages, { from, to }, width) {
  const { counts, left, entered } = movesOf(lanes, stages, times.length);
  const layers = stages.map(({ colour }) => ({ colour, amounts: new Float64Array(width) }));
  let total = counts.reduce((sum, count) => sum + count, 0);
  let next = 0;

  function take() {
    if (left[next] >= 0) {
      counts[left[next]]--;
      total--;
    }
    if (entered[next] >= 0) {
      counts[entered[next]]++;
      total++;
    }
    next++;
  }

  /** @param {number} x */
  function keep(x) {
    layers.forEach(({ amounts }, i) => (amounts[x] = counts[i]));
    return total;
  }

  const first = lastWhere(times, (time) => time < from) + 1;
  while (next < first) take();
  for (let x = 0; x < width; x++) {
    const end = x === width - 1 ? to : from + ((to - from) * (x + 1)) / width;
    let most = keep(x);
    while (next < times.length && times[next] <= end) {
      take();
      if (total > most) most = keep(x);
    }
  }
  return layers;
}

/**
 * Gives the counts at the log's start, and for each later commit the stage that its lane has left and has entered, or -1.
 * @param {Lane[]} lanes
 * @param {Look[]} stages
 * @param {number} commits
 */
function movesOf(lanes, stages, commits) {
  const counts = new Int32Array(stages.length);
  const left = new Int8Array(commits).fill(-1);
  const entered = new Int8Array(commits).fill(-1);
  for (const { steps } of lanes) {
    let before = -1;
    for (const { place, look } of steps) {
      const stage = stages.indexOf(look);
      if (place >= 0) {
        left[place] = before;
        entered[place] = stage;
      } else if (stage >= 0) counts[stage]++;
      before = stage;
    }
  }
  return { counts, left, entered };
}

/**
 * Gives the mean of a rate over each column, so that the area under it is the total.
 * @param {Charge[]} charges
 * @param {(charge: Charge) => number} rateOf
 * @param {Range} range
 * @param {number} width
 */
export function tallyRate(charges, rateOf, { from, to }, width) {
  const steps = new Float64Array(width + 2);

  /**
   * @param {number} time
   * @param {number} rise
   */
  function step(time, rise) {
    const x = clamp(((time - from) / (to - from)) * width, 0, width);
    const column = Math.floor(x);
    steps[column] += rise * (column + 1 - x);
    steps[column + 1] += rise * (x - column);
  }

  for (const charge of charges) {
    step(charge.from, rateOf(charge));
    step(charge.to, -rateOf(charge));
  }
  let sum = 0;
  return steps.slice(0, width).map((rise) => {
    sum += rise;
    return sum < 1e-9 ? 0 : sum; // Rounding leaves a little behind.
  });
}
