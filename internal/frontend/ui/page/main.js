// Wires the parts together. Each is a function that draws its piece of the view, once a frame at most.

import { axis } from "./axis.js";
import { takeCensus } from "./census.js";
import { chart } from "./chart.js";
import { byId, changes } from "./dom.js";
import { filterBar } from "./filterbar.js";
import { keepingFocus } from "./focus.js";
import { keyboard, pointer } from "./gestures.js";
import { goTo } from "./goto.js";
import { header } from "./header.js";
import { lanes } from "./lanes.js";
import { legend } from "./legend.js";
import { navigation } from "./navigation.js";
import { panel } from "./panel.js";
import { selector } from "./selector.js";
import { share } from "./share.js";
import { slider } from "./slider.js";
import { listen } from "./stream.js";
import { View } from "./view.js";

/** @import { Update } from "./log.js" */

const view = new View(redraw);
const inputs = [navigation(view, redraw), goTo(view), selector(view)];
// Those that take up room come before those that measure what is left.
const parts = [
  header(view), filterBar(view), legend(view), panel(view, redraw), slider(view), chart(view), axis(view), lanes(view, redraw),
];
const censusIsDue = changes();
let census = takeCensus(view);
let frame = 0;

function redraw() {
  frame ||= requestAnimationFrame(() => {
    try {
      for (const read of inputs) read();
    } finally {
      frame = 0; // Otherwise one exception would stop every later frame.
    }
    const { log, moment, kind, filters } = view;
    if (censusIsDue(log, log.end.seq, moment.seq, kind, filters, view.selector)) census = takeCensus(view, census);
    keepingFocus(() => parts.forEach((draw) => draw(census)));
  });
}

pointer(view);
keyboard(view);
share(view);
new ResizeObserver(redraw).observe(byId("lanes"));
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
setInterval(() => view.tick(), 1000);
byId("lanes").focus({ preventScroll: true });

const noServer = "cellactor ui does not answer, and prints a new URL if it is started again";
listen("api/feed", {
  onMessage: (/** @type {Update} */ update) => view.receive(update),
  onLost: () => view.set({ status: { ...view.status, lost: noServer } }),
});
