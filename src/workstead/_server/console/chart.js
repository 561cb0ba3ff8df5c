// Bars. Each has its figure beside it in text.

import { h } from "./dom.js";

export function meter(share, kind = "container") {
  const bar = h(`span.bar.${kind}`);
  bar.style.width = share ? `max(2px, ${Math.min(share, 1) * 100}%)` : "0";
  return h("span.meter", { "aria-hidden": "true" }, bar);
}

// All on one scale, from zero.
export function bars(rows, written) {
  const most = Math.max(...rows.map(({ value }) => value));
  return h("dl.bars", rows.map(({ label, value, kind }) =>
    [h("dt", label), h("dd", meter(most && value / most, kind), h("span.number", written(value)))]));
}
