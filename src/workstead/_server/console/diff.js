// What a step changed, file by file.

import { badge, fill, h, load, more } from "./dom.js";
import { placeOf } from "./places.js";
import { block, count, shortPath } from "./text.js";

const OPEN_AT_FIRST = 5;
const MOST_LINES = 3000;
const NONE = "It changed no files. Changes in /tmp are not kept in history.";
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
const SIGNS = { added: "+", removed: "−" };

export function diffsOf(api, step) {
  const heading = h("h3", "Changes");
  const holder = h("");
  const fetchDiffs = (query) => api.get(`timeline/${step.id}/diff`, query);

  async function all() {
    const list = h("");
    let start = 0;

    async function fetchPage() {
      const page = await fetchDiffs({ start });
      let files = start && OPEN_AT_FIRST;
      list.append(...page.items.map((item, index) => {
        const place = start + index;
        const alone = async () => {
          const [found] = (await fetchDiffs({ start: place, limit: 1 })).items;
          if (found?.path !== item.path) throw new Error("What policy hides has changed. Reload the page.");
          return found;
        };
        const link = item.kind !== "removed" && placeOf(api.name, "files", { at: step.id, path: item.path });
        const hasNews = item.diff !== null && (!item.is_directory || item.kind === "modified");
        return fileDiff(item, alone, link, hasNews && files++ < OPEN_AT_FIRST);
      }));
      fill(heading, "Changes ", page.total > 0 && h("span.muted", count(page.total, "path")));
      return (start = page.next);
    }

    await fetchPage();
    if (!list.childElementCount) return h("p.muted", "It left no file changed, apart from any that policy hides.");
    return [list, start && more("Show more changes", fetchPage)];
  }

  if (step.changed) load(holder, all);
  else fill(holder, h("p.muted", step.status === "completed" || !step.status ? NONE : "No change was saved."));
  return [heading, holder];
}

function fileDiff(item, alone, link, isOpen) {
  const body = h("");
  const lines = item.diff ? parsed(item.diff).lines : [];
  const tally = (kind) => {
    const number = lines.filter((each) => each.kind === kind).length;
    return number > 0 && !item.is_cut && h(`span.tally.${kind}`, `${SIGNS[kind]}${number}`);
  };
  const show = () => body.firstChild || load(body, async () => shown(item.diff === null ? await alone() : item, link));
  const name = h("bdi.path", shortPath(item.path), item.is_directory && "/");
  const title = h("summary", name, tally("added"), tally("removed"), badge(item.kind, item.kind));
  return h("details.file", { open: isOpen, ontoggle: show }, title, body);
}

// Each diff is one path's. It has two parts if that changed its type.
function parsed(diff) {
  const [lines, remarks] = [[], []];
  let before = null, after = null;
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const hunk = HUNK.exec(text);
    const kind = before !== null && KINDS[text[0]];
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      if (before > 1 || lines.length) lines.push({ kind: "gap", text });
    } else if (kind) {
      const numbers = { before: kind !== "added" && before++, after: kind !== "removed" && after++ };
      lines.push({ kind, text: text.slice(1), ...numbers });
    } else if (text.startsWith("\\")) lines.push({ kind: "gap", text: text.slice(2) });
    else if (text.startsWith("diff ")) before = null;
    else if (text.startsWith("Binary")) remarks.push("It is binary, or over 8 MiB, so it is not compared.");
    else if (/^(index \S+|\w+ file mode) 120/.test(text)) remarks.push("It is a symbolic link.");
    else if (/^new file mode (?!100644)/.test(text)) remarks.push(`Its mode is ${modeIn(text)}.`);
    else if (text.startsWith("old mode")) remarks.push(`Its mode was ${modeIn(text)}.`);
    else if (text.startsWith("new mode")) remarks.push(`It is now ${modeIn(text)}.`);
    else if (text.startsWith("Directory")) {
      const modes = /(\d+) to (\d+)$/.exec(text);
      remarks.push(modes ? `Its mode was ${modes[1]}. It is now ${modes[2]}.` : "It is a folder.");
    }
  }
  return { lines, remarks };
}

const modeIn = (header) => header.slice(-4).replace(/^0/, "");

function shown({ diff, is_cut: isCut }, link) {
  const { lines, remarks } = parsed(diff);
  if (isCut || lines.length > MOST_LINES) remarks.push("Only the start is shown. `workstead diff` prints all of it.");
  if (!diff) remarks.push("Only its time changed.");
  else if (!lines.length && !remarks.length) remarks.push("It is empty.");
  const rows = lines.slice(0, MOST_LINES).map(({ kind, text, before, after }) =>
    h(`tr.${kind}`, h("td.at", before), h("td.at", after), h("td.sign", SIGNS[kind]), h("td", block(text))));
  return [
    rows.length > 0 && h("table.code", h("tbody", rows)),
    h(".remarks", remarks.map((remark) => h("span.muted", block(remark))), link && h("a", { href: link }, "View")),
  ];
}
