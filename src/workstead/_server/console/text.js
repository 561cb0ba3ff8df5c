// How values are written out. An agent's text must not be able to hide any part of itself.

import { h } from "./dom.js";

// Control characters, those that reorder or have no width, and bytes that were not UTF-8.
const UNSEEN = "\\0-\\x08\\x0b-\\x1f\\x7f-\\x9f\\xad\\u034f\\u061c\\u115f\\u1160\\u180e\\u200b\\u200e\\u200f"
  + "\\u2028-\\u202e\\u2060-\\u206f\\u3164\\ufeff\\uffa0\\ufff9-\\ufffb\\ud800-\\udfff\\u{e0000}-\\u{e0fff}";
const IN_A_BLOCK = new RegExp(`[${UNSEEN}]`, "gu");
const IN_A_LINE = new RegExp(`[${UNSEEN}\\t\\n]`, "gu");
const COLOUR = /\x1b\[[0-9;]*[mK]/g;
const NAMED = { "\t": "\\t", "\n": "\\n", "\r": "\\r", "\x1b": "\\e" };

function escaped(character) {
  const code = character.codePointAt(0);
  if (code >= 0xdc80 && code <= 0xdcff) return `\\x${(code - 0xdc00).toString(16)}`;
  return NAMED[character] ?? `\\u{${code.toString(16)}}`;
}

export const line = (text) => text.replace(IN_A_LINE, escaped);

export const block = (text) => text.replace(IN_A_BLOCK, escaped);

// A progress bar's redrawings each get a line, so that none covers another.
export const output = (text) => block(text.replace(COLOUR, "").replace(/\r+\n?/g, "\n"));

export const shortPath = (path) => line(path.replace(/^\/workspace\/(?=.)/s, ""));

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${rounded(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  const units = [["days", 86400, 2], ["h", 3600, 1], ["min", 60, 1], ["s", 1, 1]];
  const [name, size] = units.find(([, size, least]) => seconds >= size * least) ?? ["ms", 0.001];
  return `${rounded(seconds / size)} ${name}`;
}

export const percent = (share) => (share > 0 && share < 0.001 ? "under 0.1%" : `${rounded(share * 100)}%`);

export function moment(at) {
  const date = new Date(at * 1000);
  if (Number.isNaN(date.getTime())) return h("time", "Out of range"); // an agent can give a file any time
  const isToday = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, text);
}

export function ago(at) {
  const element = moment(at);
  element.classList.add("ago");
  return aged(element);
}

function aged(element) {
  const seconds = (Date.now() - Date.parse(element.dateTime)) / 1000;
  element.textContent = seconds < 60 ? "Just now" : `${duration(seconds)} ago`;
  return element;
}

setInterval(() => document.querySelectorAll(".ago").forEach(aged), 30_000);
