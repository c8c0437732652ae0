// What is used of a quota, and who waits for it.

import { make } from "./dom.js";
import { count } from "./format.js";
import { linksTo } from "./links.js";

/** @import { Lane } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * contents.go says what this means.
 * @typedef {{name: string, used: string, hard: string, share: number}} Limit
 */

/**
 * @param {View} view
 * @param {Lane} quota
 * @param {Limit[]} limits
 * @param {Lane[]} waiting
 */
export function quotaOf(view, quota, limits, waiting) {
  const bars = limits.map(({ name, used, hard, share }) => {
    const bar = make("progress", share >= 1 ? "full" : "");
    Object.assign(bar, { value: share, ariaLabel: name });
    return make("li", "", `${name}: ${used} of ${hard}`, bar);
  });
  const showAll = () => view.list("pod", { namespace: quota.namespace, text: "NamespaceQuota" });
  const queue = linksTo(view, waiting, showAll, ({ by }) => (by ? ` by ${by}` : ""));
  queue.className = "queue";
  return [make("ul", "limits", ...bars), make("h4", "", `${count(waiting.length, "pod")} waiting`), queue];
}
