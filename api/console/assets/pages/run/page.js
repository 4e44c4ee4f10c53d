// One run: why it stands where it does, its timeline, its values and its children.

import { get, runPath } from "../../core/api.js";
import { useConsole } from "../../core/context.js";
import { once, useRead } from "../../core/read.js";
import { address } from "../../core/route.js";
import { card, code, empty, facts, link, problem, runLink, statusOf } from "../../parts/basics.js";
import { clock, dateTime, took } from "../../parts/time.js";
import { json, valueOf } from "../../parts/value.js";
import { h } from "../../preact/preact.js";
import { runButtons } from "./actions.js";
import { callerOf, doings } from "./callers.js";
import { childrenPanel, useChildren } from "./children.js";
import { Published } from "./published.js";
import { Timeline } from "./timeline.js";
import { explanations } from "./why.js";

// An ended run changes only if it is retried, started again or deleted, which its line in a list shows at far less cost.
async function readRun(uid, signal, previous) {
  if (previous?.ended_at) {
    const [listed] = (await get("workflows", { task_uid: uid }, signal)).items;
    if (listed?.updated_at === previous.updated_at) return previous;
  }
  return get(runPath(uid), { values: "brief" }, signal);
}

export function RunPage({ query }) {
  const context = useConsole(), uid = query.get("uid");
  const { data: run, error } = useRead((signal, previous) => readRun(uid, signal, previous), [], { every: 1000 });
  return h("div", { class: "stack" },
    h("div", { class: "heading" }, h("h1", { class: "mono" }, uid),
      h("div", { id: "status" }, run && statusOf(run)), h("div", { id: "actions", class: "controls" }, run && runButtons(run, context))),
    problem(error),
    run && h(Details, { key: run.created_at, run, query }));
}

function Details({ run, query }) {
  const { has } = useConsole();
  const family = useChildren(run);
  const { data: outline } = useRead((signal) => get(runPath(run.uid, "outline"), {}, signal), [run.updated_at], {
    ...once, when: has("outline") && run.status === "failed",
  });
  return [
    h("div", { id: "why", class: "stack" }, explanations(run, outline, family.data)),
    summary(run),
    has("outline") && h(Published, { run }),
    h(Timeline, { run, query, outline, childRuns: family.data?.runs ?? [] }),
    h("div", { id: "values" },
      card(null, "Arguments", valueOf(run.uid, run.arguments, run.arguments_omitted)),
      run.error
        ? card(null, "Error", json(run.error))
        : card(null, "Result", run.status === "completed" ? valueOf(run.uid, run.result, run.result_omitted) : empty("None yet."))),
    childrenPanel(family),
    doings(run),
  ];
}

function summary(run) {
  const labels = Object.entries(run.labels ?? {});
  const filtered = (name, value) => value && link("runs", { [name]: value }, value);
  return card("summary", null, facts({
    Workflow: filtered("workflow", run.workflow),
    Queue: filtered("queue", run.queue),
    Key: filtered("key", run.key),
    Started: dateTime(run.created_at),
    Took: took(run),
    Deadline: run.deadline && clock(run.deadline),
    "Started by": callerOf(run.started_by),
    Version: filtered("version", run.application_version),
    Executor: run.executor,
    Parent: run.parent && runLink(run.parent),
    "Forked from": run.forked_from && runLink(run.forked_from),
    "Previous run": run.previous && runLink(run.previous),
  }), labels.length > 0 && h("div", { class: "labels" },
    labels.map(([name, value]) => h("a", { key: name, href: address("runs", { label: `${name}:${value}` }) }, code(`${name}: ${value}`)))));
}
