// The buttons that change a workspace's history. `at` is a step's id; with none, they take the present.

import { action, confirm, say } from "./dialogs.js";
import { placeOf } from "./places.js";
import { line } from "./text.js";

const when = (at) => (at ? "as they were after this step" : "as they are now");

export const snapshotButton = (api, label, at) =>
  action(label, "write", () =>
    confirm({
      title: "Take a snapshot",
      text: `It keeps the files ${when(at)}, until it is deleted.`,
      field: { label: "Label (optional)" },
      verb: "Take snapshot",
      async act(label) {
        const id = await api.post("history/snapshot", { label: label || null, at });
        say(`Took the snapshot ${line(label) || id}.`);
        api.changed({ afresh: true });
      },
    }));

export const forkButton = (api, label, at) =>
  action(label, "write", () =>
    confirm({
      title: "Fork this workspace",
      text: `The new one starts with the files ${when(at)}, and the present settings. History does not come along.`,
      field: { label: "Name", value: `${api.name}-fork`, isNeeded: true },
      verb: "Fork",
      async act(given) {
        const name = given.includes("/") ? given : `${api.name.split("/")[0]}/${given}`;
        await api.post("fork", { name, at });
        location.hash = placeOf(name, "files");
        say(`Forked ${api.name}.`);
      },
    }));

export const undoButton = (api, step) =>
  action(step.op === "undo" ? "Redo" : "Undo", "write", () =>
    confirm({
      title: step.op === "undo" ? "Take back this undo?" : "Undo this step?",
      text: "Its changes to files are reversed, as a new step that can itself be undone. Later steps stay.",
      verb: step.op === "undo" ? "Redo" : "Undo",
      act: async () => report(api, "Undone.", await api.post("history/undo", { step: step.id })),
    }), !step.changed && "This step changed no files.");

export const restoreButton = (api, at) =>
  action("Restore to here", "write", () =>
    confirm({
      title: "Restore the files to this point?",
      text: "Every later change is reversed, as one new step that can be undone.",
      verb: "Restore",
      act: async () => report(api, "Restored.", await api.post("history/restore", { id_or_label: at })),
    }));

export const stopButton = (api, id) =>
  action("Stop", "write", () =>
    confirm({
      title: "Stop this run?",
      text: "It is killed, with all that it started.",
      verb: "Stop",
      act: () => api.post(`runs/${id}/kill`).then(() => api.changed()),
    }));

function report(api, done, step) {
  say([done, ...step.notices].join(" "));
  api.changed({ select: step.id });
}
