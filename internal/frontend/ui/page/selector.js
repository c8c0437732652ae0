// Label selectors. The server parses them with Kubernetes' own code, and they are applied here.

import { ask } from "./api.js";
import { changes } from "./dom.js";
import { selectorOf } from "./filters.js";

/** @import { Answer } from "./api.js" */
/** @import { View } from "./view.js" */

/** @typedef {{key: string, operator: string, values: string[]}} Requirement */

/**
 * Keeps the view's selector up with what the user has typed.
 * @param {View} view
 */
export function selector(view) {
  const isDue = changes();
  return async () => {
    const text = selectorOf(view.filters);
    if (!isDue(view.filters, Boolean(view.selector.problem && view.status.lost))) return;
    if (!text) return view.set({ selector: {} });
    /** @type {Answer<Requirement[]>} */
    const answer = await ask("selector", { text });
    if (text === selectorOf(view.filters)) view.set({ selector: answer });
  };
}

/**
 * @param {Requirement[]} requirements
 * @param {string} labels As feed.go writes them.
 */
export const selects = (requirements, labels) => requirements.every((each) => meets(each, valueOf(labels, each.key)));

/**
 * Neither a key nor a value can have a comma or an equals sign. Searching the text saves a map for each of many pods.
 * @param {string} labels
 * @param {string} key
 */
function valueOf(labels, key) {
  const first = labels.startsWith(`${key}=`);
  const start = first ? 0 : labels.indexOf(`,${key}=`) + 1;
  if (!first && start === 0) return undefined;
  const end = labels.indexOf(",", start);
  return labels.slice(start + key.length + 1, end < 0 ? undefined : end);
}

/**
 * @param {Requirement} requirement
 * @param {string | undefined} value
 */
function meets({ operator, values }, value) {
  switch (operator) {
    case "exists":
      return value !== undefined;
    case "!":
      return value === undefined;
    case "!=":
    case "notin":
      return value === undefined || !values.includes(value);
    case "gt":
      return isInt64(value) && BigInt(value) > BigInt(values[0]);
    case "lt":
      return isInt64(value) && BigInt(value) < BigInt(values[0]);
    default:
      return value !== undefined && values.includes(value);
  }
}

/**
 * A label's value cannot start with a sign.
 * @param {string | undefined} value
 * @returns {value is string}
 */
function isInt64(value) {
  return value !== undefined && /^\d+$/.test(value) && BigInt(value) < 2n ** 63n;
}
