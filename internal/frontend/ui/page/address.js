// The view in the address, after the "#". A lane and a moment go by sequences, so a link fits every page of the same log.

import { noFilters, outcomes } from "./filters.js";
import { kinds } from "./kinds.js";
import { looks } from "./stages.js";

/** @import { View } from "./view.js" */

const texts = /** @type {const} */ (["text", "labels", "namespace", "user", "outcome"]);

/** @param {number} time */
const iso = (time) => new Date(Math.round(time)).toISOString();

/**
 * Leaves out whatever is as the page starts.
 * @param {View} view
 */
export function addressOf(view) {
  const { kind, filters, selected, past, zoomed, chart, log } = view;
  const parts = {
    show: kind !== "pod" && kind,
    ...Object.fromEntries(texts.map((name) => [name, filters[name]])),
    stages: filters.stages.join(","),
    existing: filters.onlyExisting && "1",
    select: selected && `${selected.path}@${selected.id}`,
    at: past && (log.atSeq(past.seq).time === past.time ? String(past.seq) : iso(past.time)),
    from: zoomed?.to && iso(zoomed.to - zoomed.span),
    to: zoomed?.to && iso(zoomed.to),
    last: zoomed && !zoomed.to && `${Math.round(zoomed.span) / 1000}s`,
    chart: chart !== "count" && chart,
  };
  const given = Object.entries(parts).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return String(new URLSearchParams(given)).replace(/%2F|%3A|%40|%2C/g, decodeURIComponent);
}

/**
 * Shows as much of an address as the log has, and tells of the rest.
 * @param {View} view
 * @param {string} address
 */
export function showAddress(view, address) {
  const parts = new URLSearchParams(address);
  const get = (/** @type {string} */ name) => parts.get(name) ?? "";
  const kind = kinds.find((each) => each === get("show")) ?? "pod";
  const stages = get("stages").split(",").filter((name) => looks[kind].some((look) => look.name === name));
  const filters = { ...noFilters, stages, onlyExisting: parts.has("existing") };
  for (const name of texts) filters[name] = get(name);
  if (!outcomes.includes(filters.outcome)) filters.outcome = "";
  const chart = view.charts.find((each) => each === get("chart")) ?? "count";

  const [path, id] = get("select").split("@");
  const lane = view.log.byId.get(Number(id));
  const selected = lane?.path === path && lane.kind === kind ? lane : undefined;
  view.set({ kind, filters, chart, selected, past: undefined });

  const at = get("at");
  const problems = [path && !selected ? `The timeline does not have ${path}.` : ""];
  if (at) problems.push(view.goTo(/^\d+$/.test(at) ? { seq: Number(at) } : { time: Date.parse(at) }));

  const to = parts.has("last") ? view.now : Date.parse(get("to"));
  const from = parts.has("last") ? to - 1000 * parseFloat(get("last")) : Date.parse(get("from"));
  view.show(from < to ? { from, to } : view.whole);
  view.set({ problem: problems.filter(Boolean).join(" ") });
}
