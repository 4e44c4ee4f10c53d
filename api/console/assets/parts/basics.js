// The plain parts that pages are made of. Preact makes text nodes of strings, so users' text stays text.

import { useConsole } from "../core/context.js";
import { isPassing } from "../core/read.js";
import { address } from "../core/route.js";
import { h } from "../preact/preact.js";

export const count = (number, noun, nouns = `${noun}s`) => `${number.toLocaleString()} ${number === 1 ? noun : nouns}`;

export const joined = (items, between = ", ") => items.map((item, index) => [index > 0 && between, item]);

export const code = (text) => h("code", {}, text);

export const mono = (text) => h("span", { class: "mono" }, text);

export const link = (page, query, ...content) => h("a", { href: address(page, query) }, ...content);

export const runLink = (uid) => h("a", { class: "mono", href: address("run", { uid }) }, uid);

// A tone is a status, which the style sheet has a colour for.
export const badge = (tone, text = tone) => h("span", { class: `badge ${tone}` }, text);

export const notice = (tone, ...content) => h("div", { class: `notice ${tone}` }, ...content);

export const empty = (...content) => h("p", { class: "empty" }, ...content);

export const statusOf = (run) => [
  badge(run.status),
  run.stalled && badge("failed", "stalled"),
  run.paused && badge("waiting", "paused"),
  run.unserved && badge("failed", "no worker"),
  run.cancel && !run.ended_at && badge("cancelled", "cancelling"),
  run.cancel?.terminated && badge("cancelled", "terminated"),
];

export function causeOf(run) {
  const cause = run.status === "failed" ? run.error : run.stalled;
  return cause && h("span", { class: "mono error", title: cause.message.slice(0, 500) }, cause.code);
}

export const heading = (title, about, ...controls) =>
  h("div", { class: "heading" }, h("h1", {}, title), h("p", {}, about), h("div", { class: "controls" }, ...controls));

export const card = (id, title, ...content) => h("section", { id, class: "card" }, title && h("h2", {}, title), ...content);

// panel is a card whose content reaches its edges.
export const panel = (id, title, controls, ...content) => h("section", { id, class: "card flush" },
  title && h("div", { class: "bar" }, h("h2", {}, title), h("div", { class: "controls" }, controls)), ...content);

// table takes its columns as a heading for each function of a row. A row keeps its element as long as its key.
export function table(name, columns, rows, keyOf, otherwise) {
  if (rows.length === 0) return empty(otherwise);
  return h("div", { id: `${name}-table`, class: "scroll", tabIndex: 0, role: "group", "aria-label": name }, h("table", {},
    h("thead", {}, h("tr", {}, Object.keys(columns).map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", { key: keyOf(row) }, Object.values(columns).map((cell) => h("td", {}, cell(row))))))));
}

// facts leaves out those that have no value.
export const facts = (values) => h("dl", { class: "facts" }, Object.entries(values).filter(([, value]) => value || value === 0)
  .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));

// segments is a choice between links or buttons, each given as its text, whether it is chosen, and its properties.
export const segments = (choices) => h("div", { class: "segments" }, choices.filter(Boolean).map(([text, chosen, properties]) =>
  h(properties.href ? "a" : "button", { key: text, type: properties.href ? null : "button", "aria-current": chosen ? "true" : null, ...properties }, text)));

// turn is a button that leads to another page of a list. Where there is none it stays focusable, so that the keyboard keeps its place.
export const turn = (text, href) =>
  h("button", { id: text.toLowerCase(), "aria-disabled": !href, onClick: () => href && location.assign(href) }, text);

// problem shows why a read failed, unless the frame already tells of an outage.
export const problem = (error) => error && h(Problem, { error });

function Problem({ error }) {
  const { outage } = useConsole();
  return !(outage && isPassing(error)) && h("div", { class: `notice problem ${error.status === 501 ? "cancelled" : "failed"}`, role: "alert" }, error.message);
}
