// The banners that say why a run stands where it does.

import { now } from "../../core/clock.js";
import { code, count, joined, link, notice, runLink } from "../../parts/basics.js";
import { clock, dateTime } from "../../parts/time.js";
import { block } from "../../parts/value.js";
import { h } from "../../preact/preact.js";
import { recordAddress } from "./timeline.js";

const namedAtMost = 5;
const strong = (text) => h("strong", {}, text);
const byWhom = ({ requested_by: by, reason } = {}) => [by && ` by ${by}`, reason ? `: ${reason}` : "."];

// Each banner has a place of its own in the list, so that one's coming doesn't disturb another.
export const explanations = (run, outline, family) => [
  run.stalled && stall(run.stalled),
  run.status === "failed" && failure(run, outline, family?.runs ?? []),
  run.cancel && run.status !== "failed" && cancellation(run),
  run.unserved && notice("failed", strong("No live worker can run this."), " Start one that polls the queue ", code(run.queue), " and has ", code(run.workflow), "."),
  !run.ended_at && !run.cancel && holdUps(run),
  failedChildren(family, outline?.causes.slice(0, namedAtMost) ?? []),
];

function stall({ code: cause, step, application_version: version, since, message, details, acceptable }) {
  const remedy = cause === "QUARANTINED" ? "Fix what its workers died of, then retry it." : "It goes on by itself once code that fits is deployed.";
  return notice("failed stall",
    h("p", {}, strong("Stalled"), " with ", code(cause), step && [" in ", code(step)], version && [" on version ", code(version)], ` since ${dateTime(since)}.`),
    h("pre", {}, message),
    typeof details?.stack === "string" && block(details.stack, "trace"),
    h("p", {}, remedy, acceptable && " If the change is safe for this run, you can accept it instead."));
}

function failure(run, outline, children) {
  const known = outline?.causes.length > 0, leads = (known ? outline.causes : outline?.failures.toReversed()) ?? [];
  const lead = (step) => {
    if (children.some((child) => child.uid === step.name)) return ["the child ", runLink(step.name)];
    const name = [step.name, step.branch && ` in ${step.branch}`];
    return step.position ? h("a", { class: "mono", href: recordAddress(run.uid, step.position) }, name) : code(name);
  };
  return notice("failed",
    h("p", { class: "message" }, strong(run.error?.code), run.error?.step && [" in ", code(run.error.step)], ": ", run.error?.message.slice(0, 2000)),
    leads.length > 0 && h("p", { id: "causes" }, known ? "It failed because of " : "What failed in it: ", joined(leads.slice(0, namedAtMost).map(lead)),
      leads.length > namedAtMost && [" and ", link("run", { uid: run.uid, view: "failures" }, `${leads.length - namedAtMost} more`)], "."));
}

function failedChildren(family, alreadyNamed) {
  const failed = family?.runs.filter((child) => child.status === "failed") ?? [];
  if (failed.every((child) => alreadyNamed.some((step) => step.name === child.uid))) return null;
  return notice("failed", strong(`${family.partial ? "At least " : ""}${count(failed.length, "child", "children")} failed`), ": ",
    joined(failed.slice(0, namedAtMost).map((child) => runLink(child.uid))),
    failed.length > namedAtMost && [" and ", link("runs", { ...family.filter, status: "failed" }, "more")], ".");
}

function cancellation({ cancel, ended_at: ended, stalled }) {
  const cleaningUp = stalled ? " It can't clean up." : " It is cleaning up.";
  if (cancel.expired && !cancel.terminated) return notice("cancelled", strong("Its deadline passed"), ` at ${dateTime(cancel.requested_at)}.`, !ended && cleaningUp);
  if (cancel.skipped) return notice("cancelled", strong("Skipped"), ", because another run had its turn.");
  const open = stalled ? "Can't clean up after a cancel" : "Cleaning up after a cancel";
  return notice("cancelled", strong(ended ? (cancel.terminated && "Terminated") || "Cancelled" : open), byWhom(cancel));
}

const held = (holder) => holder && [", held by ", runLink(holder)];
const conditions = {
  signal: ({ name }) => ["the signal ", code(name)],
  update: ({ name }) => ["the update ", code(name)],
  child: ({ name }) => (name ? ["the child ", runLink(name)] : "a child"),
  retry: ({ name, until }) => ["another attempt at ", code(name), until && [" ", clock(until)]],
  lock: ({ name, held_by: holder }) => ["the lock ", code(name), held(holder)],
  turn: ({ name, held_by: holder }) => ["its turn at ", code(name), held(holder)],
  rate: ({ name }) => ["room under the rate of ", code(name)],
  timer: ({ until }) => ["a timer that ends ", clock(until)],
};

// A back-off is stored as a retry and a timer. They are told as one, unless the timer could be another branch's.
function awaited(run, timer) {
  const others = run.waiting_on.filter((condition) => condition !== timer);
  const onlyBackOff = others.length === 1 && others[0].kind === "retry" && !run.steps.some((step) => step.kind === "wait" && step.status === "waiting");
  const all = onlyBackOff ? [{ ...others[0], until: timer?.until }] : run.waiting_on;
  const named = all.slice(0, 2 * namedAtMost).map((condition) => conditions[condition.kind]?.(condition) ?? condition.kind);
  return joined([...named, ...(all.length > named.length ? ["others"] : [])], ", or ");
}

function holdUps(run) {
  const timer = run.waiting_on.find(({ kind }) => kind === "timer"), queued = run.status === "queued";
  const delayed = queued && timer && Date.parse(timer.until) > now();
  const waiting = !delayed && !run.stalled && run.waiting_on.some((condition) => !queued || condition !== timer);
  return [
    run.paused && notice("waiting", strong("Paused"), byWhom(run.interventions?.findLast(({ action }) => action === "pause")), h("p", {}, "It begins no step until it is resumed.")),
    delayed && notice("queued", strong("Delayed"), ": it joins its queue ", clock(timer.until), `, at ${dateTime(timer.until)}.`),
    waiting && notice("waiting", strong("Waiting"), " for ", awaited(run, timer), "."),
    queued && !delayed && !waiting && !run.unserved && !run.paused &&
      notice("queued", strong("Queued"), " on ", link("queues", {}, code(run.queue)), ", until a worker has a slot and the queue's limits allow it."),
  ];
}
