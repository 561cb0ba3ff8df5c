// How a step is named and marked, wherever it appears.

import { badge, h } from "./dom.js";
import { line, shortPath } from "./text.js";

const LONGEST = 300; // characters of a command, in one line
const OF_CODE = ["javascript", "python", "kernel"];

export const isCommand = ({ op, backend }) => op === "run" && !OF_CODE.includes(backend);

export function summary({ op, target, undone }) {
  if (undone) return line(undone.slice(0, LONGEST).replace(/^run /, "$ "));
  return op === "run" ? line(target.slice(0, LONGEST)) : shortPath(target);
}

export function verb(step) {
  if (step.op === "run") return h("span.muted", isCommand(step) ? "$ " : "› ");
  return h("span.op", `${step.is_redo ? "redo" : line(step.op)} `);
}

export const title = (step) => h("span", verb(step), h("bdi", summary(step)));

export const backendBadge = ({ backend }) =>
  backend && badge(["container", "kernel"].includes(backend) ? "container" : "isolate", line(backend));

export function outcomeBadge({ status, exit_code: code }) {
  if (status === "running") return badge("working", "running");
  if (status && status !== "completed") return badge("bad", status.replace("_", " "));
  return code ? badge("bad", `exit ${code}`) : null;
}
