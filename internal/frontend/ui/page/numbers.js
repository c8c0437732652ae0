// Small sums that the language lacks.

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/**
 * Gives the index of the last item that passes, or -1. All that pass must come first.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} passes
 */
export function lastWhere(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
