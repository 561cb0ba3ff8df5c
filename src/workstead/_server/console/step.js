// One step: what was run, where and why, what it printed, and what it changed.

import { workspaceApi } from "./api.js";
import { forkButton, restoreButton, snapshotButton, stopButton, undoButton } from "./changes.js";
import { diffsOf } from "./diff.js";
import { badge, fill, focusOn, h } from "./dom.js";
import { backendBadge, isCommand, outcomeBadge, summary, verb } from "./labels.js";
import { keptOutput, liveOutput, printed } from "./output.js";
import { placeOf } from "./places.js";
import { block, duration, line, moment } from "./text.js";

const KEPT_SOURCE = 4096; // characters
const START = /^(?:[^\n]{1,80}\n?|\n){0,10}/u; // about ten lines on the screen

// `signal` ends its reads when another step is chosen: the audit records each diff as read, seen or not.
export async function stepDetail(api, id, signal) {
  const reads = { ...api, ...workspaceApi(api.name, signal) };
  const told = await reads.get(`timeline/${encodeURIComponent(id)}`);
  const { step } = told;
  const isRunning = step.status === "running";
  const buttons = isRunning ? stopButton(api, step) : [
    undoButton(api, step),
    restoreButton(api, step),
    snapshotButton(api, "Snapshot here", step),
    forkButton(api, "Fork from here", step),
    h("a.button", { href: placeOf(api.name, "files", { at: step.id }) }, "Files at this step"),
  ];
  return [
    step.op === "run" ? source(step) : h("h2.subject", subject(api, step)),
    facts(step),
    h(".actions", buttons),
    told.notices.map((notice) => h("p.notice", block(notice))),
    step.op === "run" && [h("h3", "Output"), isRunning ? liveOutput(reads, step.id) : keptOutput(told)],
    told.value_json && [h("h3", "Value"), printed("value", block(told.value_json))],
    told.is_value_cut && h("p.muted", "Only the start is shown."),
    !isRunning && diffsOf(reads, step),
  ];
}

// A long one is folded, behind a button: a scroll bar is too easily missed.
function source(step) {
  const [start] = START.exec(step.target);
  const text = h(isCommand(step) ? "pre.command.prompted" : "pre.command", block(start));
  const isCut = step.target.endsWith("…") && Array.from(step.target).length === KEPT_SOURCE;
  const unfold = () => {
    fill(text, block(step.target));
    focusOn(text);
    rest.replaceWith(isCut ? h("p.muted", "History keeps only its first 4,096 characters.") : "");
  };
  const rest = h("", h("button", { onclick: unfold }, "Show the rest of it"));
  return [text, start.length < step.target.trimEnd().length && rest];
}

function subject(api, step) {
  const { op, target } = step;
  if (op === "background") return [verb(step), h("span.muted", "written by processes that outlived their run")];
  const link = op === "undo" ? placeOf(api.name, "timeline", { step: target })
    : op === "restore" && placeOf(api.name, "files", { at: target });
  return [verb(step), h(link ? "a" : "span", { href: link }, h("bdi", summary(step)))];
}

function facts(step) {
  const took = step.duration > 0 && ` in ${duration(step.duration)}`;
  const by = step.actor && [" by ", h("bdi", line(step.actor))];
  const rows = {
    Backend: backendBadge(step),
    Why: step.reason && line(step.reason),
    Result: step.status && [outcomeBadge(step) ?? badge("good", "exit 0"), took],
    When: h(".when-and-id", h("span", moment(step.at), by), h("code.muted", step.id)),
  };
  return h("dl.facts", Object.entries(rows).map(([name, value]) => value && [h("dt", name), h("dd", value)]));
}
