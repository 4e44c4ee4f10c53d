// The filters of the list of runs. The address has them under the API's names.

import { useConsole } from "../../core/context.js";
import { address, go } from "../../core/route.js";
import { field, input, options } from "../../parts/dialog.js";
import { useLayoutEffect, useRef, useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";

const typingPause = 250;
const statuses = ["open", "queued", "running", "waiting", "paused", "stalled", "unserved", "ended", "completed", "failed", "cancelled"];
// To the API these are not statuses, but filters of their own.
const flags = ["paused", "stalled", "unserved"];

const texts = {
  uid_contains: "Uid contains", task_uid: "Exact uid", key: "Key", version: "Version", error_code: "Error code", parent: "Parent's uid", paused_by: "Paused by",
};
const times = { created_after: "Started after", created_before: "Started before", ended_after: "Ended after", ended_before: "Ended before" };
const further = [...Object.keys(texts), ...Object.keys(times), "label"];

// isNegated is for a flag that is given as false, which leaves no run out.
export const isNegated = (name, value) => flags.includes(name) && /^(false|0)$/i.test(value);

// filterOf keeps every parameter that isn't the page's own, and each repeat of one, so that the server refuses what it can't apply.
export function filterOf(query) {
  const filter = {};
  for (const name of new Set(query.keys())) {
    const values = query.getAll(name).filter((value) => value && !isNegated(name, value));
    if (values.length === 0 || ["cursor", "group_by"].includes(name)) continue;
    if (name === "status") filter.status = values.join(",").toLowerCase();
    else filter[name] = name === "label" || values.length > 1 ? values : values[0];
  }
  const { status, ...others } = filter;
  return flags.includes(status) ? { ...others, [status]: "true" } : filter;
}

// statusText names all that the one choice of a status stands for.
const statusText = (filter) => [filter.status, ...flags.filter((flag) => filter[flag])].filter(Boolean).join(",");

function withStatus(filter, status) {
  const others = Object.fromEntries(Object.entries(filter).filter(([name]) => name !== "status" && !flags.includes(name)));
  return flags.includes(status) ? { ...others, [status]: "true" } : { ...others, status };
}

// TextFilter follows the address, but never overwrites what is being typed. One spell of typing is one step for Back.
function TextFilter({ value = "", onChoose, ...properties }) {
  const element = useRef(), typing = useRef({});
  useLayoutEffect(() => {
    if (value === (typing.current.chosen ?? null)) return;
    element.current.value = value;
    typing.current = {};
  }, [value]);
  useLayoutEffect(() => () => clearTimeout(typing.current.timer), []);
  const choose = useRef();
  choose.current = () => {
    const { chosen } = typing.current, typed = element.current.value;
    if (typed === value) return;
    typing.current.chosen = typed;
    onChoose(typed, { replace: chosen !== undefined });
  };
  function onInput() {
    clearTimeout(typing.current.timer);
    typing.current.timer = setTimeout(() => choose.current(), typingPause);
  }
  return input(properties.name, { ...properties, ref: element, onInput, onBlur: () => delete typing.current.chosen });
}

// A time is typed in the viewer's zone, and kept in the address with its own. An age from a link, such as 24h, is shown as text.
function timeFilter(name, value, choose) {
  const time = /^\d{4}-.*T/.test(value) ? new Date(value) : null;
  if (value && !time?.getTime()) return h(TextFilter, { name, value, onChoose: choose });
  const local = time ? new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16) : "";
  return h(TextFilter, { name, type: "datetime-local", max: "9999-12-31T23:59", value: local, onChoose: (typed, how) => choose(typed && new Date(typed).toISOString(), how) });
}

export function Filters({ filter, groupBy }) {
  const { catalog } = useConsole();
  const inUse = further.filter((name) => filter[name]).length;
  const [expanded, setExpanded] = useState(inUse > 0);
  useLayoutEffect(() => void (inUse > 0 && setExpanded(true)), [inUse]);

  const show = (changed, how) => go(address("runs", { ...changed, group_by: groupBy }), how);
  const choose = (name) => (value, how) => show({ ...filter, [name]: value }, how);
  const select = (name, values, value = filter[name], onChoose = choose(name)) =>
    h("select", { name, "aria-label": name, value: value ?? "", onChange: (event) => onChoose(event.target.value) },
      h("option", { value: "" }, `Any ${name}`), options([...new Set([...values, value])].filter(Boolean)));

  // There is always one field more than there are labels.
  const labels = [...(filter.label ?? []), ""];
  const labelFilter = (value, index) => field(index === 0 ? "Label" : `Label ${index + 1}`,
    h(TextFilter, { name: "label", value, placeholder: "name:value", onChoose: (typed, how) => choose("label")(labels.with(index, typed), how) }));

  return h("div", { role: "search", class: "filters" },
    h("div", { class: "toolbar" },
      h(TextFilter, { type: "search", name: "uid_prefix", value: filter.uid_prefix, placeholder: "Find by uid, or by how it starts", "aria-label": "Search", onChoose: choose("uid_prefix") }),
      select("status", statuses, statusText(filter), (status) => show(withStatus(filter, status))),
      select("workflow", catalog.map((entry) => entry.name)),
      select("queue", catalog.map((entry) => entry.queue).sort()),
      h("button", { id: "more-filters", "aria-expanded": expanded, onClick: () => setExpanded(!expanded) }, inUse > 0 ? `More filters (${inUse})` : "More filters"),
      Object.keys(filter).length > 0 && h("a", { id: "clear", href: address("runs") }, "Clear")),
    expanded && h("div", { class: "further" },
      Object.entries(texts).map(([name, label]) => field(label, h(TextFilter, { name, value: filter[name], onChoose: choose(name) }))),
      Object.entries(times).map(([name, label]) => field(label, timeFilter(name, filter[name], choose(name)))),
      labels.map(labelFilter)));
}
