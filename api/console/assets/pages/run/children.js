// A run's tree of children. Each level is read when it is opened.

import { get } from "../../core/api.js";
import { useConsole } from "../../core/context.js";
import { useRead } from "../../core/read.js";
import { causeOf, count, link, panel, problem, runLink, statusOf } from "../../parts/basics.js";
import { took } from "../../parts/time.js";
import { useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";
import { runCaller } from "./callers.js";

const readAtOnce = 200, shownAtFirst = 25;
const troubleFirst = ["failed", "stalled", "cancelled", "waiting", "running", "queued", "completed"];
const stateOf = (run) => (run.stalled ? "stalled" : run.status);
const byNumber = new Intl.Collator(undefined, { numeric: true });

// readChildren reads the failed ones apart if there are many, so that the others can't crowd them out.
async function readChildren(uid, filter, signal) {
  const read = (status) => get("workflows", { ...filter, status, limit: readAtOnce }, signal);
  const first = await read(), pages = first.next_cursor ? [first, await read("failed"), await read("cancelled")] : [first];
  const own = pages.flatMap((page) => page.items).filter((run) => run.parent === uid || run.started_by === runCaller + uid);
  const runs = [...new Map(own.map((run) => [run.uid, run])).values()]
    .sort((a, b) => troubleFirst.indexOf(stateOf(a)) - troubleFirst.indexOf(stateOf(b)) || byNumber.compare(a.uid, b.uid));
  return { runs, filter, more: Boolean(first.next_cursor), partial: Boolean(pages[1]?.next_cursor) };
}

// A library run's children are found by their parent. A catalog workflow, which lists its steps, gives them uids that begin with its own.
export function useChildren(run) {
  const { catalog } = useConsole();
  const filter = catalog.find((entry) => entry.name === run.workflow)?.steps ? { uid_prefix: `${run.uid}:` } : { parent: run.uid };
  return useRead((signal) => readChildren(run.uid, filter, signal), [filter, run.ended_at], { every: run.ended_at ? 5000 : 2000 });
}

function Child({ run }) {
  const [open, setOpen] = useState(false);
  return h("li", {},
    h("div", { class: "child" },
      h("button", { class: "expand", "aria-expanded": open, "aria-label": `Children of ${run.uid}`, onClick: () => setOpen(!open) }),
      runLink(run.uid), h("span", {}, statusOf(run)), causeOf(run), h("small", {}, [run.workflow, took(run)].filter(Boolean).join(" · "))),
    open && h(Grandchildren, { run }));
}

function Grandchildren({ run }) {
  const { data, error } = useChildren(run);
  return [problem(error), data && (data.runs.length > 0 ? h(Level, data) : h("p", { class: "footnote" }, "It has no children."))];
}

function Level({ runs, filter, more }) {
  const [all, setAll] = useState(false);
  const shown = all ? runs : runs.slice(0, shownAtFirst);
  return h("ul", { class: "tree" }, shown.map((run) => h(Child, { key: run.uid, run })),
    (runs.length > shownAtFirst || more) && h("li", { class: "footnote controls" },
      runs.length > shownAtFirst && h("button", { class: "more", onClick: () => setAll(!all) }, all ? "Show fewer" : `Show ${runs.length - shown.length} more`),
      link("runs", filter, "List them all")));
}

function tally({ runs, more }) {
  const counts = troubleFirst.map((status) => [status, runs.filter((run) => stateOf(run) === status).length]).filter(([, number]) => number > 0);
  return more ? `More than ${count(readAtOnce, "child", "children")}` : counts.map(([status, number]) => `${number} ${status}`).join(", ");
}

// An engine that can't search for children shows none.
export const childrenPanel = ({ data, error }) => (data?.runs.length > 0 || (error && error.status !== 501)) &&
  panel("children", "Children", data && h("small", {}, tally(data)), problem(error), data && h(Level, data));
