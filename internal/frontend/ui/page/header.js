// The top of the page: pods or nodes, the filters, the connection and the notices.

import { byId, changes, find, make, setText } from "./dom.js";
import { number } from "./format.js";

/** @import { Census } from "./census.js" */
/** @import { Status } from "./log.js" */
/** @import { View } from "./view.js" */

const kinds = /** @type {const} */ (["pod", "node"]);

/** @param {View} view */
export function header(view) {
  const text = find("text", HTMLInputElement);
  const namespace = find("namespace", HTMLSelectElement);
  const existing = find("existing", HTMLInputElement);
  text.oninput = () => view.set({ text: text.value });
  namespace.onchange = () => view.set({ namespace: namespace.value });
  existing.onchange = () => view.set({ onlyExisting: existing.checked });
  for (const kind of kinds) byId(`show-${kind}`).onclick = () => view.showKind(kind);

  const [namespacesChanged, noticesChanged] = [changes(), changes()];
  return (/** @type {Census} */ census) => {
    for (const kind of kinds) {
      byId(`show-${kind}`).ariaPressed = String(kind === view.kind);
      setText(byId(`count-${kind}`), number(census.existing[kind]));
    }
    namespace.hidden = view.kind !== "pod";
    if (namespacesChanged(view.log, view.log.namespaces.size)) {
      const names = [...new Set(["", view.namespace, ...view.log.namespaces])].sort();
      namespace.replaceChildren(...names.map((name) => new Option(name || "All namespaces", name, false, name === view.namespace)));
    }
    showConnection(view.status);
    const { lost, notices = [] } = view.status;
    const all = lost ? [`This view may be out of date: ${lost}. Trying again.`, ...notices] : notices;
    if (noticesChanged(...all)) byId("notices").replaceChildren(...all.map((notice) => make("p", "", notice)));
  };
}

/** @param {Status} status */
function showConnection({ lost, loading, percent }) {
  const [state, text] = lost ? ["lost", "Disconnected"] : loading ? ["loading", `Reading the log: ${percent}%`] : ["connected", "Connected"];
  byId("connection").dataset.state = state;
  setText(byId("connection"), text);
}
