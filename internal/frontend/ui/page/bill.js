// The line above the chart: what the listed lanes cost, and who pays.

import { chargesOf, costText, priceText, usageOf } from "./cost.js";
import { byId, changes, make, setText } from "./dom.js";
import { cellTime, count } from "./format.js";
import { hasCost, nouns } from "./kinds.js";
import { swatch } from "./stages.js";

/** @import { Census } from "./census.js" */
/** @import { Charge } from "./log.js" */
/** @import { Range, View } from "./view.js" */

/** @typedef {{name: string, colour: string, charges: Charge[]}} Payer A namespace, a use such as "(idle)", or the rest. */

const colours = ["--blue", "--amber", "--green", "--pink", "--sky", "--ink"];

/**
 * Gives a function that draws the line, and gives the payers for the chart.
 * @param {View} view
 */
export function bill(view) {
  const [rowsChanged, payersChanged, sumsChanged] = [changes(), changes(), changes()];
  /** @type {Charge[]} */
  let charges = [];
  /** @type {Payer[]} */
  let payers = [];
  for (const chart of view.charts) byId(`chart-${chart}`).onclick = () => view.set({ chart });

  return (/** @type {Census} */ census) => {
    const { log, kind, chart, range, moment } = view;
    byId("bill").hidden = !hasCost(kind);
    if (!hasCost(kind)) return undefined;
    for (const each of view.charts) byId(`chart-${each}`).ariaPressed = String(each === chart);
    if (rowsChanged(log, log.end.seq, census.rows)) charges = chargesOf(log, census.rows);
    if (payersChanged(charges, chart, range.from, range.to)) payers = chart === "count" ? [] : payersOf(charges, range);

    const billed = { from: range.from, to: Math.min(range.to, moment.time) };
    if (sumsChanged(kind, charges, payers, billed.from, billed.to)) {
      setText(byId("total"), `Cost of ${count(census.rows.length, nouns[kind])}: ${costText(usageOf(charges, billed))}`);
      byId("payers").replaceChildren(...payers.map(({ name, colour, charges }) => {
        const usage = usageOf(charges, billed);
        const amount = chart === "cost" ? priceText(usage) : cellTime(usage.millis);
        return make("li", "", swatch({ colour, height: 12 }), `${name} `, make("b", "", amount));
      }));
    }
    return chart === "count" ? undefined : payers;
  };
}

/**
 * Gives the dearest by name, so that their colours seldom change, and then the rest as one.
 * @param {Charge[]} charges
 * @param {Range} range
 * @returns {Payer[]}
 */
function payersOf(charges, range) {
  const all = [...Map.groupBy(charges, ({ payer }) => payer)].map(([name, charges]) => ({ name, charges, ...usageOf(charges, range) }));
  const ranked = all.filter(({ millis }) => millis > 0).sort((a, b) => b.dollars - a.dollars || b.millis - a.millis);
  const dearest = ranked.slice(0, colours.length).sort((a, b) => a.name.localeCompare(b.name));
  const payers = dearest.map(({ name, charges }, i) => ({ name, charges, colour: colours[i] }));
  const rest = ranked.slice(colours.length);
  const others = { name: count(rest.length, "other"), charges: rest.flatMap(({ charges }) => charges), colour: "--grey" };
  return rest.length > 0 ? [...payers, others] : payers;
}
