// The chart above the slider: how many lanes were under way at each time, or what they cost, in layers.

import { bill } from "./bill.js";
import { Surface } from "./canvas.js";
import { byId, changes, find, setText } from "./dom.js";
import { count, dollars } from "./format.js";
import { nouns } from "./kinds.js";
import { looks } from "./stages.js";
import { tallyRate, tallyStages } from "./tally.js";

/** @import { Payer } from "./bill.js" */
/** @import { Census } from "./census.js" */
/** @import { Charge, Lane } from "./log.js" */
/** @import { Look } from "./stages.js" */
/** @import { Layer } from "./tally.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function chart(view) {
  const canvas = find("chart", HTMLCanvasElement);
  const showBill = bill(view);
  const changed = changes();
  /** @type {Layer[]} */
  let layers = [];

  return (/** @type {Census} */ census) => {
    const payers = showBill(census);
    const surface = new Surface(canvas, view);
    const { log, range, filters } = view;
    if (changed(log, log.end.seq, payers ?? census.matching, filters.stages, range.from, range.to, surface.width)) {
      layers = payers ? costLayers(view, payers, surface.width) : stageLayers(view, census.matching, surface.width);
    }
    const totals = new Float64Array(surface.width);
    for (const { amounts } of layers) totals.forEach((_, x) => (totals[x] += amounts[x]));
    const peak = Math.max(0, ...totals);
    setText(byId("peak"), captionOf(view, payers, peak));

    // Each layer is drawn from its top to the floor, and the next one over it.
    for (const { colour, amounts } of layers) {
      surface.pen.fillStyle = surface.colour(colour);
      totals.forEach((total, x) => {
        const height = Math.ceil((total / peak) * surface.height);
        if (amounts[x] > 0) surface.pen.fillRect(x, surface.height - height, 1, height);
        totals[x] -= amounts[x];
      });
    }
    surface.drawCursor();
  };
}

/** @param {Look} look */
const isSteady = ({ name }) => name === "Running" || name === "Claimed";

/**
 * The steadiest stage goes at the bottom.
 * @param {View} view
 * @param {Lane[]} lanes
 * @param {number} width
 */
function stageLayers({ log, kind, range, filters: { stages } }, lanes, width) {
  const chosen = looks[kind].filter(({ name }) => stages.length === 0 || stages.includes(name));
  const busy = chosen.filter((look) => look.life === "busy").sort((a, b) => Number(isSteady(a)) - Number(isSteady(b)));
  return tallyStages(log, lanes, busy, range, width);
}

/**
 * @param {View} view
 * @param {Payer[]} payers
 * @param {number} width
 */
function costLayers({ chart, range }, payers, width) {
  const rateOf = (/** @type {Charge} */ { hourly }) => (chart === "cost" ? hourly : 1);
  return payers.map(({ colour, charges }) => ({ colour, amounts: tallyRate(charges, rateOf, range, width) })).reverse();
}

/**
 * @param {View} view
 * @param {Payer[] | undefined} payers
 * @param {number} peak
 */
function captionOf({ kind, chart }, payers, peak) {
  if (!payers) return peak > 0 ? `Up to ${count(peak, nouns[kind])} at once` : "";
  if (chart === "time") return peak > 0 ? `Cells in use; the top is ${Number(peak.toPrecision(3))}` : "";
  const unpriced = payers.some(({ charges }) => charges.some((charge) => charge.unpriced));
  if (peak === 0) return unpriced ? "No price is known; see Cell time" : "";
  return `The top is ${dollars(peak)} an hour${unpriced ? ", without the unknown" : ""}`;
}
