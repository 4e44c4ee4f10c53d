// The two charts of a queue.

import { count } from "../parts/basics.js";
import { dateTime, duration } from "../parts/time.js";
import { h } from "../preact/preact.js";

export const endings = ["completed", "failed", "cancelled"];
const height = 100, tallest = 95;

const chart = (title, note, width, marks) => h("figure", {},
  h("figcaption", {}, h("span", {}, title), h("span", {}, note)),
  h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}, ${note}` }, marks));

export function backlogChart(name, samples) {
  const series = samples.map(({ at, queues }) => ({ at, runs: queues.find((queue) => queue.name === name)?.backlog ?? 0 }));
  const peak = Math.max(...series.map(({ runs }) => runs)), seen = series.at(-1).at - series[0].at;
  const y = (runs) => height - (runs / Math.max(peak, 1)) * tallest;
  const points = seen > 0 ? series.map(({ at, runs }) => `${(at - series[0].at) / seen},${y(runs)}`).join(" ") : `0,${y(peak)} 1,${y(peak)}`;
  return chart("Backlog while you watch", `peak ${peak.toLocaleString()}`, 1, peak > 0 && [
    h("polygon", { class: "area", points: `0,${height} ${points} 1,${height}` }), h("polyline", { points }),
  ]);
}

export function throughputChart(name, throughput, span) {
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
    return shown.length > 0 && h("g", {},
      h("title", {}, `${dateTime(since + index * length)}: ${shown.map((status) => `${bar[status]} ${status}`).join(", ")}`),
      shown.map((status) => {
        const size = (bar[status] / peak) * tallest;
        return h("rect", { class: status, x: index + 0.12, width: 0.76, y: (top -= size), height: size });
      }));
  }));
}
