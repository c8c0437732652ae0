// The top of the page: the kinds, the connection and the notices.

import { byId, changes, make, setText } from "./dom.js";
import { number } from "./format.js";
import { kinds } from "./kinds.js";

/** @import { Census } from "./census.js" */
/** @import { Status } from "./log.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function header(view) {
  for (const kind of kinds) byId(`show-${kind}`).onclick = () => view.showKind(kind);
  // A problem stays until the user goes on. Removing it sooner than the click would move the target under the pointer.
  for (const type of ["click", "keydown"]) addEventListener(type, () => view.set({ problem: "" }), { capture: true });
  const noticesChanged = changes();
  return (/** @type {Census} */ census) => {
    for (const kind of kinds) {
      byId(`show-${kind}`).ariaPressed = String(kind === view.kind);
      setText(byId(`count-${kind}`), number(census.existing[kind]));
    }
    showConnection(view.status);
    const { lost, notices = [] } = view.status;
    const all = lost ? [`This view may be out of date: ${lost}. Trying again.`, ...notices] : notices;
    if (noticesChanged(...all)) byId("notices").replaceChildren(...all.map((notice) => make("p", "", notice)));
    setText(byId("problem"), view.problem);
  };
}

/** @param {Status} status */
function showConnection({ lost, loading, percent }) {
  const state = lost ? "lost" : loading ? "loading" : "connected";
  byId("connection").dataset.state = state;
  setText(byId("connection"), { lost: "Disconnected", loading: `Reading the log: ${percent}%`, connected: "Connected" }[state]);
}
