// Each queue's backlog and throughput.

import { get, unlessUnsupported } from "./api.js";
import { address, badge, empty, facts, h, notice, redraw, segments, svg } from "./dom.js";
import { count, dateTime, duration } from "./format.js";

// Each span of the throughput chart, by the seconds in one of its bars.
const spans = new Map([["5", "5 minutes"], ["60", "1 hour"], ["1440", "24 hours"]]);
const endings = ["completed", "failed", "cancelled"];
const height = 100;

// The server knows only the present backlog, so its history is what this tab has seen.
const backlogSpan = 5 * 60_000;
let samples = [];

export function queuesPage(query) {
  const interval = spans.has(query.get("interval")) ? query.get("interval") : "60";
  const body = h("div", { class: "stack", id: "queues" });
  const element = h("div", {},
    h("div", { class: "heading" }, h("h1", {}, "Queues"),
      h("p", { class: "legend" }, endings.map((status) => h("span", { class: status }, status))),
      segments([...spans].map(([seconds, text]) => [text, seconds === interval, { href: address("queues", { interval: seconds }) }]))),
    body);

  async function load(signal) {
    const [operations, throughput] = await Promise.all([get("operations", {}, signal), unlessUnsupported(get("throughput", { interval }, signal))]);
    const now = Date.now();
    samples = [...samples.filter((sample) => sample.at > now - backlogSpan), { at: now, queues: operations.queues }];
    redraw(body, now, () => [
      throughput?.partial_until && notice("waiting", `Too many runs ended to count them all, so the charts begin at ${dateTime(throughput.partial_until)}. A shorter span has more detail.`),
      operations.queues.length > 0 ? operations.queues.map((queue) => queueCard(queue, operations.executors, throughput, spans.get(interval))) : empty("No queue is in use."),
    ]);
  }
  return { title: "Queues", element, load };
}

function queueCard(queue, executors, throughput, span) {
  const workers = executors.filter((executor) => !executor.draining && executor.queues.includes(queue.name)).length;
  return h("section", { class: "card queue" },
    h("div", {},
      h("h2", {}, h("a", { href: address("runs", { queue: queue.name, status: "open" }) }, queue.name),
        !queue.polled && badge(queue.backlog > 0 ? "failed" : "cancelled", "no worker")),
      facts({ Backlog: queue.backlog.toLocaleString(), "Oldest wait": queue.backlog > 0 ? duration(queue.oldest_wait_seconds * 1000) : "–", Workers: workers })),
    backlogChart(queue.name),
    throughput ? throughputChart(queue.name, throughput, span) : empty("This engine does not measure throughput."));
}

const chart = (title, note, width, marks) => h("figure", {},
  h("figcaption", {}, h("span", {}, title), h("span", {}, note)),
  svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}, ${note}` }, marks));

function backlogChart(name) {
  const series = samples.map(({ at, queues }) => ({ at, runs: queues.find((queue) => queue.name === name)?.backlog ?? 0 }));
  const peak = Math.max(...series.map(({ runs }) => runs)), seen = series.at(-1).at - series[0].at;
  const y = (runs) => height - (runs / Math.max(peak, 1)) * height * 0.95;
  const points = seen > 0 ? series.map(({ at, runs }) => `${(at - series[0].at) / seen},${y(runs)}`).join(" ") : `0,${y(peak)} 1,${y(peak)}`;
  return chart("Backlog while you watch", `peak ${peak.toLocaleString()}`, 1, peak > 0 && [
    svg("polygon", { class: "area", points: `0,${height} ${points} 1,${height}` }), svg("polyline", { points }),
  ]);
}

function throughputChart(name, throughput, span) {
  const since = Date.parse(throughput.since), length = throughput.interval_seconds * 1000;
  const bars = Array.from({ length: throughput.intervals }, () => ({ completed: 0, failed: 0, cancelled: 0, total: 0 }));
  for (const { queue, status, start, runs } of throughput.endings) {
    const bar = bars[(Date.parse(start) - since) / length];
    if (queue !== name || !bar || Date.parse(start) < Date.parse(throughput.partial_until)) continue;
    bar[status] += runs;
    bar.total += runs;
  }
  const peak = Math.max(...bars.map((bar) => bar.total)), total = bars.reduce((sum, bar) => sum + bar.total, 0);
  const note = total > 0 ? `${count(total, "run")} · peak ${peak.toLocaleString()} in ${duration(length)}` : "none";
  const period = throughput.partial_until ? `since ${dateTime(throughput.partial_until)}` : `in the last ${span.replace(/^1 /, "")}`;
  return chart(`Ended ${period}`, note, bars.length, bars.map((bar, index) => {
    let top = height;
    const shown = endings.filter((status) => bar[status] > 0);
    return shown.length > 0 && svg("g", {},
      svg("title", {}, `${dateTime(since + index * length)}: ${shown.map((status) => `${bar[status]} ${status}`).join(", ")}`),
      shown.map((status) => {
        const size = (bar[status] / peak) * height * 0.95;
        return svg("rect", { class: status, x: index + 0.12, width: 0.76, y: (top -= size), height: size });
      }));
  }));
}
