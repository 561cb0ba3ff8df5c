// The steps, newest first, as they happen. Only a page of them is ever fetched unasked.

import { keepLooking } from "./api.js";
import { badge, empty, failure, fill, h, load, loading, more } from "./dom.js";
import { placeOf } from "./places.js";
import { backendBadge, outcomeBadge, stepDetail, summary } from "./step.js";
import { duration, line, moment } from "./text.js";
import { stateBadge } from "./workspaces.js";

const LOOK_SECONDS = 1;
const MOST_FOLLOWED = 1000; // rows that it grows to by itself

export function timelineView(api, options) {
  const [running, ended] = [h("ol.steps"), h("ol.steps")];
  const [trouble, footer] = [h(""), h("", loading())];
  const detail = h("section.detail.card.padded", { "aria-label": "The chosen step", hidden: true });
  const rows = new Map(); // by id
  let head = null; // null until a first page has come
  let epoch = 0; // how often it has started afresh
  let chosen = options.step;
  let shown = {};

  function rowFor(step) {
    const link = h("a.step", { href: placeOf(api.name, "timeline", { step: step.id }), "data-row": "selects", tabindex: -1 }, parts(step));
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
    for (const link of view.querySelectorAll(".step[aria-current]")) link.removeAttribute("aria-current");
    row?.link.setAttribute("aria-current", "true");
    // Tab stops at one step, and the arrows go on from there.
    view.querySelector('.step[tabindex="0"]')?.setAttribute("tabindex", -1);
    (row?.link ?? view.querySelector(".step"))?.setAttribute("tabindex", 0);
    detail.hidden = !chosen;
    const status = row?.step.status;
    if (!chosen || (shown.id === chosen && (!row || shown.status === status))) return;
    shown.leaving?.abort();
    shown = { id: chosen, status, leaving: new AbortController() };
    const signal = AbortSignal.any([api.signal, shown.leaving.signal]);
    const hadFocus = detail.contains(document.activeElement);
    load(detail, () => stepDetail(api, chosen, signal));
    if (hadFocus) row?.link.focus({ preventScroll: true });
  }

  function startAfresh(page) {
    const mine = ++epoch;
    let before = page.next;
    rows.clear();
    fill(running);
    fill(ended, page.items.map(rowFor));
    fill(footer, before && more("Show older steps", async () => {
      const older = await api.get("timeline", { before });
      if (mine === epoch) ended.append(...older.items.map(rowFor));
      return (before = older.next);
    }));
  }

  function showRunning(steps) {
    const same = (item, step) => item.firstChild === rows.get(step.id)?.link && rows.get(step.id).step.status === step.status;
    const items = steps.map((step) => [...running.children].find((item) => same(item, step)) ?? rowFor(step));
    if (items.length !== running.childElementCount || items.some((item) => !item.isConnected)) fill(running, items);
  }

  function take(page) {
    const focused = [...rows].find(([, { link }]) => link === document.activeElement)?.[0];
    if (head === null) startAfresh(page);
    else ended.prepend(...page.items.map(rowFor));
    showRunning(page.running);
    head = page.head;
    if (api.state.textContent !== page.state) fill(api.state, stateBadge(page.state));
    if (!rows.size && !footer.querySelector(".empty")) fill(footer, page.state === "archived" ? archived() : NO_STEPS());
    if (rows.size) footer.querySelector(".empty")?.remove();
    chosen ??= (page.running[0] ?? page.items[0])?.id;
    showChosen();
    if (focused) rows.get(focused)?.link.focus({ preventScroll: true });
  }

  function archived() {
    const wake = () => api.get("").then(() => api.changed({ afresh: true }), (error) => fill(footer, failure(error, wake)));
    return empty("This workspace is archived.", h("button", { onclick: wake }, "Bring it back"));
  }

  let wantsAfresh = false;
  const hurry = keepLooking(api.signal, LOOK_SECONDS, async () => {
    try {
      if (wantsAfresh) [head, wantsAfresh] = [null, false];
      let page = await api.get("timeline", { after: head });
      const isTooLong = page.items.length && rows.size > MOST_FOLLOWED && ended.parentElement.scrollTop === 0;
      if (head !== null && (page.next || page.head < head || isTooLong)) {
        [head, page] = [null, await api.get("timeline")];
      }
      take(page);
      fill(trouble);
    } catch (error) {
      if (error.name === "AbortError") return;
      const message = `${error.message}${rows.size ? " These steps may be out of date." : ""}`;
      if (trouble.textContent !== message) fill(trouble, failure({ message }));
      footer.querySelector(".loading")?.remove();
    }
  });

  api.changed = ({ afresh, select } = {}) => {
    wantsAfresh ||= afresh;
    if (afresh) shown.id = null;
    if (select) choose(select);
    hurry();
  };
  const view = h("", trouble, h(".split", h("section.list.card", { "aria-label": "Steps" }, running, ended, footer), detail));
  return view;
}

const NO_STEPS = () => empty("No steps yet.", "Each command and each change of a file appears here as it happens.");

function parts(step) {
  return [
    h("span.what", step.op === "run" ? h("span.muted", "$ ") : h("span.op", `${line(step.op)} `), h("bdi", summary(step))),
    h("span.about",
      backendBadge(step),
      outcomeBadge(step),
      step.changed && step.op === "run" && badge("plain", "changed files"),
      step.snapshots.map(({ id, label }) => badge("snapshot", `snapshot ${line(label ?? id)}`)),
      h("span.when", step.duration !== null && `${duration(step.duration)} · `, moment(step.at))),
  ];
}
