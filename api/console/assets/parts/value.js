// Shows a value of any size without freezing the tab.

import { getText, runPath } from "../core/api.js";
import { exact, parse, pretty } from "../core/json.js";
import { useMemo, useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";
import { notice, problem } from "./basics.js";

const shownAtOnce = 20_000;
// Longer JSON is shown as it is stored, because parsing it digit for digit would take seconds.
const longestIndented = 300_000;

export const size = (bytes) => (bytes < 1 << 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`);

export const indented = (text) => (text.length > longestIndented ? text : pretty(parse(text)));

export const block = (text, kind) => h("pre", { class: kind, tabIndex: 0 }, text);

function download(text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "value.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function LongText({ text }) {
  const [shown, setShown] = useState(shownAtOnce);
  const part = text.slice(0, shown);
  return h("div", { class: "value" }, block(part),
    text.length > shownAtOnce && h("div", { class: "controls" },
      h("small", {}, `${part.length.toLocaleString()} of ${text.length.toLocaleString()} characters`),
      h("button", { class: "more", type: "button", "aria-disabled": shown >= text.length, onClick: () => setShown(shown + 5 * shownAtOnce) }, "Show more"),
      h("button", { class: "download", type: "button", onClick: () => download(text) }, "Download")),
    !exact && /\d{16}/.test(part) && notice("waiting", "This browser rounds long numbers. A newer one shows them exactly."));
}

function Omitted({ uid, omitted }) {
  const [{ text, error }, setOutcome] = useState({});
  const whole = useMemo(() => text && indented(text), [text]);
  if (omitted.encrypted) return h("p", { class: "omitted" }, "Encrypted.");
  if (whole) return h(LongText, { text: whole });
  const load = () => getText(runPath(uid, "values", omitted.name)).then((text) => ({ text }), (error) => ({ error })).then(setOutcome);
  return h("div", { class: "value" }, problem(error),
    h("p", { class: "omitted controls" }, `This value is ${size(omitted.bytes)}, so it is not loaded yet.`, h("button", { class: "load", onClick: load }, "Load it")));
}

export const json = (value) => h(LongText, { text: pretty(value) });

// valueOf shows one of a run's values, or what the server put in its place.
export const valueOf = (uid, value, omitted) => (omitted ? h(Omitted, { key: omitted.name, uid, omitted }) : json(value));
