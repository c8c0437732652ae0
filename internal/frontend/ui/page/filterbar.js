// The fields of the filters.

import { byId, changes, find, printable, setText } from "./dom.js";
import { anyIsSet, noFilters, outcomes } from "./filters.js";
import { hasOutcome, isOwned } from "./kinds.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function filterBar(view) {
  const existing = find("existing", HTMLInputElement);
  existing.onchange = () => view.filter({ onlyExisting: existing.checked });
  byId("clear").onclick = () => view.filter(noFilters);
  const fields = [field(view, "text"), field(view, "labels")];
  const namespace = menu(view, "namespace", "All namespaces");
  const user = menu(view, "user", "All users");
  const outcome = menu(view, "outcome", "All outcomes");
  const allOutcomes = new Set(outcomes);

  return () => {
    const { kind, log, filters } = view;
    for (const show of fields) show();
    namespace(isOwned(kind), log.namespaces);
    user(isOwned(kind), log.users);
    outcome(hasOutcome(kind), allOutcomes);
    existing.checked = filters.onlyExisting;
    byId("clear").hidden = !anyIsSet(filters);
    const { problem } = view.selector;
    byId("labels").ariaInvalid = String(Boolean(problem && filters.labels));
    setText(byId("selector-problem"), problem ? `The label selector is not applied: ${problem}` : "");
  };
}

/**
 * @param {View} view
 * @param {"text" | "labels"} name
 */
function field(view, name) {
  const input = find(name, HTMLInputElement);
  input.oninput = () => view.filter({ [name]: input.value });
  return () => {
    if (input.value !== view.filters[name]) input.value = view.filters[name];
  };
}

/**
 * @param {View} view
 * @param {"namespace" | "user" | "outcome"} name
 * @param {string} all What choosing none is called.
 */
function menu(view, name, all) {
  const select = find(name, HTMLSelectElement);
  const changed = changes();
  select.onchange = () => view.filter({ [name]: select.value });
  return (/** @type {boolean} */ applies, /** @type {Set<string>} */ choices) => {
    const chosen = view.filters[name];
    select.hidden = !applies;
    // A link may choose what this timeline does not have.
    if (changed(choices, choices.size, choices.has(chosen) ? "" : chosen)) {
      const values = [...new Set(["", chosen, ...choices])].sort();
      select.replaceChildren(...values.map((value) => new Option(printable(value || all), value)));
    }
    if (select.value !== chosen) select.value = chosen;
  };
}
