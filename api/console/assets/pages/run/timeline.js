// Draws a run's events against one axis of time, a page of its journal at a time.

import { get, runPath } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { useConsole } from "../../core/context.js";
import { useRead } from "../../core/read.js";
import { address } from "../../core/route.js";
import { badge, count, empty, facts, panel, problem, runLink, segments, turn } from "../../parts/basics.js";
import { dateTime, duration } from "../../parts/time.js";
import { json, valueOf } from "../../parts/value.js";
import { useLayoutEffect, useRef, useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";
import { eventsOf } from "./events.js";

const pageSize = 1000;
// A link to a record shows this many of those that follow it.
const shownAfter = 20;

export const recordAddress = (uid, position) => address("run", { uid, view: "journal", before: position + shownAfter, at: position });

function detail(uid, event) {
  return h("div", { class: "detail" },
    facts({
      [event.moment ? "At" : "Started"]: dateTime(event.start), By: event.by, Status: !event.moment && event.status,
      Attempts: event.attempts, Branch: event.branch, Run: event.child && runLink(event.child),
    }),
    event.error && json(event.error), (event.omitted || event.value !== undefined) && valueOf(uid, event.value, event.omitted));
}

// A row that is sought, by a link to its record, opens and takes the focus.
function Row({ uid, event, origin, sought }) {
  const [open, setOpen] = useState(false), element = useRef();
  useLayoutEffect(() => {
    if (!sought) return;
    element.current.open = true;
    element.current.scrollIntoView({ block: "center" });
    element.current.firstChild.focus({ preventScroll: true });
  }, [sought]);
  const style = { "--from": String(event.start - origin), "--to": event.end ? String(event.end - origin) : "var(--span)" };
  return h("details", { ref: element, class: sought ? "event sought" : "event", onToggle: ({ target }) => setOpen(target.open) },
    h("summary", {},
      h("span", { class: "kind" }, event.kind),
      h("span", { class: "name" },
        h("span", { class: "mono" }, event.child || event.name),
        event.occurrence > 0 && h("small", {}, `#${event.occurrence + 1}`),
        event.branch && h("small", {}, event.branch),
        event.note && h("small", {}, event.note),
        event.attempts > 1 && badge("waiting", count(event.attempts, "attempt")),
        event.error && badge(event.status === "cancelled" ? "cancelled" : "failed", event.error.code)),
      h("span", { class: `track ${event.status}` },
        h("i", { class: [event.moment && "moment", event.kind === "wait" && "idle", !event.end && "open"].filter(Boolean).join(" "), style })),
      h("span", { class: "took" }, !event.moment && (event.end ? duration(event.end - event.start) : event.status))),
    open && detail(uid, event));
}

function chart(run, page, childRuns, sought) {
  const events = eventsOf(run, page, childRuns), created = Date.parse(run.created_at);
  if (events.length === 0) return empty("Nothing was recorded.");
  const origin = Math.min(page.first ? created : Infinity, ...events.map((event) => event.start));
  const span = Math.max(origin + 1, ...events.map((event) => event.end ?? now())) - origin;
  return h("div", { id: "timeline", class: "scroll", style: { "--span": String(span) } },
    h("div", { class: "axis", "aria-hidden": true }, h("div", {}, [0, 0.5, 1].map((share) => h("span", {}, duration(origin - created + share * span))))),
    events.map((event) => h(Row, { key: event.key, uid: run.uid, event, origin, sought: event.position === sought })));
}

export function Timeline({ run, query, outline, childRuns }) {
  const { has } = useConsole();
  const failures = [...(outline?.causes ?? []), ...(outline?.failures ?? [])];
  const offered = { journal: has("inspect"), failures: failures.length > 0 };
  const view = offered[query.get("view")] === true ? query.get("view") : "steps";
  const before = Number(query.get("before")) || 0;
  const { data: journal, error, stale } = useRead(async (signal) => ({ before, ...(await get(runPath(run.uid, "journal"), { before }, signal)) }), [before, run.ended_at], {
    when: view === "journal", final: () => run.ended_at,
  });
  const page = {
    steps: { steps: run.steps, first: !run.steps_truncated, last: true },
    journal: journal && { steps: journal.steps, first: !journal.earlier, last: !journal.before },
    failures: { steps: failures, only: true },
  }[view];

  const at = (view, before) => address("run", { uid: run.uid, view, before });
  const isLatest = (position) => !run.steps.some((step) => step.position >= position);
  return panel(null, "Timeline", h("div", { id: "views", class: "controls" },
    view === "steps" && run.steps_truncated && h("small", {}, "These are the latest. The journal has them all."),
    view === "journal" && (journal?.earlier || before > 0) && [
      turn("Earlier", !stale && journal?.earlier && at(view, journal.earlier)),
      turn("Later", !stale && before > 0 && at(view, !isLatest(before + pageSize) && before + pageSize)),
    ],
    offered.journal && segments([
      ["Steps", view === "steps", { href: at() }],
      ["Journal", view === "journal", { id: "journal", href: at("journal") }],
      offered.failures && ["Failures", view === "failures", { id: "failures", href: at("failures") }],
    ])),
  problem(error), page && chart(run, page, childRuns, Number(query.get("at")) || NaN));
}
