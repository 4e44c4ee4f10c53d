// Draws steps, waits, children, signals and adoptions against one axis of time.

import { badge, empty, facts, h, json, redraw, runLink } from "./dom.js";
import { count, dateTime, duration } from "./format.js";

const ms = (time) => (time ? Date.parse(time) : undefined);
const isOpen = (step) => !step.ended_at && ["running", "waiting"].includes(step.status);

// These records are not operations, so they are named by what they say.
const notes = {
  accepted: (step) => `a doubt, by ${step.result?.by || "an operator"}`,
  verdict: (step) => `the changed code of ${step.name} fits`,
};

// An event has a key, a kind, a name, a status, a start, and an end unless it is still going on.
function stepEvents(run, page) {
  const branchEnds = new Map(page.first ? [["", ms(run.created_at)]] : []);
  const attempts = page.steps.flatMap((step) => [...(step.earlier ?? []).map((earlier, index) => ({ ...earlier, beforeRetry: index + 1 })), step]);
  return attempts.map((step) => {
    const branch = step.branch ?? "";
    let start = ms(step.started_at) ?? ms(step.ended_at) ?? branchEnds.get(branch) ?? ms(run.updated_at);
    const end = ms(step.ended_at) ?? (isOpen(step) ? ms(run.ended_at) : start);
    // A wait that was recorded only as it ended began when its branch had done the thing before.
    if (step.kind === "wait" && start === end) start = Math.min(start, branchEnds.get(branch) ?? start);
    if (end) branchEnds.set(branch, end);
    return {
      key: JSON.stringify([branch, step.kind, step.name, step.occurrence, step.beforeRetry]), start, end, note: step.beforeRetry && "before a retry",
      kind: step.kind, name: step.name, status: step.status, branch, occurrence: step.occurrence, attempts: step.attempts, error: step.error,
      value: step.kind === "child" ? undefined : step.result, child: step.kind === "child" ? step.result?.uid : undefined,
      ...(step.kind in notes && { name: notes[step.kind](step), occurrence: 0, moment: true, status: "queued" }),
    };
  });
}

const actionsDone = { pause: "paused", resume: "resumed", retry: "retried", accept: "accepted", fork: "forked" };

function moments(run) {
  const moment = (kind, index, time, more) => ({ key: kind + index, kind, start: ms(time), end: ms(time), moment: true, ...more });
  const noted = run.interventions ?? [];
  // A deadline's or a parent's cancel is no intervention, and the first version noted no retry as one.
  const stop = run.cancel?.requested_at && { ...run.cancel, action: run.cancel.terminated ? "terminate" : "cancel" };
  const isNoted = (action, time) => noted.some((other) => other.action === action && other.requested_at === time);
  return [
    ...run.signals.map((signal, index) => moment(signal.update ? "update" : "signal", index, signal.sent_at, {
      name: signal.name, status: "running", by: signal.sent_by, value: signal.payload, note: signal.unread && "unread",
    })),
    ...(run.generations ?? []).filter((old) => !isNoted("retry", old.retired_at)).map((old) => moment(old.reason, old.number, old.retired_at, {
      name: old.reason === "adopted" ? `from version ${old.application_version}` : "from where it stopped", status: "queued", by: old.retired_by,
    })),
    ...[...noted, stop && !isNoted(stop.action, stop.requested_at) && stop].filter(Boolean).map(({ action, reason, requested_by: by, requested_at: at, error }) =>
      moment(actionsDone[action] ?? action, at, at, {
        name: reason || "no reason given", status: action in actionsDone ? "queued" : "cancelled", by, note: by && `by ${by}`, value: error && { after: error },
      })),
  ];
}

// The journal has only a child's start. How long it took, and how it did, is in its own run.
function withLifeOf(child, event) {
  return child ? { ...event, status: child.status, error: child.error, end: child.ended_at && Math.max(event.start, ms(child.ended_at)) } : event;
}

function eventsOf(run, page, children) {
  const steps = stepEvents(run, page).map((event) => withLifeOf(children.find((child) => child.uid === event.child), event));
  const from = page.first ? -Infinity : Math.min(...steps.map((step) => step.start));
  const until = page.last ? Infinity : Math.max(...steps.map((step) => step.end ?? step.start));
  const events = [...steps, ...moments(run).filter(({ start }) => start >= from && start <= until)].sort((a, b) => a.start - b.start);
  // What a run is doing now often has no record yet.
  if (page.last && !run.ended_at && events.every((event) => event.end)) {
    const start = Math.max(ms(run.updated_at), ...steps.map((step) => step.end));
    events.push({ key: "now", kind: "now", name: (run.stalled && "stalled") || (run.paused && "paused") || run.status, status: run.status, start });
  }
  return events;
}

function detail(event) {
  return h("div", { class: "detail" },
    facts({
      [event.moment ? "At" : "Started"]: dateTime(event.start), By: event.by, Status: !event.moment && event.status,
      Attempts: event.attempts, Branch: event.branch, Run: event.child && runLink(event.child),
    }),
    event.error && json(event.error), event.value !== undefined && json(event.value));
}

function row(event, origin, opened) {
  const toggle = ({ target }) => {
    opened[target.open ? "add" : "delete"](event.key);
    if (target.open && target.children.length === 1) target.append(detail(event));
  };
  const style = { "--from": event.start - origin, "--to": event.end ? event.end - origin : "var(--span)" };
  return h("details", { class: "event", open: opened.has(event.key), ontoggle: toggle },
    h("summary", {},
      h("span", { class: "kind" }, event.kind),
      h("span", { class: "name" },
        h("span", { class: "mono", title: event.name }, event.child ? runLink(event.child) : event.name),
        event.occurrence > 0 && h("small", {}, `#${event.occurrence + 1}`),
        event.branch && h("small", {}, event.branch),
        event.note && h("small", {}, event.note),
        event.attempts > 1 && badge("waiting", count(event.attempts, "attempt")),
        event.error && badge(event.status === "cancelled" ? "cancelled" : "failed", event.error.code)),
      h("span", { class: `track ${event.status}` },
        h("i", { class: [event.moment && "moment", event.kind === "wait" && "idle", !event.end && "open"].filter(Boolean).join(" "), style })),
      h("span", { class: "took" }, !event.moment && (event.end ? duration(event.end - event.start) : event.status))),
    opened.has(event.key) && detail(event));
}

// timeline's draw takes a page: steps, and whether they are the run's first and its last.
export function timeline() {
  const axis = h("div", { class: "axis" }), rows = h("div"), opened = new Set();
  const element = h("div", { id: "timeline" }, axis, rows);
  function draw(run, page, children) {
    const events = eventsOf(run, page, children), created = ms(run.created_at);
    const origin = Math.min(page.first ? created : Infinity, ...events.map((event) => event.start));
    const end = Math.max(origin + 1, ...events.map((event) => event.end ?? Date.now()));
    // Open bars grow by this one property, with no row redrawn.
    element.style.setProperty("--span", end - origin);
    redraw(axis, events.length > 0 ? [0, 0.5, 1].map((share) => duration(origin - created + share * (end - origin))) : [],
      (ticks) => ticks.length > 0 && h("div", {}, ticks.map((tick) => h("span", {}, tick))));
    redraw(rows, events, () => (events.length > 0 ? events.map((event) => row(event, origin, opened)) : empty("Nothing was recorded.")));
  }
  return { element, draw };
}
