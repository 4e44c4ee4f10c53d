// One run: why it stands where it does, its timeline, and its values.

import { actions } from "./actions.js";
import { abilities, get, runPath, unlessUnsupported } from "./api.js";
import { address, card, empty, facts, h, json, notice, redraw, runLink, segments, statusOf, table } from "./dom.js";
import { clock, dateTime, duration } from "./format.js";
import { runColumns } from "./runs.js";
import { timeline } from "./timeline.js";

const shownChildren = 50;
// The catalog's steps start other runs under this caller's name, followed by their own run's uid.
const runCaller = "run:";

export function runPage(query, refresh) {
  const uid = query.get("uid") ?? "";
  // In the journal, the positions of the pages from the latest to this one. It is empty for the steps.
  let positions = [];
  const turnTo = (pages) => () => {
    positions = pages;
    refresh();
  };

  const [status, buttons, why, summary, views, values, children] = ["status", "actions", "why", "summary", "views", "values", "children"].map((id) => h("div", { id }));
  const steps = timeline();
  const body = h("div", { class: "stack", hidden: true }, why, summary,
    h("section", { class: "card flush" }, h("div", { class: "bar" }, h("h2", {}, "Timeline"), views), steps.element), values, children);
  const element = h("div", {}, h("div", { class: "heading" }, h("h1", { class: "mono" }, uid), status, buttons), body);

  async function load(signal) {
    const [run, journal, related, able] = await Promise.all([
      get(runPath(uid), {}, signal),
      positions.length > 0 && unlessUnsupported(get(runPath(uid, "journal"), { before: positions.at(-1) }, signal)),
      childrenOf(uid, signal),
      abilities(signal).catch(() => ({})),
    ]);
    body.hidden = false;
    const { steps: _steps, signals: _signals, arguments: input, result, ...state } = run;
    redraw(status, state, statusOf);
    const updates = run.waiting_on.some(({ kind }) => kind === "update") || run.signals.some(({ update }) => update) ||
      able.catalog?.some((entry) => entry.name === run.workflow && entry.updates);
    const offers = { updates, restarts: able.restarts };
    redraw(buttons, [Boolean(run.ended_at), run.status === "failed", run.paused, run.cancel, run.stalled, offers], () => actions(run, offers, refresh));
    redraw(why, state, () => [run.stalled && stallNotice(run.stalled), explain(state)]);
    redraw(summary, state, describe);
    redraw(views, [positions, journal?.earlier, journal === null, run.steps_truncated], () => [
      journal === null && h("span", {}, "This engine keeps no journal."),
      !journal && run.steps_truncated && h("span", {}, "These are the latest. The journal has them all."),
      journal && (journal.earlier || positions.length > 1) && [
        h("button", { id: "earlier", disabled: !journal.earlier, onclick: turnTo([...positions, journal.earlier]) }, "Earlier"),
        h("button", { id: "later", disabled: positions.length < 2, onclick: turnTo(positions.slice(0, -1)) }, "Later"),
      ],
      segments([["Steps", positions.length === 0, { onclick: turnTo([]) }], ["Journal", positions.length > 0, { id: "journal", onclick: turnTo([0]) }]]),
    ]);
    steps.draw(run, journal
      ? { steps: journal.steps, first: !journal.earlier, last: positions.length === 1 }
      : { steps: run.steps, first: !run.steps_truncated, last: true }, related.runs);
    redraw(values, [input, result, run.error, run.status === "completed"], () => [
      card("Arguments", json(input)),
      run.error ? card("Error", json(run.error)) : card("Result", run.status === "completed" ? json(result) : empty("None yet.")),
    ]);
    redraw(children, related, () => related.runs.length > 0 && h("section", { class: "card flush" },
      h("div", { class: "bar" }, h("h2", {}, "Children"), related.more && h("a", { href: address("runs", related.more) }, "Show all")),
      table(runColumns, related.runs)));
  }
  return { title: uid, element, load, every: 1000 };
}

// childrenOf finds a library run's children by their parent, and a catalog run's by the uids that it gives them.
async function childrenOf(uid, signal) {
  const filters = [{ parent: uid }, { uid_prefix: `${uid}:` }];
  // They are a courtesy: an engine that can't search this way must not hide the run.
  const pages = await Promise.all(filters.map((filter) => get("workflows", { ...filter, limit: shownChildren }, signal).catch(() => ({ items: [] }))));
  signal.throwIfAborted();
  const runs = pages.flatMap((page) => page.items).filter((run) => run.parent === uid || run.started_by === runCaller + uid);
  return { runs: [...new Map(runs.map((run) => [run.uid, run])).values()], more: filters.find((_, index) => pages[index].next_cursor) };
}

