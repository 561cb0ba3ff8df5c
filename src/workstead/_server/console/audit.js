// The audit log, newest first, and its alerts.

import { badge, empty, h, load, more, table } from "./dom.js";
import { placeOf } from "./places.js";
import { count, line, moment } from "./text.js";

const PAGE = 100;
const FILTERS = [
  { id: undefined, label: "All", query: {}, none: "Nothing has been recorded." },
  { id: "alerts", label: "Alerts", query: { op: "alert" }, none: "There are no alerts." },
  { id: "denied", label: "Denied", query: { outcome: "denied" }, none: "Nothing has been denied." },
  { id: "errors", label: "Errors", query: { outcome: "error" }, none: "Nothing has failed." },
  { id: "requests", label: "Requests", query: { op: "request" }, none: "No request has been made." },
];

export function auditView(api, { only }) {
  const filter = FILTERS.find(({ id }) => id === only) ?? FILTERS[0];
  const [results, verdict] = [h(".card"), h("", { role: "status" })];
  const refresh = () => load(results, () => listed(api, filter));
  const verify = () => load(verdict, async () => verified(await api.post("audit/verify")));
  const links = FILTERS.map((each) =>
    h("a", { href: placeOf(api.name, "audit", { only: each.id }), "aria-current": each === filter && "true" },
      each.label));
  refresh();
  return [
    h(".heading", h("nav.filters", { "aria-label": "Which records" }, links),
      h(".actions", h("button", { onclick: verify }, "Verify the log"), h("button", { onclick: refresh }, "Refresh"))),
    verdict,
    results,
  ];
}

function verified({ problems, records, hash }) {
  if (problems.length) return h(".failure", h("p", "The log is not as it was written. ", problems.map(line).join(" ")));
  return h("p.notice.good", `The chain of ${count(records, "record")} is intact. It ends in `, h("code", hash));
}

async function listed(api, { query, none }) {
  const body = h("tbody");
  let before;

  async function fetchPage() {
    const page = await api.get("audit/newest", { ...query, before, limit: PAGE });
    body.append(...page.items.map((record) => row(api, record)));
    return (before = page.next);
  }

  await fetchPage();
  if (!body.childElementCount) return empty(none);
  const headings = [h("th.number", "Record"), "When", "Who", "What", "Target"];
  return [table(headings, body), before && more("Show older records", fetchPage)];
}

function row(api, { seq, at, actor, op, outcome, target, detail, step, run }) {
  const id = step ?? run;
  const href = placeOf(api.name, "timeline", { step: id });
  const number = id ? h("a", { href, title: "Its step", "data-row": true }, seq) : seq;
  return h(
    "tr",
    h("td.number", number),
    h("td.brief.muted", moment(at)),
    h("td.brief", h("bdi", line(actor ?? ""))),
    h("td.brief", op === "alert" ? badge("warning", op) : line(op), " ", outcome !== "ok" && badge("bad", outcome)),
    h("td.grows", h("bdi.path", line(target)), detail && h(".muted", line(detail))),
  );
}
