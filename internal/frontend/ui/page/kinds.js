// The kinds of object that have lanes.

/** @typedef {"pod" | "node" | "job" | "cronjob" | "resourcequota"} Kind */

/** @type {Kind[]} */
export const kinds = ["pod", "node", "job", "cronjob", "resourcequota"];

/** @type {Record<Kind, string>} */
export const nouns = { pod: "pod", node: "node", job: "Job", cronjob: "CronJob", resourcequota: "quota" };

/**
 * Nodes belong to no namespace and to no user.
 * @param {Kind} kind
 */
export const isOwned = (kind) => kind !== "node";

/** @param {Kind} kind */
export const hasOutcome = (kind) => kind === "pod" || kind === "job";

/** @param {Kind} kind */
export const hasCost = (kind) => kind !== "resourcequota";
