// Who did what to a run.

import { code, panel, runLink, table } from "../../parts/basics.js";
import { dateTime } from "../../parts/time.js";
import { h } from "../../preact/preact.js";

// The catalog's steps start other runs under this caller's name, followed by their own run's uid.
export const runCaller = "run:";
const shownSignals = 20;

export const callerOf = (name) => (name?.startsWith(runCaller) ? runLink(name.slice(runCaller.length)) : name);

const pastTense = { pause: "paused", resume: "resumed", retry: "retried", accept: "accepted", fork: "forked", cancel: "cancelled", terminate: "terminated" };

// interventionsOf adds those that the run keeps no note of: a deadline's or a parent's cancel, and a retry by the first version.
export function interventionsOf({ interventions = [], cancel, generations = [] }) {
  const unnoted = [
    ...generations.filter((old) => old.reason === "retried").map((old) => ({ action: "retry", requested_by: old.retired_by, requested_at: old.retired_at })),
    ...(cancel?.requested_at ? [{ ...cancel, action: cancel.terminated ? "terminate" : "cancel" }] : []),
  ].filter((one) => !interventions.some((noted) => noted.action === one.action && noted.requested_at === one.requested_at));
  const ownReason = ({ expired, skipped }) => (expired && "its deadline passed") || (skipped && "another run had its turn");
  return [...interventions, ...unnoted].map((one) =>
    ({ did: pastTense[one.action] ?? one.action, by: one.requested_by, at: one.requested_at, reason: ownReason(one) || one.reason, error: one.error }));
}

export function doings(run) {
  const sent = run.signals.slice(-shownSignals).map((signal) =>
    ({ did: [signal.update ? "sent the update " : "sent the signal ", code(signal.name)], by: signal.sent_by, at: signal.sent_at }));
  const rows = [...(run.forked_from ? [] : [{ did: "started", by: run.started_by, at: run.created_at }]), ...sent, ...interventionsOf(run)]
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return panel("doings", "Who did what", run.signals.length > shownSignals && h("small", {}, "The timeline has the earlier signals."), table("doings", {
    When: (row) => dateTime(row.at),
    Who: (row) => callerOf(row.by) || "–",
    What: (row) => row.did,
    Why: (row) => h("span", { class: "wrap" }, row.reason),
  }, rows, (row) => rows.indexOf(row)));
}