const code = (text) => h("code", {}, text);

const byWhom = ({ requested_by: by, reason } = {}) => [by && ` by ${by}`, reason ? `: ${reason}` : "."];

function stallNotice(stall) {
  const remedy = stall.code === "QUARANTINED" ? "Fix what its workers died of, then retry it." : "It goes on by itself once code that fits is deployed.";
  return notice("failed stall",
    h("p", {}, h("strong", {}, "Stalled"), " with ", code(stall.code), stall.step && [" in ", code(stall.step)],
      stall.application_version && [" on version ", code(stall.application_version)], ` since ${dateTime(stall.since)}.`),
    h("pre", {}, stall.message),
    typeof stall.details?.stack === "string" && h("pre", { class: "trace" }, stall.details.stack),
    h("p", {}, remedy, stall.acceptable && " If the change is safe for this run, you can accept it instead."));
}

function explain(run) {
  if (run.status === "failed") {
    return notice("failed", h("strong", {}, run.error?.code), run.error?.step && [" in ", code(run.error.step)], ": ", run.error?.message.slice(0, 2000));
  }
  if (run.cancel) {
    const ended = run.cancel.terminated ? "Terminated" : "Cancelled";
    const open = run.stalled ? "Can't clean up after a cancel" : "Cleaning up after a cancel";
    return notice("cancelled", h("strong", {}, run.ended_at ? ended : open), byWhom(run.cancel));
  }
  if (run.ended_at) return null;
  const conditions = {
    signal: ({ name }) => ["the signal ", code(name)],
    update: ({ name }) => ["the update ", code(name)],
    child: ({ name }) => (name ? ["the child ", runLink(name)] : "a child"),
    retry: ({ name }) => ["another attempt at ", code(name)],
    lock: ({ name, held_by: holder }) => ["the lock ", code(name), holder && [", held by ", runLink(holder)]],
    turn: ({ name, held_by: holder }) => ["its turn at ", code(name), holder && [", held by ", runLink(holder)]],
    rate: ({ name }) => ["room under the rate of ", code(name)],
    timer: ({ until }) => ["a timer that ends ", clock(until)],
  };
  const awaited = run.waiting_on.map((condition, index) => [index > 0 && ", or ", conditions[condition.kind]?.(condition) ?? condition.kind]);
  return [
    run.unserved && notice("failed", h("strong", {}, "No live worker can run this."), " Start one that polls the queue ", code(run.queue), " and has ", code(run.workflow), "."),
    run.paused && notice("waiting", h("strong", {}, "Paused"), byWhom(run.interventions?.findLast(({ action }) => action === "pause")), h("p", {}, "It begins no step until it is resumed.")),
    awaited.length > 0 && !run.stalled && notice("waiting", h("strong", {}, "Waiting"), " for ", awaited, "."),
    run.status === "queued" && !run.unserved && !run.paused && notice("queued", h("strong", {}, "Queued"), " for a free slot on ", code(run.queue), "."),
  ];
}

function describe(run) {
  const starter = run.started_by.startsWith(runCaller) ? runLink(run.started_by.slice(runCaller.length)) : run.started_by;
  const labels = Object.entries(run.labels ?? {});
  return h("section", { class: "card" }, facts({
    Workflow: h("a", { href: address("runs", { workflow: run.workflow }) }, run.workflow),
    Queue: h("a", { href: address("runs", { queue: run.queue }) }, run.queue),
    Started: dateTime(run.created_at),
    Took: run.ended_at && duration(Date.parse(run.ended_at) - Date.parse(run.created_at)),
    Deadline: run.deadline && clock(run.deadline),
    "Started by": starter,
    Version: run.application_version,
    Executor: run.executor,
    Parent: run.parent && runLink(run.parent),
    "Forked from": run.forked_from && runLink(run.forked_from),
    "Previous run": run.previous && runLink(run.previous),
  }), labels.length > 0 && h("div", { class: "labels" }, labels.map(([name, value]) => h("code", {}, `${name}: ${value}`))));
}
