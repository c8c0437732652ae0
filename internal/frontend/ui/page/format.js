// Numbers and times as the page writes them. Times are in the browser's zone.

const numbers = new Intl.NumberFormat("en");
const days = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/** @param {number} n */
export const number = (n) => numbers.format(n);

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} time */
export const day = (time) => days.format(time);

/**
 * Gives 14:05:09.250.
 * @param {number} time
 */
export function clock(time) {
  const date = new Date(time);
  return `${date.toTimeString().slice(0, 8)}.${String(date.getMilliseconds()).padStart(3, "0")}`;
}

/** @param {number} ms */
export function duration(ms) {
  const [seconds, minutes, hours] = [1000, 60_000, 3_600_000].map((unit) => Math.floor(ms / unit));
  if (seconds < 1) return `${Math.floor(ms)} ms`;
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min ${seconds % 60} s`;
  if (hours < 48) return `${hours} h ${minutes % 60} min`;
  return `${Math.floor(hours / 24)} days`;
}
