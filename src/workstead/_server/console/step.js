// One step: what was run, where and why, what it printed, and what it changed.

import { eventsOf } from "./api.js";
import { forkButton, restoreButton, snapshotButton, stopButton, undoButton } from "./changes.js";
import { diffsOf } from "./diff.js";
import { badge, failure, h } from "./dom.js";
import { placeOf } from "./places.js";
import { block, duration, line, moment, output, shortPath } from "./text.js";

const MOST_LIVE = 100_000; // characters

export function summary({ op, target, undone }) {
  if (undone) return line(undone.slice(0, 300).replace(/^run /, "$ "));
  return op === "run" ? line(target.slice(0, 300)) : shortPath(target);
}

export const backendBadge = ({ backend }) =>
  backend && badge(["container", "kernel"].includes(backend) ? "container" : "isolate", line(backend));

export function outcomeBadge({ status, exit_code: code }) {
  if (status === "running") return badge("working", "running");
  if (status && status !== "completed") return badge("bad", status.replace("_", " "));
  return code ? badge("bad", `exit ${code}`) : null;
}

export async function stepDetail(api, id, signal) {
  const told = await api.get(`timeline/${encodeURIComponent(id)}`);
  const { step } = told;
  const isRunning = step.status === "running";
  const hasEnded = !isRunning && step.exit_code !== null || step.op !== "run";
  const buttons = hasEnded && [
    undoButton(api, step),
    restoreButton(api, step.id),
    snapshotButton(api, "Snapshot here", step.id),
    forkButton(api, "Fork from here", step.id),
    h("a.button", { href: placeOf(api.name, "files", { at: step.id }) }, "Files at this step"),
  ];
  return [
    step.op === "run" ? h("pre.command", block(step.target)) : h("h2.subject", subject(api, step)),
    facts(step),
    h(".actions", buttons, isRunning && stopButton(api, step.id)),
    told.notices.map((notice) => h("p.notice", block(notice))),
    step.op === "run" && [h("h3", "Output"), isRunning ? liveOutput(api, step.id, signal) : keptOutput(told)],
    told.value !== null && [h("h3", "Value"), printed("value", block(JSON.stringify(told.value, null, 2)))],
    hasEnded && diffsOf(api, step),
  ];
}

function subject(api, step) {
  const { op, target } = step;
  const link = op === "undo" ? placeOf(api.name, "timeline", { step: target })
    : op === "restore" && placeOf(api.name, "files", { at: target });
  return [h("span.op", `${line(op)} `), h(link ? "a" : "span", { href: link }, h("bdi", summary(step)))];
}

function facts(step) {
  const rows = {
    Backend: backendBadge(step),
    Why: step.reason && line(step.reason),
    Result: step.status && [outcomeBadge(step) ?? badge("good", "exit 0"), step.duration ? ` in ${duration(step.duration)}` : ""],
    When: [moment(step.at), step.actor && [" by ", h("bdi", line(step.actor))], h("code.muted.id", step.id)],
  };
  return h("dl.facts", Object.entries(rows).map(([name, value]) => value && [h("dt", name), h("dd", value)]));
}

const printed = (label, ...content) => h("pre.output", { tabindex: 0, role: "group", "aria-label": label }, content);

function keptOutput({ stdout, stderr, truncated }) {
  return [
    stdout && printed("stdout", output(stdout)),
    stderr && printed("stderr", h("span.stream", "stderr"), h("span.stderr", output(stderr))),
    truncated && h("p.muted", stdout || stderr ? "History keeps 8 KiB of each stream: its start and its end."
      : "History does not keep the output of a run that had secret files."),
    !(stdout || stderr || truncated) && h("p.muted", "It printed nothing."),
  ];
}

function liveOutput(api, id, signal) {
  const screen = printed("output so far");
  const holder = h("", screen);
  const dropped = h("p.muted", "Only the end is shown.");
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  let size = 0;

  function add({ stream, text, base64 }) {
    text ??= decoders[stream].decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)), { stream: true });
    const piece = output(text.slice(-MOST_LIVE));
    if (text.length > MOST_LIVE) holder.append(dropped);
    screen.append(h(`span.${stream}`, piece));
    for (size += piece.length; size > MOST_LIVE && screen.childElementCount > 1; screen.firstChild.remove()) {
      size -= screen.firstChild.textContent.length;
      holder.append(dropped);
    }
  }

  let isAtEnd = true;
  let frame;
  screen.addEventListener("scroll", () => (isAtEnd = screen.scrollTop + screen.clientHeight > screen.scrollHeight - 40));
  (async () => {
    for await (const [kind, data] of eventsOf(await api.raw(`runs/${id}/events`, { signal }))) {
      if (kind === "error") throw new Error(data.message);
      if (kind === "result") return api.changed();
      if (kind === "output") add(data);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => isAtEnd && screen.scrollTo(0, screen.scrollHeight));
    }
    throw new Error("The connection was cut, so there may be more output than this.");
  })().catch((error) => signal.aborted || holder.append(failure(error)));
  return holder;
}
