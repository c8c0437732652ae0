// Which charges belong to some lanes, and what they add up to.

import { cellTime, dollars } from "./format.js";

/** @import { Charge, Lane, Log } from "./log.js" */
/** @import { Range } from "./view.js" */

/** @typedef {{millis: number, unpricedMillis: number, dollars: number}} Usage */

const hour = 3_600_000;

/**
 * A node has all of its time, whoever pays. A Job or a CronJob has that of its pods.
 * @param {Log} log
 * @param {Lane[]} lanes All of one kind.
 */
export function chargesOf(log, lanes) {
  /** @type {Charge[]} */
  const charges = [];
  if (lanes[0]?.kind === "node") {
    for (const node of lanes) {
      charges.push(...node.charges);
      for (const { lane: pod } of node.met) charges.push(...pod.charges.filter((charge) => hostOf(pod, charge) === node));
    }
    return charges;
  }
  const pods = podsOf(log, lanes);
  const ids = new Set(pods.map(({ id }) => id));
  for (const pod of pods) charges.push(...pod.charges);
  for (const cell of log.lanes.node) {
    for (const charge of cell.charges) {
      if (ids.has(charge.pod ?? 0)) charges.push(charge);
    }
  }
  return charges;
}

/**
 * A host that joins again has another lane of the same name, so a charge goes by when it began.
 * @param {Lane} pod
 * @param {Charge} charge
 */
const hostOf = ({ met }, { host, from }) => met.findLast(({ lane }) => lane.name === host && lane.created <= from)?.lane;

/**
 * @param {Log} log
 * @param {Lane[]} lanes
 * @returns {Lane[]}
 */
function podsOf(log, lanes) {
  if (lanes.length === 0 || lanes[0].kind === "pod") return lanes;
  const uids = new Set(lanes.map(({ uid }) => uid));
  return podsOf(log, log.lanes[lanes[0].kind === "job" ? "pod" : "job"].filter(({ owner }) => uids.has(owner)));
}

/**
 * @param {Charge[]} charges
 * @param {Range} range
 * @returns {Usage}
 */
export function usageOf(charges, { from, to }) {
  const usage = { millis: 0, unpricedMillis: 0, dollars: 0 };
  for (const charge of charges) {
    const millis = Math.max(Math.min(charge.to, to) - Math.max(charge.from, from), 0);
    usage.millis += millis;
    if (charge.unpriced) usage.unpricedMillis += millis;
    else usage.dollars += (charge.hourly * millis) / hour;
  }
  return usage;
}

/**
 * Time without a price is never shown as free.
 * @param {Usage} usage
 */
export function priceText(usage) {
  if (usage.unpricedMillis === 0) return dollars(usage.dollars);
  return usage.dollars === 0 ? "unknown" : `${dollars(usage.dollars)} + unknown`;
}

/** @param {Usage} usage */
export const costText = (usage) => (usage.millis === 0 ? "no cell time" : `${priceText(usage)} for ${cellTime(usage.millis)} of cell time`);
