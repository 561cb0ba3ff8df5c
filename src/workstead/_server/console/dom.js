// Elements are only ever built here, from text. The page's policy forbids parsing markup.

export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...parts);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

export const badge = (kind, text) => h(`span.badge.${kind}`, text);

export const empty = (title, ...advice) => h(".empty", h("strong", title), advice.length > 0 && h("p", ...advice));

export const loading = () => h("p.loading", { role: "status" }, "Loading…");

export const table = (headings, body) =>
  h(".scrolls", h("table", h("thead", h("tr", headings.map(heading))), body));

const heading = (each) => (typeof each === "string" ? h("th", { scope: "col" }, each) : each);

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h(".failure", { role: "alert" }, h("p", error.message), again);
}

export function focusOn(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

const newest = new WeakMap();

// Fills an element with what `make` gives, or with why it failed. Of two calls for one element, the later wins.
export async function load(element, make) {
  const mine = {};
  newest.set(element, mine);
  if (element.contains(document.activeElement)) focusOn(element); // since what has focus is about to go
  fill(element, loading());
  let content;
  try {
    content = await make();
  } catch (error) {
    if (error.name === "AbortError") return;
    content = failure(error, () => load(element, make));
  }
  if (newest.get(element) === mine) fill(element, content);
}

// A button that fetches further pages, until `fetchPage` returns false. Focus then stays where it was.
export function more(label, fetchPage) {
  const problem = h("");
  const button = h("button", { onclick: go }, label);
  const holder = h(".more", button, problem);
  let isBusy = false;

  async function go() {
    if (isBusy) return;
    isBusy = true;
    fill(problem);
    try {
      if (!(await fetchPage())) {
        const end = h("span.muted", "That is all.");
        fill(holder, end);
        focusOn(end);
      }
    } catch (error) {
      fill(problem, failure(error));
    }
    isBusy = false;
  }
  return holder;
}
