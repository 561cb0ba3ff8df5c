// What a run printed: as history keeps it, or as it comes.

import { eventsOf } from "./api.js";
import { failure, h } from "./dom.js";
import { output } from "./text.js";

const MOST_LIVE = 100_000; // characters
const UNFINISHED = /(?:\r|\x1b(?:\[[0-9;]{0,40})?)$/; // the next piece may complete it

export const printed = (label, ...content) =>
  h("pre.output", { tabindex: 0, role: "group", "aria-label": label }, content);

export function keptOutput({ step, stdout, stderr, truncated }) {
  if (!stdout && !stderr) {
    if (truncated) return h("p.muted", "History does not keep the output of a run that had secret files.");
    return h("p.muted", step.status === "lost" ? "Whatever it printed was lost with it." : "It printed nothing.");
  }
  return [
    stdout && printed("stdout", output(stdout)),
    stderr && printed("stderr", h("span.stream", "stderr"), h("span.stderr", output(stderr))),
    truncated && h("p.muted", "History keeps 8 KiB of each stream: its start and its end."),
  ];
}

export function liveOutput(api, id) {
  const screen = printed("output so far");
  const holder = h("", screen);
  const dropped = h("p.muted", "Only the end is shown.");
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const held = { stdout: "", stderr: "" };
  let size = 0;

  function add({ stream, text, base64 }) {
    text ??= decoders[stream].decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)), { stream: true });
    text = held[stream] + text;
    held[stream] = UNFINISHED.exec(text)?.[0] ?? "";
    const piece = output(text.slice(0, text.length - held[stream].length));
    if (piece) screen.append(h(`span.${stream}`, piece));
    for (size += piece.length; size > MOST_LIVE; holder.append(dropped)) {
      const oldest = screen.firstChild;
      const cut = Math.min(oldest.textContent.length, size - MOST_LIVE);
      oldest.textContent = oldest.textContent.slice(cut);
      if (!oldest.textContent) oldest.remove();
      size -= cut;
    }
  }

  async function follow() {
    let isAtEnd = true;
    let frame;
    screen.addEventListener("scroll", () => {
      isAtEnd = screen.scrollTop + screen.clientHeight > screen.scrollHeight - 40;
    });
    for await (const [kind, data] of eventsOf(await api.raw(`runs/${id}/events`))) {
      if (kind === "error") throw new Error(data.message);
      if (kind === "result") return api.changed();
      if (kind === "output") add(data);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => isAtEnd && screen.scrollTo(0, screen.scrollHeight));
    }
    throw new Error("The connection was cut, so there may be more output than this.");
  }

  follow().catch((error) => {
    if (api.signal.aborted) return;
    if (!size) screen.remove(); // it would say that nothing has been printed
    holder.append(error.code === "busy" ? h("p.muted", "Another process started it, so its output comes when it ends.")
      : failure(error));
  });
  return holder;
}
