// The list of workspaces.

import { ask } from "./api.js";
import { meter } from "./chart.js";
import { badge, empty, h, load, more, table } from "./dom.js";
import { placeOf } from "./places.js";
import { ago, bytes, duration, percent } from "./text.js";

const PAGE = 50;
const STATES = {
  working: "It has a run or a container",
  open: "It is idle, and open in the server",
  hibernated: "It has no run, and the server does not have it open",
  archived: "It is in a bucket, and comes back on use",
};

export function stateBadge(state) {
  const element = badge(state, state);
  element.title = STATES[state];
  return element;
}

export function workspacesView(signal) {
  const results = h(".card");
  const refresh = () => load(results, () => listed(search.value.trim(), signal));
  let typing;
  const search = h("input", {
    type: "search",
    placeholder: "Find by name",
    "aria-label": "Find a workspace",
    "data-key": "/",
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(refresh, 200);
    },
    onkeydown: (event) => ["Enter", "ArrowDown"].includes(event.key) && results.querySelector("[data-row]")?.focus(),
  });
  refresh();
  const actions = h(".actions", search, h("button", { onclick: refresh }, "Refresh"));
  return [h(".heading", h("h1", "Workspaces"), actions), results];
}

async function listed(containing, signal) {
  const body = h("tbody");
  let after;

  async function fetchPage() {
    const page = await ask("workspaces", { query: { details: true, limit: PAGE, containing, after }, signal });
    body.append(...page.items.map(row));
    return (after = page.next);
  }

  await fetchPage();
  if (body.childElementCount) {
    const headings = ["Workspace", "State", h("th.number", "Size"), "Last used", "Container time against lifetime"];
    return [table(headings, body), after && more("Show more", fetchPage)];
  }
  if (containing) return empty("No workspace has that in its name.");
  const server = `${location.origin}${location.pathname}`.replace(/\/$/, "");
  return empty("There are no workspaces that this token reaches.", "One is made by its first command: ",
    h("code", `workstead exec --server ${server} acme/demo 'echo hello'`));
}

function row({ name, state, usage, last_used: lastUsed, problem }) {
  const link = h("a", { href: placeOf(name), "data-row": true }, name);
  const named = h("td.name", link);
  if (problem) return h("tr", named, h("td", badge("bad", "unreadable")), h("td", { colspan: 3 }, problem));
  const { container_seconds: held, lifetime_seconds: lifetime } = usage;
  const share = lifetime && held / lifetime;
  return h(
    "tr",
    named,
    h("td", stateBadge(state)),
    h("td.number", bytes(usage.stored_bytes)),
    h("td.brief", lastUsed === null ? h("span.muted", "No steps") : ago(lastUsed)),
    h("td", h(".metered", meter(share), `${duration(held)} of ${duration(lifetime)}`, h("span.muted", percent(share)))),
  );
}
