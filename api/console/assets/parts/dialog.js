// A form in a dialog, and the buttons that open one.

import { useConsole } from "../core/context.js";
import { refreshAll } from "../core/read.js";
import { useLayoutEffect, useRef, useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";

export const field = (label, control, hint) => h("label", { key: label }, label, control, hint && h("small", {}, hint));

export const input = (name, properties) => h("input", { name, autocomplete: "off", spellcheck: false, ...properties });

export const checkbox = (name, label, properties) => h("label", { class: "check" }, h("input", { type: "checkbox", name, ...properties }), label);

export const options = (values) => values.map((value) => h("option", { key: value, value }, value));

export const reasonField = (keeper = "the run") => field("Reason", input("reason"), `It is kept with ${keeper}.`);

// The second half of the double click that opened a dialog must not press what appears under it.
const ignoreRepeat = (event) => event.detail > 1 && event.preventDefault();

// Dialog stays open, with all that was typed, until submit has succeeded. If that returns an element, it is shown next.
// A refusal outlasts the dialog, on the page. Without a verb there is only something to read.
export function Dialog({ title, text, verb, danger, ready = true, submit, children }) {
  const { openDialog, showRefusal } = useConsole();
  const dialog = useRef(), sending = useRef(false);
  const [busy, setBusy] = useState(false), [refusal, setRefusal] = useState(null);
  useLayoutEffect(() => {
    showRefusal(null);
    dialog.current.showModal();
  }, []);

  async function onSubmit(event) {
    event.preventDefault();
    if (sending.current || !ready) return;
    const element = dialog.current;
    setBusy(sending.current = true);
    setRefusal(null);
    try {
      const next = await submit(Object.fromEntries(new FormData(event.target)));
      if (next) openDialog(next);
      else element.close();
    } catch (error) {
      if (element.open && element.isConnected) setRefusal(error.message);
      else showRefusal(`${verb} failed. ${error.message}`);
    }
    setBusy(sending.current = false);
    refreshAll();
  }
  function onClose() {
    if (refusal) showRefusal(`${verb} failed. ${refusal}`);
    openDialog(null);
  }
  return h("dialog", { ref: dialog, onClose, "aria-labelledby": "dialog-title" }, h("form", { onSubmit },
    h("h2", { id: "dialog-title" }, title), text && h("p", { class: "about" }, text), children,
    h("footer", {},
      refusal && h("div", { class: "notice failed", role: "alert" }, refusal),
      h("button", { type: "button", onClick: (event) => event.detail > 1 || dialog.current.close() }, "Close"),
      verb && h("button", { type: "submit", class: danger ? "danger" : "primary", "aria-disabled": busy || !ready, onClick: ignoreRepeat }, verb))));
}

// Buttons takes, by each button's text, the function that makes its dialog, or something false for one that isn't offered.
export function Buttons({ offered }) {
  const { openDialog } = useConsole();
  return Object.entries(offered).filter(([, dialog]) => dialog).map(([text, dialog]) =>
    h("button", { key: text, name: text.toLowerCase().replaceAll(" ", "-"), onClick: () => openDialog(dialog()) }, text));
}

export const buttons = (offered) => h(Buttons, { offered });
