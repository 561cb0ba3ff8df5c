// What a workspace has used.

import { bars } from "./chart.js";
import { empty, h, load } from "./dom.js";
import { bytes, count, duration, percent } from "./text.js";

export function usageView(api) {
  const view = h(".cards");
  load(view, async () => {
    const [usage, health] = await Promise.all([api.get("usage"), api.get("health")]);
    return [time(usage), runs(usage.runs), facts(usage, health)];
  });
  return view;
}

function time({ container_seconds: held, lifetime_seconds: lifetime, cpu_seconds: cpu }) {
  const verdict = held === 0 ? "It has never needed a container."
    : held > lifetime ? "Several containers ran at once, so together they outlast its lifetime."
    : `It held a container for ${percent(held / lifetime)} of its lifetime.`;
  const rows = [
    { label: "Lifetime", value: lifetime, kind: "lifetime" },
    { label: "Container time", value: held, kind: "container" },
    { label: "CPU time", value: cpu, kind: "isolate" },
  ];
  return h("section.card.padded.wide", h("h2", "Container time against lifetime"), h("p.verdict", verdict),
    bars(rows, duration), h("p.muted", "An always-on sandbox would have been held for all of the lifetime."));
}

function runs(byBackend) {
  const rows = Object.entries(byBackend).sort(([, a], [, b]) => b - a).map(([label, value]) =>
    ({ label, value, kind: ["container", "kernel"].includes(label) ? "container" : "isolate" }));
  return h("section.card.padded", h("h2", "Runs by backend"),
    rows.length ? bars(rows, (value) => count(value, "run")) : empty("Nothing has been run."));
}

function facts(usage, health) {
  const { storage: commit, paths_named: named } = health;
  const rows = {
    "Files": bytes(usage.stored_bytes),
    "Network traffic": bytes(usage.egress_bytes),
    "Denials": health.denials.toLocaleString("en"),
    "Paths that existed": named && `${percent(health.paths_resolved)} of ${count(named, "path")}`,
    "A durable commit": commit && `p50 ${duration(commit.p50)}, p99 ${duration(commit.p99)}`,
  };
  return h("section.card.padded", h("h2", "Storage and health"),
    h("dl.facts", Object.entries(rows).map(([name, value]) => [h("dt", name), h("dd", value || "Not measured yet")])));
}
