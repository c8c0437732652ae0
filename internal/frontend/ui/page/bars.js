// The bars of the lanes that are in sight.

import { ticks } from "./axis.js";
import { Surface } from "./canvas.js";
import { isUnready } from "./stages.js";

/** @import { Lane } from "./log.js" */
/** @import { View } from "./view.js" */

export const rowHeight = 24;

/** Even the shortest stage gets so many pixels, and pushes the next one along. */
const minWidth = 1;
const stripeGap = 6;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @param {Lane[]} lanes
 */
export function drawBars(canvas, view, lanes) {
  const surface = new Surface(canvas, view);
  for (const { x } of ticks(view.range, surface.width)) surface.fill("--line", Math.round(x), 0, 1, surface.height);
  lanes.forEach((lane, row) => drawLane(surface, lane, (row + 0.5) * rowHeight));
  surface.drawCursor();
}

/**
 * @param {Surface} surface
 * @param {Lane} lane
 * @param {number} middle
 */
function drawLane(surface, { steps }, middle) {
  let left = surface.x(steps[0].time);
  steps.forEach(({ look, state }, i) => {
    const next = steps[i + 1];
    const end = next ? surface.x(next.time) : surface.width;
    if (end < 0) return;
    const right = Math.max(end, left + (next?.look === look ? 0 : minWidth));
    const top = Math.round(middle - look.height / 2);
    surface.fill(look.colour, left, top, right - left, look.height);
    if (isUnready(state)) stripe(surface, left, top, right - left, look.height);
    left = right;
  });
}

/**
 * @param {Surface} surface
 * @param {[x: number, y: number, width: number, height: number]} box
 */
function stripe(surface, ...box) {
  const { pen } = surface;
  const [left, top, width, height] = box;
  pen.save();
  pen.beginPath();
  pen.rect(...box);
  pen.clip();
  pen.beginPath();
  for (let x = left - (left % stripeGap) - 3 * stripeGap; x < left + width; x += stripeGap) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.strokeStyle = surface.colour("--page");
  pen.lineWidth = 1.5;
  pen.stroke();
  pen.restore();
}
