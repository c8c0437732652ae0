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

/** @param {number} n */
const twoDigits = (n) => String(n).padStart(2, "0");

/**
 * Gives 2030-01-31, which the field "Go to" and the command line take.
 * @param {number} time
 */
export function date(time) {
  const at = new Date(time);
  return `${at.getFullYear()}-${twoDigits(at.getMonth() + 1)}-${twoDigits(at.getDate())}`;
}

/**
 * Gives UTC+05:30. An abbreviation could mean several zones.
 * @param {number} time
 */
export function zone(time) {
  const ahead = -new Date(time).getTimezoneOffset();
  const minutes = Math.abs(ahead);
  return ahead === 0 ? "UTC" : `UTC${ahead < 0 ? "-" : "+"}${twoDigits(Math.floor(minutes / 60))}:${twoDigits(minutes % 60)}`;
}

/**
 * Gives 2030-01-31 14:05:09 UTC+01:00.
 * @param {number} time
 */
export const stamp = (time) => `${date(time)} ${clock(time).slice(0, -".000".length)} ${zone(time)}`;

/**
 * Gives 2030-01-31 14:05:09.250 UTC+01:00.
 * @param {number} time
 */
export const exactStamp = (time) => `${date(time)} ${clock(time)} ${zone(time)}`;

/**
 * Gives 14:05:09.250.
 * @param {number} time
 */
export function clock(time) {
  const at = new Date(time);
  return `${at.toTimeString().slice(0, 8)}.${String(at.getMilliseconds()).padStart(3, "0")}`;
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

/**
 * Cell time is paid by the hour, so it is never given in days.
 * @param {number} ms
 */
export function cellTime(ms) {
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? duration(ms) : `${number(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/**
 * Writes an amount as audit cost does.
 * @param {number} amount
 */
export function dollars(amount) {
  const text = amount.toFixed(4);
  return amount > 0 && text === "0.0000" ? "<$0.0001" : `$${text}`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 3);
  return power === 0 ? `${size} B` : `${(size / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB"][power - 1]}`;
}
