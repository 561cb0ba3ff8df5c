// One workspace: its name, its tabs, and the one that is chosen.

import { workspaceApi } from "./api.js";
import { auditView } from "./audit.js";
import { forkButton, snapshotButton } from "./changes.js";
import { empty, h } from "./dom.js";
import { filesView } from "./files.js";
import { networkView } from "./network.js";
import { placeOf } from "./places.js";
import { timelineView } from "./timeline.js";
import { usageView } from "./usage.js";

const TABS = new Map([
  ["timeline", timelineView],
  ["files", filesView],
  ["audit", auditView],
  ["network", networkView],
  ["usage", usageView],
]);

export function workspaceView({ workspace, tab, options }, signal) {
  // `changed` is called after each change made here, with the step that it made if any. `state` holds its badge.
  const api = { ...workspaceApi(workspace, signal), changed: () => {}, state: h("span") };
  const tabs = [...TABS.keys()].map((name, index) =>
    h("a", { href: placeOf(workspace, name), "aria-current": name === tab && "page", "data-key": index + 1 },
      name[0].toUpperCase() + name.slice(1)));
  return [
    h(".heading",
      h(".title", h("a.muted", { href: "#/" }, "Workspaces"), h("span.muted", "›"), h("h1", workspace), api.state),
      h(".actions", snapshotButton(api, "Snapshot"), forkButton(api, "Fork"))),
    h("nav.tabs", { "aria-label": "Parts of the workspace" }, tabs),
    TABS.get(tab)?.(api, options) ?? empty("There is no such tab."),
  ];
}
