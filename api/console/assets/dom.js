// Builds elements. Strings become text nodes and never markup, so users' text stays text.

import { exact, queryOf } from "./api.js";

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach(([key, text]) => element.style.setProperty(key, text));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);

export const svg = (tag, properties = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

const drawn = new WeakMap();

// redraw replaces an element's content only if its data changed, which spares the selection and the focus.
export function redraw(element, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.has(element) && drawn.get(element) === key) return;
  drawn.set(element, key);
  element.replaceChildren(...present(draw(data)));
}

export const address = (page, query = {}) => `#/${page}?${queryOf(query)}`;

export const runLink = (uid) => h("a", { class: "mono", href: address("run", { uid }), title: uid }, uid);

export const badge = (tone, text = tone) => h("span", { class: `badge ${tone}` }, text);

export const statusOf = (run) => [
  badge(run.status),
  run.stalled && badge("failed", "stalled"),
  run.paused && badge("waiting", "paused"),
  run.unserved && badge("failed", "no worker"),
  run.cancel && !run.ended_at && badge("cancelled", "cancelling"),
  run.cancel?.terminated && badge("cancelled", "terminated"),
];

export const notice = (tone, ...content) => h("div", { class: `notice ${tone}` }, content);

export const empty = (text) => h("p", { class: "empty" }, text);

export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);

// table takes its columns as a heading for each function of a row.
export function table(columns, rows, otherwise) {
  if (rows.length === 0) return empty(otherwise);
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, Object.keys(columns).map((heading) => h("th", {}, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, Object.values(columns).map((cell) => h("td", {}, cell(row))))))));
}

// facts leaves out those that have no value.
export const facts = (values) => h("dl", { class: "facts" },
  Object.entries(values).filter(([, value]) => value || value === 0).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

// segments is a choice between links or buttons, given as their text and properties.
export const segments = (choices) => h("div", { class: "segments" },
  choices.map(([text, chosen, properties]) => h(properties.href ? "a" : "button", { ...properties, "aria-current": chosen && "true" }, text)));

const shownAtFirst = 20_000;

export function json(value) {
  const text = JSON.stringify(value, null, 2) ?? "null";
  const block = h("pre", {}, text.slice(0, shownAtFirst));
  const showAll = (event) => {
    block.textContent = text;
    event.target.remove();
  };
  return [
    block,
    text.length > shownAtFirst && h("button", { class: "more", onclick: showAll }, `Show all ${text.length.toLocaleString()} characters`),
    !exact && /\d{16}/.test(text) && notice("waiting", "This browser rounds long numbers. A newer one shows them exactly."),
  ];
}
