// What the chart and the lanes share in drawing.

import { clamp } from "./numbers.js";

/** @import { View } from "./view.js" */

/** A cleared canvas, in CSS pixels, with the view's range across it. */
export class Surface {
  /** @type {Map<string, string>} */
  #colours = new Map();
  #view;
  #range;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {View} view
   */
  constructor(canvas, view) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.#view = view;
    this.#range = view.range;
  }

  /**
   * Gives the place of a time, kept to just beyond the edges.
   * @param {number} time
   */
  x(time) {
    const { from, to } = this.#range;
    return clamp(Math.round(((time - from) / (to - from)) * this.width), -4, this.width + 4);
  }

  /** @param {string} property Of theme.css. */
  colour(property) {
    const colour = this.#colours.get(property) ?? getComputedStyle(document.documentElement).getPropertyValue(property);
    this.#colours.set(property, colour);
    return colour;
  }

  /**
   * @param {string} colour A property of theme.css.
   * @param {[x: number, y: number, width: number, height: number]} box
   */
  fill(colour, ...box) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(...box);
  }

  /** Marks a past moment, and fades what had yet to happen then. */
  drawCursor() {
    if (!this.#view.past) return;
    const x = this.x(this.#view.past.time);
    this.pen.save();
    this.pen.globalCompositeOperation = "destination-out";
    this.pen.globalAlpha = 0.65;
    this.fill("--text", x, 0, this.width - x, this.height);
    this.pen.restore();
    this.fill("--accent", x - 1, 0, 2, this.height);
  }
}
