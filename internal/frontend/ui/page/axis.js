// The time axis.

import { byId, make, setText } from "./dom.js";
import { clock, day, stamp } from "./format.js";

/** @import { Range, View } from "./view.js" */

const [second, minute, hour, wholeDay] = [1000, 60_000, 3_600_000, 86_400_000];
const intervals = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[second, minute].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 28, 91, 364].map((n) => n * wholeDay),
];
const labelWidth = 90;

/**
 * Gives round times that are far enough apart for their labels.
 * @param {Range} range
 * @param {number} width
 */
export function ticks({ from, to }, width) {
  const least = ((to - from) * labelWidth) / Math.max(width, labelWidth);
  const interval = intervals.find((each) => each >= least) ?? least;
  const zone = new Date(from).getTimezoneOffset() * minute;
  const all = [];
  for (let time = Math.ceil((from - zone) / interval) * interval + zone; time < to; time += interval) {
    all.push({ x: ((time - from) / (to - from)) * width, label: label(time, interval) });
  }
  return all;
}

/**
 * @param {number} time
 * @param {number} interval
 */
function label(time, interval) {
  const text = clock(time);
  if (interval >= wholeDay || text === "00:00:00.000") return day(time);
  return interval < second ? text : text.slice(0, interval < minute ? "00:00:00".length : "00:00".length);
}

/** @param {View} view */
export function axis(view) {
  const element = byId("axis");
  return () => {
    const width = element.clientWidth;
    setText(byId("since"), `From ${stamp(view.range.from)}`);
    const fitting = ticks(view.range, width).filter(({ x, label }) => x + label.length * 6 < width);
    element.replaceChildren(...fitting.map(({ x, label }) => {
      const span = make("span", "", label);
      span.style.left = `${Math.round(x)}px`;
      return span;
    }));
  };
}
