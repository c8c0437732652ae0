// How each stage looks, and what a state is called.

import { make } from "./dom.js";

/** @import { Kind } from "./kinds.js" */
/** @import { State, Step } from "./log.js" */

/**
 * @typedef {object} Look
 * @property {string} name
 * @property {string} colour A property of theme.css.
 * @property {number} height Of its bar, in pixels.
 * @property {"busy" | "over" | "gone"} life
 */

/** @type {(name: string, colour: string, height: number, life?: Look["life"]) => Look} */
const look = (name, colour, height, life = "busy") => ({ name, colour: `--${colour}`, height, life });

/**
 * A finished pod or Job goes by its outcome.
 * @type {Record<Kind, Look[]>}
 */
export const looks = {
  pod: [
    look("Waiting", "amber", 8),
    look("Dispatching", "pink", 14),
    look("Starting", "sky", 11),
    look("Running", "blue", 14),
    look("Kept", "red", 11),
    look("Releasing", "grey", 8),
    look("Succeeded", "green", 2, "over"),
    look("Failed", "red", 4, "over"),
    look("Terminating", "ink", 11),
    look("Deleted", "grey", 0, "gone"),
  ],
  node: [
    look("Booting", "amber", 8),
    look("Expected", "grey", 4),
    look("Idle", "sky", 11),
    look("Stopping", "grey", 8),
    look("Stopped", "grey", 4),
    look("Claimed", "blue", 14),
    look("Draining", "pink", 8),
    look("SetAside", "red", 4),
    look("Terminating", "ink", 11),
    look("Terminated", "grey", 0, "gone"),
  ],
  job: [
    look("Waiting", "amber", 8),
    look("Running", "blue", 14),
    look("Suspended", "grey", 4),
    look("Complete", "green", 2, "over"),
    look("Failed", "red", 4, "over"),
    look("Terminating", "ink", 11),
    look("Deleted", "grey", 0, "gone"),
  ],
  cronjob: [
    look("Scheduled", "sky", 4),
    look("Running", "blue", 14),
    look("Suspended", "grey", 4),
    look("Terminating", "ink", 11),
    look("Deleted", "grey", 0, "gone"),
  ],
  resourcequota: [look("Open", "sky", 8), look("Full", "amber", 14), look("Deleted", "grey", 0, "gone")],
};

/**
 * @param {Kind} kind
 * @param {State} state
 */
export function lookOf(kind, state) {
  const found = state.stage === "Finished" ? outcomeLook(kind, state) : looks[kind].find(({ name }) => name === state.stage);
  return found ?? look(state.stage, "grey", 8);
}

/**
 * It outlasts a deletion.
 * @param {State} state
 */
export const outcomeOf = ({ phase }) => (phase === "Failed" || phase === "Succeeded" ? phase : "Unfinished");

/**
 * Gives undefined for what has not finished.
 * @param {Kind} kind
 * @param {State} state
 */
export function outcomeLook(kind, state) {
  const outcome = outcomeOf(state);
  const wanted = kind === "job" && outcome === "Succeeded" ? "Complete" : outcome;
  return looks[kind].find(({ name }) => name === wanted);
}

const expectReady = new Set(["Running", "Idle", "Claimed", "Draining"]);

/** @param {State} state */
export const isUnready = (state) => !state.ready && expectReady.has(state.stage);

/** @param {State} state */
export const isBad = (state) => isUnready(state) || (["Kept", "Finished", "Deleted"].includes(state.stage) && state.phase === "Failed");

/** These say no more than the stage does. */
const plainReasons = new Set(["", "Booting", "Completed", "ContainerCreating", "Deleted", "Stopped", "Used", "WaitingForCell"]);

/**
 * Names a step, with its reason if that is worth telling. What has finished keeps its outcome when it is gone.
 * @param {Kind} kind
 * @param {Step} step
 */
export function statusOf(kind, { look, state }) {
  const reason = plainReasons.has(state.reason) || state.ready ? "" : state.reason;
  const outcome = look.life === "gone" && outcomeLook(kind, state);
  return { look: outcome || look, reason, name: outcome ? `${outcome.name}, ${state.expired ? "expired" : "deleted"}` : look.name };
}

/** @param {Pick<Look, "colour" | "height">} of */
export function swatch(of) {
  const element = make("i", "swatch");
  if (of.height === 0) element.style.cssText = `height: 12px; border: 1px solid var(${of.colour})`;
  else element.style.cssText = `height: ${Math.min(of.height, 12)}px; background: var(${of.colour})`;
  return element;
}
