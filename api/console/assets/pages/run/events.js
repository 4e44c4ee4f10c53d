// Turns a page of a run's records, and what was done to the run, into the events of its timeline.
// An event has a key, a kind, a name, a status, a start, and an end unless it is still going on.

import { interventionsOf } from "./callers.js";

const ms = (time) => (time ? Date.parse(time) : undefined);
const isOpen = (step) => !step.ended_at && ["running", "waiting"].includes(step.status);

// These records are not operations, so they are named by what they say.
const notes = {
  accepted: (step) => `a doubt, by ${step.result?.by || "an operator"}`,
  verdict: (step) => `the changed code of ${step.name} fits`,
};

// A fork writes all that it keeps at once, and then this record. So of its past only the order is known.
const endsForksPast = (step) => step.kind === "verdict" && step.name === "forked";

function stepEvents(run, page) {
  const created = ms(run.created_at), branchEnds = new Map(page.first ? [["", created]] : []);
  const keptUntil = page.steps.findLast(endsForksPast)?.position;
  const attempts = page.steps.filter((step) => !endsForksPast(step))
    .flatMap((step) => [...(step.earlier ?? []).map((earlier, index) => ({ ...earlier, beforeRetry: index + 1 })), step]);
  return attempts.map((step) => {
    const branch = step.branch ?? "";
    let start = ms(step.started_at) ?? ms(step.ended_at) ?? branchEnds.get(branch) ?? ms(run.updated_at);
    const end = ms(step.ended_at) ?? (isOpen(step) ? ms(run.ended_at) : start);
    // A wait that was recorded only as it ended began when its branch had done the thing before.
    if (step.kind === "wait" && start === end) start = Math.min(start, branchEnds.get(branch) ?? start);
    if (end) branchEnds.set(branch, end);
    const isChild = step.kind === "child" && !step.error;
    return {
      key: JSON.stringify([branch, step.kind, step.name, step.occurrence, step.beforeRetry]), start, end, position: step.position,
      kind: step.kind, name: step.name, status: step.status, branch, occurrence: step.occurrence, attempts: step.attempts, error: step.error,
      note: step.beforeRetry && "before a retry", value: isChild ? undefined : step.result, omitted: step.omitted, child: isChild && step.result?.uid,
      ...(step.position < keptUntil && { start: created, end: created, moment: true, note: "kept" }),
      ...(step.kind in notes && { name: notes[step.kind](step), occurrence: 0, moment: true, status: "queued" }),
    };
  });
}

function moments(run) {
  const moment = (kind, id, time, more) => {
    const start = Math.max(ms(time), ms(run.created_at));
    return { key: kind + id, kind, start, end: start, moment: true, ...more };
  };
  const sentBefore = new Map();
  return [
    ...run.signals.map((signal) => {
      sentBefore.set(signal.sent_at, (sentBefore.get(signal.sent_at) ?? 0) + 1);
      const kept = run.forked_from && ms(signal.sent_at) < ms(run.created_at);
      return moment(signal.update ? "update" : "signal", signal.sent_at + sentBefore.get(signal.sent_at), signal.sent_at, {
        name: signal.name, status: "running", by: signal.sent_by, value: signal.payload, omitted: signal.omitted, note: (kept && "kept") || (signal.unread && "unread"),
      });
    }),
    ...(run.generations ?? []).filter((old) => old.reason === "adopted").map((old) =>
      moment(old.reason, old.number, old.retired_at, { name: `from version ${old.application_version}`, status: "queued", by: old.retired_by })),
    ...interventionsOf(run).map(({ did, by, at, reason, error }) => moment(did, at, at, {
      name: reason || "no reason given", status: ["cancelled", "terminated"].includes(did) ? "cancelled" : "queued", by, note: by && `by ${by}`, value: error && { after: error },
    })),
  ];
}

// The journal has only a child's start. How it did is in its own run, so one that wasn't read is shown as merely started.
function withLifeOf(child, event) {
  if (!child) return { ...event, status: "started", moment: true, note: event.note || "started" };
  return { ...event, status: child.status, error: child.error, end: child.ended_at && Math.max(event.start, ms(child.ended_at)) };
}

// eventsOf takes a page: steps, and whether they are the run's first and its last. With only, nothing is added to them.
export function eventsOf(run, page, childRuns) {
  const children = new Map(childRuns.map((child) => [child.uid, child]));
  const steps = stepEvents(run, page).map((event) => (event.child ? withLifeOf(children.get(event.child), event) : event));
  if (page.only) return steps;
  const from = page.first ? -Infinity : Math.min(...steps.map((step) => step.start));
  const until = page.last ? Infinity : Math.max(...steps.map((step) => step.end ?? step.start));
  // A page of a fork may hold only what was kept, whose times mislead, so a fork's steps stay in the journal's order.
  const orders = new Map();
  if (run.forked_from) steps.forEach((step, index) => orders.set(step, Math.max(step.start, orders.get(steps[index - 1]) ?? 0)));
  const orderOf = (event) => orders.get(event) ?? event.start;
  const events = [...steps, ...moments(run).filter(({ start }) => start >= from && start <= until)].sort((a, b) => orderOf(a) - orderOf(b));
  // What a run is doing now often has no record yet.
  if (page.last && !run.ended_at && events.every((event) => event.end)) {
    const start = Math.max(ms(run.updated_at), ...steps.map((step) => step.end));
    events.push({ key: "now", kind: "now", name: (run.stalled && "stalled") || (run.paused && "paused") || run.status, status: run.status, start });
  }
  return events;
}
