// A file's content: text, or an image. Nothing is ever given to the browser as a page.

import { say } from "./dialogs.js";
import { empty, h } from "./dom.js";
import { encodePath } from "./places.js";
import { block, bytes, line } from "./text.js";

const MOST_TEXT = 256 << 10;
const MOST_LINES = 5000;
const LARGEST_IMAGE = 16 << 20;
const LARGEST_DOWNLOAD = 512 << 20; // it passes through the page's memory
const IMAGES = new Map(Object.entries({
  avif: "avif", bmp: "bmp", gif: "gif", ico: "x-icon", jpeg: "jpeg", jpg: "jpeg", png: "png", svg: "svg+xml",
  webp: "webp",
}));

export async function preview(api, path, { size }, at) {
  const name = path.split("/").pop();
  const fetchFile = (headers) => api.raw(`files/${encodePath(path)}`, { query: { at }, headers });
  const type = IMAGES.get(name.split(".").pop().toLowerCase());
  const save = () => download(fetchFile, name).catch((error) => say(error.message));
  const top = h(".file-top", h("span.muted", bytes(size)),
    size > LARGEST_DOWNLOAD ? h("span.muted", "It is too large to download here. Use `workstead export`.")
      : h("button", { onclick: save }, "Download"));
  if (size === 0) return [top, empty("This file is empty.")];
  const picture = type && size <= LARGEST_IMAGE && (await image(await fetchFile(), type, name));
  if (picture && type !== "svg+xml") return [top, picture];
  const start = await (await fetchFile({ range: `bytes=0-${MOST_TEXT - 1}` })).arrayBuffer();
  return [top, picture, text(new Uint8Array(start), size > MOST_TEXT)];
}

// From a data: URL, which unlike a blob's has no origin, even if someone opens it in a tab.
async function image(answer, type, name) {
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([await answer.blob()], { type: `image/${type}` }));
  await new Promise((resolve) => (reader.onloadend = resolve));
  const element = h("img", { src: reader.result, alt: line(name) });
  return element.decode().then(() => h(".picture", element), () => null);
}

function text(start, isCut) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[start.subarray(0, 2).join()] ?? "utf-8";
  const content = new TextDecoder(encoding).decode(start, { stream: isCut });
  if (content.includes("\0")) return empty("This file is binary, so it has no preview.");
  const lines = block(content.replaceAll("\r\n", "\n")).replace(/\n$/, "").split("\n");
  const rows = lines.slice(0, MOST_LINES).map((each, index) => h("tr", h("td.at", index + 1), h("td", each)));
  const rest = h("p.remarks.muted", "Only the start is shown. Download it for the rest.");
  return [h("table.code", h("tbody", rows)), (isCut || lines.length > MOST_LINES) && rest];
}

async function download(fetchFile, name) {
  const content = new Blob([await (await fetchFile()).blob()], { type: "application/octet-stream" });
  const href = URL.createObjectURL(content);
  h("a", { href, download: line(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
