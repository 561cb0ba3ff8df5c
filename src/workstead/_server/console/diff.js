// What a step changed, file by file.

import { badge, fill, h, load, more } from "./dom.js";
import { placeOf } from "./places.js";
import { block, count, shortPath } from "./text.js";

const OPEN_AT_FIRST = 5;
const MOST_LINES = 3000;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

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
        const alone = async () => (await fetchDiffs({ start: place, limit: 1 })).items[0];
        const link = item.kind !== "removed" && placeOf(api.name, "files", { at: step.id, path: item.path });
        return fileDiff(item, alone, link, !item.is_directory && item.diff !== null && files++ < OPEN_AT_FIRST);
      }));
      fill(heading, "Changes ", page.total > 0 && h("span.muted", count(page.total, "path")));
      return (start = page.next);
    }

    await fetchPage();
    return list.childElementCount ? [list, start && more("Show more changes", fetchPage)] : NONE();
  }

  if (step.changed) load(holder, all);
  else fill(holder, NONE());
  return [heading, holder];
}

const NONE = () => h("p.muted", "It changed no files. Changes in /tmp are not kept in history.");

function fileDiff(item, alone, link, isOpen) {
  const body = h("");
  const lines = item.diff ? parsed(item.diff).lines : [];
  const tally = (kind, sign) => {
    const number = lines.filter((each) => each.kind === kind).length;
    return number > 0 && !item.is_cut && h(`span.tally.${kind}`, `${sign}${number}`);
  };
  const show = () => body.firstChild || load(body, async () => shown(item.diff === null ? await alone() : item, link));
  const name = h("bdi.path", shortPath(item.path), item.is_directory && "/");
  const title = h("summary", name, tally("added", "+"), tally("removed", "−"), badge(item.kind, item.kind));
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
      lines.push({ kind, text: text.slice(1), before: kind !== "added" && before++, after: kind !== "removed" && after++ });
    } else if (text.startsWith("\\")) lines.push({ kind: "gap", text: text.slice(2) });
    else if (text.startsWith("diff ")) before = null;
    else if (text.startsWith("Binary")) remarks.push("It is binary, or over 8 MiB, so it is not compared.");
    else if (/^(old mode|new mode|Directory)/.test(text)) remarks.push(text.replace(/ mode 10?0/, " mode "));
    else if (/ mode 120/.test(text)) remarks.push("It is a symbolic link.");
  }
  return { lines, remarks };
}

function shown({ diff, is_cut: isCut, is_directory: isDirectory }, link) {
  const { lines, remarks } = parsed(diff);
  if (isCut || lines.length > MOST_LINES) remarks.push("Only the start is shown. `workstead diff` prints all of it.");
  if (!diff) remarks.push(isDirectory ? "A folder." : "Only its time changed, or policy hides it.");
  else if (!lines.length && !remarks.length) remarks.push("It is empty.");
  const rows = lines.slice(0, MOST_LINES).map(({ kind, text, before, after }) =>
    h(`tr.${kind}`, h("td.at", before), h("td.at", after), h("td.sign", { added: "+", removed: "−" }[kind]), h("td", block(text))));
  return [
    rows.length > 0 && h("table.code", h("tbody", rows)),
    h(".remarks", remarks.map((remark) => h("span.muted", block(remark))), link && h("a", { href: link }, "View")),
  ];
}
