// The buttons that change a workspace's history. Given no step, they take the present.

import { action, confirm, say } from "./dialogs.js";
import { h } from "./dom.js";
import { title } from "./labels.js";
import { placeOf } from "./places.js";
import { line } from "./text.js";

const when = (step) => (step ? "as they were after this step" : "as they are now");

// A dialog covers the page, so it names the step that it acts on.
const about = (step, text) => [h("p", text), step && h("p.what.named", title(step))];

export const snapshotButton = (api, label, step) =>
  action(label, "write", () =>
    confirm({
      title: "Take a snapshot",
      text: about(step, `It keeps the files ${when(step)}, until it is deleted.`),
      field: { label: "Label (optional)" },
      verb: "Take snapshot",
      async act(label) {
        const id = await api.post("history/snapshot", { label: label || null, at: step?.id });
        say(`Took the snapshot ${line(label) || id}.`);
        api.changed();
      },
    }));

export const forkButton = (api, label, step) =>
  action(label, "write", () =>
    confirm({
      title: "Fork this workspace",
      text: about(step, `The new one has the files ${when(step)}, the present settings, and no history.`),
      field: { label: "Name", value: `${api.name}-fork`, isNeeded: true },
      verb: "Fork",
      async act(given) {
        const name = given.includes("/") ? given : `${api.name.split("/")[0]}/${given}`;
        await api.post("fork", { name, at: step?.id });
        if (!api.signal.aborted) location.hash = placeOf(name, "files");
        say(`Forked ${api.name} as ${name}.`);
      },
    }));

export function undoButton(api, step) {
  const isUndo = step.op === "undo" && !step.is_redo;
  const verb = isUndo ? "Redo" : "Undo";
  return action(verb, "write", () =>
    confirm({
      title: isUndo ? "Take back this undo?" : "Undo this step?",
      text: about(step, "Its changes to files are reversed, as a new step that can be undone. Later steps stay."),
      verb,
      act: async () => report(api, isUndo ? "Redone." : "Undone.", await api.post("history/undo", { step: step.id })),
    }), !step.changed && "This step changed no files.");
}

export const restoreButton = (api, step) =>
  action("Restore to here", "write", () =>
    confirm({
      title: "Restore the files to this point?",
      text: about(step, "Every change after this step is reversed, as one new step that can be undone."),
      verb: "Restore",
      act: async () => report(api, "Restored.", await api.post("history/restore", { id_or_label: step.id })),
    }));

export const stopButton = (api, step) =>
  action("Stop", "write", () =>
    confirm({
      title: "Stop this run?",
      text: about(step, "It is killed, with all that it started."),
      verb: "Stop",
      act: () => api.post(`runs/${step.id}/kill`).then(() => api.changed()),
    }));

function report(api, done, step) {
  say([done, ...step.notices].join(" "));
  api.changed(step.id);
}
