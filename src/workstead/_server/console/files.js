// The files as they are, or as they were at a point in history.

import { badge, empty, failure, fill, h, load, more, table } from "./dom.js";
import { title } from "./labels.js";
import { encodePath, placeOf } from "./places.js";
import { preview } from "./preview.js";
import { bytes, line, moment } from "./text.js";

const PAGE = 200;
const TREES = ["/workspace", "/home/agent", "/tmp"];

export function filesView(api, { at, path: asked }) {
  const path = normal(asked || TREES[0]); // the browser would resolve `..` in a route's URL, and so change the route
  const placeFor = (path, point = at) => placeOf(api.name, "files", { at: point, path });
  const content = h(".card");
  load(content, async () => {
    const stat = await api.post("fs/stat", { path, follow_symlinks: false }, { at });
    if (stat.kind === "symlink") return symlink(await api.post("fs/readlink", { path }, { at }), path, placeFor);
    if (stat.kind === "other") return empty("This is a pipe or a socket, which has no content.");
    return stat.kind === "file" ? preview(api, path, stat, at) : folder(api, path, at, placeFor);
  });
  const trees = TREES.filter((tree) => !(at && tree === "/tmp") && !`${path}/`.startsWith(`${tree}/`));
  const links = trees.map((tree) => h("a", { href: placeFor(tree) }, tree));
  return [
    h(".heading",
      h("nav.crumbs", { "aria-label": "Path" }, crumbs(path, placeFor)),
      h("nav.trees.filters", { "aria-label": "Other trees" }, links),
      pointChooser(api, at, path, placeFor)),
    content,
  ];
}

function crumbs(path, placeFor) {
  let reached = TREES.find((tree) => `${path}/`.startsWith(`${tree}/`)) ?? path;
  const names = path.slice(reached.length).split("/").filter(Boolean);
  const link = (name) => h("a", { href: placeFor(reached) }, h("bdi", line(name)));
  return [link(reached), names.map((name) => ((reached += `/${name}`), [h("span.muted", "/"), link(name)]))];
}

// Any older step is reached from the timeline.
function pointChooser(api, at, path, placeFor) {
  const option = (value, label) => h("option", { value, selected: value === (at ?? "") }, label);
  const select = h("select", option("", "Now"), at && option(at, line(at)));
  const go = (event) => {
    event.preventDefault();
    location.hash = placeFor(path, select.value);
  };
  const form = h("form.actions", { onsubmit: go }, h("label.inline", "As of", select), h("button", "Show"));
  Promise.all([api.post("history/snapshots"), api.get("timeline")]).then(([snapshots, { items }]) => {
    const steps = items.filter((step) => step.changed || step.id === at);
    const isListed = [...snapshots, ...steps].some(({ id }) => id === at);
    const named = (step) => `${moment(step.at).textContent}  ${title(step).textContent.slice(0, 50)}`;
    const group = (label, options) => options.length > 0 && h("optgroup", { label }, options);
    fill(select, option("", "Now"), at && !isListed && option(at, line(at)),
      group("Snapshots", snapshots.reverse().map(({ id, label }) => option(id, line(label ?? id)))),
      group("After a recent step", steps.map((step) => option(step.id, named(step)))));
  }, (error) => error.status === 404 || error.name === "AbortError" || form.append(failure(error)));
  return form;
}

async function folder(api, path, at, placeFor) {
  const body = h("tbody");
  let after;

  async function fetchPage() {
    const page = await api.get(`entries/${encodePath(path)}`, { at, after, limit: PAGE });
    body.append(...page.items.map(({ name, stat }) => {
      const isFolder = stat.kind === "directory";
      const href = placeFor(normal(`${path}/${name}`));
      const link = h(isFolder ? "a.path.folder" : "a.path", { href, "data-row": true },
        h("bdi", line(name)), isFolder && "/");
      return h("tr", h("td.name", link, " ", stat.kind === "symlink" && badge("plain", "link")),
        h("td.number", stat.kind === "file" && bytes(stat.size)), h("td.muted", stat.mode.toString(8)),
        h("td.brief.muted", moment(stat.mtime_ns / 1e9)));
    }));
    return (after = page.next);
  }

  await fetchPage();
  if (!body.childElementCount) return empty(at ? "This folder was empty." : "This folder is empty.");
  return [table(["Name", h("th.number", "Size"), "Mode", "Modified"], body), after && more("Show more", fetchPage)];
}

function symlink(target, path, placeFor) {
  const href = placeFor(normal(target.startsWith("/") ? target : `${path}/../${target}`));
  return empty("This is a symbolic link.", h("a.path", { href }, h("bdi", line(target))));
}

function normal(path) {
  const names = [];
  for (const name of path.split("/")) {
    if (name === "..") names.pop();
    else if (name && name !== ".") names.push(name);
  }
  return `/${names.join("/")}`;
}
