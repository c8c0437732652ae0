// The chart above the slider: how many lanes were under way at each time, stacked by stage.

import { Surface } from "./canvas.js";
import { byId, changes, find, setText } from "./dom.js";
import { count } from "./format.js";
import { clamp } from "./numbers.js";
import { looks } from "./stages.js";

/** @import { Census } from "./census.js" */
/** @import { Lane } from "./log.js" */
/** @import { Look } from "./stages.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function chart(view) {
  const canvas = find("chart", HTMLCanvasElement);
  const changed = changes();
  /** @type {Map<Look, Int32Array>} */
  let layers = new Map();

  return (/** @type {Census} */ census) => {
    const surface = new Surface(canvas, view);
    const { log, kind, text, namespace, range } = view;
    // The text can match a reason, and so depends on the moment.
    if (changed(log, log.end.seq, kind, text, text && view.moment.seq, namespace, range.from, range.to, surface.width)) {
      layers = tally(census.matching, looks[kind], surface);
    }
    const totals = new Int32Array(surface.width);
    for (const layer of layers.values()) totals.forEach((_, x) => (totals[x] += layer[x]));
    const peak = Math.max(0, ...totals);
    setText(byId("peak"), peak > 0 ? `Up to ${count(peak, kind)} at once` : "");

    // Each layer is drawn from its top to the floor, and the next one over it.
    for (const [look, layer] of layers) {
      surface.pen.fillStyle = surface.colour(look.colour);
      totals.forEach((total, x) => {
        const height = Math.ceil((total / peak) * surface.height);
        if (layer[x] > 0) surface.pen.fillRect(x, surface.height - height, 1, height);
        totals[x] -= layer[x];
      });
    }
    surface.drawCursor();
  };
}

/** @param {Look} look */
const isSteady = ({ name }) => name === "Running" || name === "Claimed";

/**
 * Counts the lanes in each busy stage at each pixel.
 * @param {Lane[]} lanes
 * @param {Look[]} stages
 * @param {Surface} surface
 */
function tally(lanes, stages, surface) {
  const { width } = surface;
  // The steadiest stage goes at the bottom.
  const busy = stages.filter((look) => look.life === "busy").sort((a, b) => Number(isSteady(a)) - Number(isSteady(b)));
  const layers = new Map(busy.map((look) => [look, new Int32Array(width + 1)]));
  const column = (/** @type {number} */ time) => clamp(surface.x(time), 0, width);
  for (const { steps } of lanes) {
    steps.forEach((step, i) => {
      const layer = layers.get(step.look);
      if (!layer) return;
      layer[column(step.time)]++;
      layer[i + 1 < steps.length ? column(steps[i + 1].time) : width]--;
    });
  }
  for (const layer of layers.values()) {
    for (let x = 1; x < width; x++) layer[x] += layer[x - 1];
  }
  return layers;
}
