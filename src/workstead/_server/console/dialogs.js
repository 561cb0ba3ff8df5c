// Asking before a change, and saying what came of it.

import { session } from "./api.js";
import { failure, fill, h } from "./dom.js";

export const toasts = h(".toasts", { role: "status" });

export function say(...content) {
  const toast = h(".toast", content);
  fill(toasts, toast);
  setTimeout(() => toast.remove(), 8000);
}

// It stays open, with the reason, if `act` fails.
export function confirm({ title, text, field, verb, act }) {
  const input = field && h("input", { value: field.value, required: field.isNeeded, spellcheck: "false" });
  const problem = h("");
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  let isBusy = false;

  async function submit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(problem);
    try {
      await act?.(input?.value.trim());
      dialog.close();
    } catch (error) {
      if (dialog.open) fill(problem, failure(error));
      else say(error.message);
    }
    isBusy = false;
  }

  function closed() {
    dialog.remove();
    // What opened it may have gone meanwhile.
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  }

  const form = h(
    "form",
    { onsubmit: submit },
    h("h2", { id: "dialog-title" }, title),
    text && h("", text),
    field && h("label", field.label, input),
    problem,
    h(".actions", h("button.primary", verb), act && close),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: closed }, form);
  document.body.append(dialog);
  dialog.showModal();
  input?.select();
}

// One that the token may not use says why.
export function action(label, need, onclick, whyNot) {
  const { read_only: isReadOnly, admin } = session.token;
  if (isReadOnly) whyNot = "This token can only read.";
  else if (need === "admin" && !admin) whyNot = "This takes an admin's token.";
  const options = whyNot ? { "aria-disabled": "true", title: whyNot, onclick: () => say(whyNot) } : { onclick };
  return h("button", { type: "button", ...options }, label);
}
