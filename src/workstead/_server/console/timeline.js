// The steps, newest first, as they happen. Only a page of them is ever fetched unasked.

import { keepLooking } from "./api.js";
import { badge, empty, failure, fill, focusOn, h, load, loading, more } from "./dom.js";
import { backendBadge, outcomeBadge, title } from "./labels.js";
import { placeOf } from "./places.js";
import { stepDetail } from "./step.js";
import { duration, line, moment } from "./text.js";
import { stateBadge } from "./workspaces.js";

const LOOK_SECONDS = 1;
const MOST_FOLLOWED = 1000; // rows that it grows to by itself
const LARGEST_PAGE = 1000;
const MOST_SNAPSHOTS = 3; // that one row names

export function timelineView(api, options) {
  const [running, ended] = [h("ol.steps"), h("ol.steps")];
  const [trouble, footer] = [h(""), h("", loading())];
  const list = h("section.list.card", { "aria-label": "Steps" }, running, ended, footer);
  const detail = h("section.detail.card.padded", { "aria-label": "The chosen step", hidden: true });
  const rows = new Map(); // by id
  let last = null; // the page that came last
  let epoch = 0; // how often it has started afresh
  let chosen = options.step;
  let shown = {};
  let wantsFocus = false; // for the chosen row, once there is one

  function rowFor(step) {
    const href = placeOf(api.name, "timeline", { step: step.id });
    const link = h("a.step", { href, "data-row": "selects", tabindex: -1 }, parts(step));
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      choose(step.id);
    });
    rows.set(step.id, { step, link });
    return h("li", link);
  }

  function choose(id) {
    chosen = id;
    history.replaceState(null, "", placeOf(api.name, "timeline", { step: id }));
    showChosen();
  }

  function showChosen() {
    const row = rows.get(chosen);
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row?.link.setAttribute("aria-current", "true");
    // Tab stops at one step, and the arrows go on from there.
    list.querySelector('.step[tabindex="0"]')?.setAttribute("tabindex", -1);
    (row?.link ?? list.querySelector(".step"))?.setAttribute("tabindex", 0);
    detail.hidden = !chosen;
    const status = row?.step.status;
    if (!chosen || (shown.id === chosen && (!row || shown.status === status))) return;
    shown.leaving?.abort();
    shown = { id: chosen, status, leaving: new AbortController() };
    const signal = AbortSignal.any([api.signal, shown.leaving.signal]);
    load(detail, () => stepDetail(api, chosen, signal));
  }

  function startAfresh(page) {
    const mine = ++epoch;
    let before = page.next;
    rows.clear();
    fill(running);
    fill(ended, page.items.map(rowFor));
    fill(footer, before && more("Show older steps", async () => {
      const older = await api.get("timeline", { before });
      if (mine !== epoch) return true;
      ended.append(...older.items.map(rowFor));
      showChosen();
      return (before = older.next);
    }));
  }

  function showRunning(steps) {
    const items = steps.map((step) => {
      const row = rows.get(step.id);
      return row?.step.status === step.status && running.contains(row.link) ? row.link.parentElement : rowFor(step);
    });
    if (items.length !== running.childElementCount || items.some((item) => !item.isConnected)) fill(running, items);
  }

  // A snapshot is no step, so it changes rows that are already there.
  async function redrawRows() {
    for (let left = ended.childElementCount, before; left > 0 && before !== null; left -= LARGEST_PAGE) {
      const page = await api.get("timeline", { before: before ?? last.head + 1, limit: Math.min(left, LARGEST_PAGE) });
      for (const step of page.items) if (rows.has(step.id)) fill(rows.get(step.id).link, parts(step));
      before = page.next;
    }
  }

  function take(page, isAfresh) {
    const focused = [...rows].find(([, { link }]) => link === document.activeElement)?.[0];
    if (isAfresh) startAfresh(page);
    else ended.prepend(...page.items.map(rowFor));
    showRunning(page.running);
    if (page.state !== last?.state) fill(api.state, stateBadge(page.state));
    if (list.querySelector(".step")) footer.querySelector(".empty")?.remove();
    else if (!footer.firstChild || page.state !== last?.state) fill(footer, nothing(page));
    chosen ??= (page.running[0] ?? page.items[0])?.id;
    showChosen();
    const link = rows.get(chosen)?.link;
    if (link && !last) list.scrollTop = link.offsetTop - ended.offsetTop - list.clientHeight / 2;
    if (link && wantsFocus) link.focus();
    else if (focused) (rows.get(focused)?.link ?? link)?.focus({ preventScroll: true });
    wantsFocus &&= !link;
    last = page;
  }

  function nothing({ state }) {
    if (state !== "archived") {
      return empty("No steps yet.", "Each command and each change of a file appears here as it happens.");
    }
    const wake = () => {
      focusOn(list);
      api.get("").then(hurry, (error) => fill(footer, failure(error, wake)));
    };
    return empty("This workspace is archived.", h("button", { onclick: wake }, "Bring it back"));
  }

  async function look() {
    if (!last) return take(await api.get("timeline"), true);
    const page = await api.get("timeline", { after: last.head });
    const isAnotherHistory = page.after_id !== last.head_id; // it was archived, or deleted and made again
    const isTooLong = page.items.length && rows.size > MOST_FOLLOWED && list.scrollTop === 0;
    if (isAnotherHistory || page.next || isTooLong) {
      const newest = await api.get("timeline");
      if (isAnotherHistory) choose(undefined);
      return take(newest, true);
    }
    if (page.snapshots_mark !== last.snapshots_mark) await redrawRows();
    take(page, false);
  }

  const hurry = keepLooking(api.signal, LOOK_SECONDS, () =>
    look().then(() => fill(trouble), (error) => {
      if (error.name === "AbortError") return;
      const message = `${error.message}${rows.size ? " These steps may be out of date." : ""}`;
      if (trouble.textContent !== message) fill(trouble, failure({ message }));
      footer.querySelector(".loading")?.remove();
    }));

  api.changed = (id) => {
    if (api.signal.aborted) return; // the address is another view's by now
    if (id) choose(id);
    wantsFocus ||= Boolean(id); // the button that had it has gone
    hurry();
  };
  return h("", trouble, h(".split", list, detail));
}

function parts(step) {
  const unnamed = step.snapshots.length - MOST_SNAPSHOTS;
  return [
    h("span.what", title(step)),
    h("span.about",
      backendBadge(step),
      outcomeBadge(step),
      step.changed && step.op === "run" && badge("plain", "changed files"),
      step.snapshots.slice(-MOST_SNAPSHOTS).map(({ id, label }) => badge("snapshot", `snapshot ${line(label ?? id)}`)),
      unnamed > 0 && badge("snapshot", `and ${unnamed.toLocaleString("en")} more`),
      h("span.when", step.duration > 0 && `${duration(step.duration)} · `, moment(step.at))),
  ];
}
