// The hosts that were refused, and the rules.

import { action, confirm, say } from "./dialogs.js";
import { badge, empty, focusOn, h, load, table } from "./dom.js";
import { count, line, moment } from "./text.js";

export function networkView(api) {
  const view = h(".cards");
  const refresh = () =>
    load(view, async () => {
      const { items, rules, is_complete: isComplete } = await api.get("egress/refused");
      return [refused(items, isComplete, change), allowed(rules.allow, change), denied(rules.deny, change)];
    });

  function change({ edits, done, ...question }) {
    confirm({
      ...question,
      async act(given) {
        await api.post("egress/change", edits(given));
        say(done);
        refresh().then(() => focusOn(view));
      },
    });
  }

  refresh();
  return view;
}

function refused(hosts, isComplete, change) {
  const row = (each) => h("tr",
    h("td.grows", h("span.path", each.host), h(".muted", line(each.last_reason ?? ""))),
    h("td.brief", count(each.count, "time")),
    h("td.brief.muted", moment(each.last_at)),
    h("td.number", each.is_allowed ? badge("good", "in the rules now") : allowButton(each, change)));
  return h("section.card.wide", h("h2.inset", "Denied hosts"),
    hosts.length ? table(["Host", "Denied", "Last", h("th.number", "Rule")], h("tbody", hosts.map(row)))
      : empty("No host has been denied."),
    !isComplete && h("p.remarks.muted", "These are from the newest 5,000 denials. The audit has the rest."));
}

function allowButton({ host, denied_by: deniedBy, internal }, change) {
  const text = [
    "The agent will be able to fetch from it, and to send it this workspace's files. ",
    internal && h("strong", `It is a ${internal} address, on the server's own machine or network. `),
    deniedBy.length > 0 && h("strong", `This also takes ${deniedBy.join(", ")} off the deny list.`),
  ];
  const edits = () => ({ add_allow: [host], remove_deny: deniedBy });
  const button = action("Allow", "admin", () =>
    change({ title: `Allow ${host}?`, text, verb: "Allow", edits, done: `Allowed ${host}.` }));
  button.setAttribute("aria-label", `Allow ${host}`);
  return button;
}

function allowed(rules, change) {
  const add = action("Add a rule", "admin", () =>
    change({
      title: "Allow a host",
      text: "Such as example.com, *.example.com:443 or 10.0.0.0/16:5432. A name that leads to a private address needs "
        + "that address allowed too.",
      field: { label: "Rule", isNeeded: true },
      verb: "Allow",
      edits: (rule) => ({ add_allow: [rule] }),
      done: "Added the rule.",
    }));
  return h("section.card.padded", h(".heading", h("h2", "Allow list"), add),
    rules.length ? listOf(rules, "allow", change) : h("p.muted", "The network is closed: nothing is allowed."));
}

const denied = (rules, change) =>
  h("section.card.padded", h(".heading", h("h2", "Deny list")),
    rules.length ? listOf(rules, "deny", change)
      : h("p.muted", "It is empty. A rule here would win over the allow list."));

const listOf = (rules, list, change) =>
  h("ul.rules", rules.map((rule) => {
    const question = { title: `Take ${line(rule)} off the ${list} list?`, verb: "Remove", done: "Removed the rule." };
    const edits = () => ({ [`remove_${list}`]: [rule] });
    const remove = action("Remove", "admin", () => change({ ...question, edits }));
    remove.setAttribute("aria-label", `Remove ${line(rule)}`);
    return h("li", h("span.path", line(rule)), remove);
  }));
