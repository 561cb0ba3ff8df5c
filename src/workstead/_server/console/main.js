// Signing in, the frame, and which view is shown.

import { ask, session } from "./api.js";
import { confirm, toasts } from "./dialogs.js";
import { failure, fill, h } from "./dom.js";
import { currentPlace } from "./places.js";
import { line } from "./text.js";
import { workspaceView } from "./workspace.js";
import { workspacesView } from "./workspaces.js";

const KEYS = [
  ["j, k, ↓, ↑", "The next or previous step or row"],
  ["1 to 5", "A workspace's tabs"],
  ["w", "All workspaces"],
  ["/", "Find a workspace"],
  ["?", "These shortcuts"],
];
const main = h("main", { tabindex: -1 });
const account = h(".account");
let leaving = new AbortController();

function show(make) {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(main, make(leaving.signal));
  (main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function route() {
  if (!session.token) return;
  const place = currentPlace();
  document.title = place ? `${place.workspace} · Workstead` : "Workstead";
  show((signal) => (place ? workspaceView(place, signal) : workspacesView(signal)));
}

async function signIn(secret) {
  if (!/^[ -~]+$/.test(secret)) throw new Error("That is not a token. Paste it alone, with nothing around it.");
  const token = (session.token = await ask("token", { secret }));
  session.secret = secret;
  const scope = token.workspace ? `${token.project}/${token.workspace}` : token.project;
  const kind = token.read_only ? "read-only" : token.admin ? "admin" : "agent";
  fill(
    account,
    h("span.muted", [...new Set([line(token.name), kind, scope])].filter(Boolean).join(" · ")),
    h("button.quiet.for-keys", { onclick: showKeys, "data-key": "?" }, "Shortcuts"),
    h("button.quiet", { onclick: () => signOut() }, "Sign out"),
  );
  route();
}

function signOut(why) {
  session.token = session.secret = null;
  fill(account);
  fill(toasts);
  document.title = "Sign in · Workstead";
  const input = h("input", { type: "password", required: true, "data-first": true, autocomplete: "off" });
  const problem = h("", why && failure(why));
  const submit = (event) => {
    event.preventDefault();
    signIn(input.value.trim()).catch((error) => fill(problem, failure(error)));
  };
  const help = ["Use ", h("code", "$WORKSTEAD_TOKEN"), ", or make one on the server's machine with ",
    h("code", "workstead token create --admin"), ". It is kept until this tab closes."];
  show(() =>
    h("form.sign-in.card", { onsubmit: submit }, h("h1", "Sign in"), h("label", "Token", input), problem,
      h("button.primary", "Sign in"), h("p.muted", help)));
}

function showKeys() {
  const keys = h("dl.facts", KEYS.map(([key, does]) => [h("dt", h("kbd", key)), h("dd", does)]));
  confirm({ title: "Shortcuts", text: keys, verb: "Close" });
}

function onKey(event) {
  const isTyping = event.target.closest("input, select") || document.querySelector("dialog[open]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...main.querySelectorAll("[data-row]")];
  const arrows = event.target.matches("[data-row]") && { ArrowDown: 1, ArrowUp: -1 };
  const by = { j: 1, k: -1, ...arrows }[event.key];
  let target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (by) {
    const from = rows.includes(event.target) ? event.target : rows.find((row) => row.matches("[aria-current]"));
    target = rows[from ? rows.indexOf(from) + by : 0];
  }
  if (!target) return;
  event.preventDefault();
  target.focus();
  if (by ? target.dataset.row === "selects" : !target.matches("input")) target.click();
}

async function start() {
  if (session.secret === null) return signOut();
  try {
    await signIn(session.secret);
  } catch (error) {
    if (error.status !== 401) show(() => failure(error, start));
  }
}

const logo = h("img", { src: "console/icon.svg", alt: "", width: 22, height: 22 });
const brand = h("a.brand", { href: "#/", "data-key": "w" }, logo, "Workstead");
fill(document.body, h("header.top", brand, account), main, toasts);
session.onRefused = signOut;
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
start();
