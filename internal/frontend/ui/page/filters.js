// What the filters are, and which lanes they let pass.

import { hasOutcome, isOwned } from "./kinds.js";
import { outcomeOf } from "./stages.js";

/** @import { Lane, Step } from "./log.js" */

/**
 * @typedef {object} Filters An empty one lets all pass. None is changed in place.
 * @property {string} text
 * @property {string} labels A Kubernetes selector.
 * @property {string} namespace
 * @property {string} user
 * @property {string} outcome
 * @property {boolean} onlyExisting
 * @property {string[]} stages By the names of their looks.
 */

/** @type {Filters} */
export const noFilters = { text: "", labels: "", namespace: "", user: "", outcome: "", onlyExisting: false, stages: [] };

export const outcomes = ["Failed", "Succeeded", "Unfinished"];

/** @param {Filters} filters */
export const anyIsSet = ({ stages, ...others }) => stages.length > 0 || Object.values(others).some(Boolean);

/**
 * No name has these signs, so such a text is a selector that was typed into the other field.
 * @param {string} text
 */
const isSelector = (text) => /[=!(<>]/.test(text);

/** @param {Filters} filters */
export const selectorOf = ({ labels, text }) => [labels, isSelector(text) ? text : ""].filter((part) => part.trim()).join(",");

/**
 * Gives the test of all filters but the labels, the stages and the existence.
 * @param {Filters} filters
 * @returns {(lane: Lane, step: Step | undefined) => boolean}
 */
export function testOf({ text, namespace, user, outcome }) {
  const words = isSelector(text) ? [] : text.toLowerCase().split(/\s+/).filter(Boolean);
  return (lane, step) => {
    if (isOwned(lane.kind) && ((namespace && lane.namespace !== namespace) || (user && lane.by !== user))) return false;
    if (outcome && hasOutcome(lane.kind) && (!step || outcomeOf(step.state) !== outcome)) return false;
    return words.every((word) => mentions(lane, step, word));
  };
}

/**
 * A UID counts only from its start, and only for a long word, as a short one would match many by chance.
 * @param {Lane} lane
 * @param {Step | undefined} step
 * @param {string} word
 */
function mentions(lane, step, word) {
  if (lane.path.includes(word) || (word.length >= 8 && lane.uid?.startsWith(word))) return true;
  return step !== undefined && (step.peer.includes(word) || step.state.reason.toLowerCase().includes(word));
}
