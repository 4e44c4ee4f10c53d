// Each queue's backlog, what holds it up, and its throughput.

import { get } from "../core/api.js";
import { now } from "../core/clock.js";
import { useConsole } from "../core/context.js";
import { useRead } from "../core/read.js";
import { address } from "../core/route.js";
import { badge, code, count, empty, facts, heading, link, notice, problem, segments } from "../parts/basics.js";
import { dateTime, duration } from "../parts/time.js";
import { h } from "../preact/preact.js";
import { backlogChart, endings, throughputChart } from "./queue-charts.js";

// Each span of the throughput chart, by the seconds in one of its bars.
const spans = new Map([["5", "5 minutes"], ["60", "1 hour"], ["1440", "24 hours"]]);

// The server knows only the present backlog, so its history is what this tab has seen.
const backlogSpan = 5 * 60_000;
let samples = [];

async function readQueues(signal) {
  const operations = await get("operations", {}, signal);
  samples = [...samples.filter((sample) => sample.at > now() - backlogSpan), { at: now(), queues: operations.queues }];
  return operations;
}

export function QueuesPage({ query }) {
  const { has } = useConsole();
  const interval = spans.has(query.get("interval")) ? query.get("interval") : "60";
  const { data: operations, error } = useRead(readQueues, []);
  const { data: throughput, error: chartError } = useRead((signal) => get("throughput", { interval }, signal), [interval], { when: has("inspect") });
  const chartOf = (name) => (has("inspect")
    ? throughput && throughputChart(name, throughput, spans.get(String(throughput.interval_seconds)))
    : empty("This engine does not measure throughput."));

  return h("div", { class: "stack", id: "queues" },
    heading("Queues", h("span", { class: "legend" }, endings.map((status) => h("span", { class: status }, status))),
      segments([...spans].map(([seconds, text]) => [text, seconds === interval, { href: address("queues", { interval: seconds }) }]))),
    problem(error ?? chartError),
    throughput?.partial_until && notice("waiting", `Too many runs ended to count them all, so the charts begin at ${dateTime(throughput.partial_until)}. A shorter span has more detail.`),
    operations?.queues.map((queue) => h("section", { key: queue.name, class: "card queue" },
      summary(queue, operations.executors), backlogChart(queue.name, samples), chartOf(queue.name), holdUps(queue))),
    operations?.queues.length === 0 && empty("No queue is in use."));
}

const backlogLink = (queue, workflow, ...content) => link("runs", { queue: queue.name, workflow, status: "queued" }, ...content);

const limitsOf = ({ concurrency, per_key: perKey, rate, period_seconds: period } = {}) =>
  [concurrency && `${concurrency} at once`, perKey && `${perKey} for each key`, rate && `${rate} in ${duration(period * 1000)}`].filter(Boolean).join(", ");

const unservedRuns = (queue) => Object.values(queue.unserved ?? {}).reduce((sum, runs) => sum + runs, 0);

const isHeldBack = (queue) => queue.polled && queue.limits && queue.backlog > unservedRuns(queue);

function summary(queue, executors) {
  const workers = executors.filter((executor) => !executor.draining && executor.queues.includes(queue.name)).length;
  return h("div", {},
    h("h2", {}, backlogLink(queue, null, queue.name),
      !queue.polled && badge(queue.backlog > 0 ? "failed" : "cancelled", "no worker"),
      queue.polled && queue.unserved && badge("failed", "unserved runs"),
      isHeldBack(queue) && badge("waiting", "limited")),
    facts({ Backlog: queue.backlog.toLocaleString(), "Oldest wait": queue.backlog > 0 ? duration(queue.oldest_wait_seconds * 1000) : "–", Workers: workers }),
    queue.limits && h("small", {}, `Limits: ${limitsOf(queue.limits)}`));
}

const holdUps = (queue) => [
  queue.polled && Object.entries(queue.unserved ?? {}).map(([workflow, runs]) =>
    notice("failed", "No worker of this queue has ", code(workflow), ", so nothing takes ", backlogLink(queue, workflow, count(runs, "run")), ".")),
  isHeldBack(queue) && notice("waiting", `Its backlog begins no faster than its limits allow: ${limitsOf(queue.limits)}.`),
];
