// The pages of executors and of schedules.

import { get, unlessUnsupported } from "./api.js";
import { address, badge, empty, facts, h, notice, redraw, runLink, table } from "./dom.js";
import { clock } from "./format.js";
import { scheduleActions } from "./schedule-actions.js";

const mono = (text) => h("span", { class: "mono", title: text }, text);
const titled = (title, content) => h("section", { class: "card flush" }, h("div", { class: "bar" }, h("h2", {}, title)), content);

function simplePage(title, about, read, draw) {
  const body = h("div", { class: "stack", id: title.toLowerCase() });
  const element = h("div", {}, h("div", { class: "heading" }, h("h1", {}, title), h("p", {}, about)), body);
  return { title, element, load: async (signal) => redraw(body, await read(signal), draw) };
}

export const executorsPage = () => simplePage("Executors", "The workers that are alive, and the versions that they run.",
  async (signal) => ({ ...(await get("operations", {}, signal)), checked_at: null, recent_runs: null, queues: null }),
  (operations) => {
    const on = (version) => operations.executors.filter((executor) => executor.application_version === version);
    return [
      operations.detail && notice(operations.healthy ? "waiting" : "failed", h("strong", {}, operations.healthy ? "Note: " : "Not healthy: "), operations.detail,
        Object.keys(operations.stalled).length > 0 && [". ", h("a", { href: address("runs", { status: "stalled" }) }, "Show the stalled runs")]),
      h("section", { class: "card" }, facts({
        Engine: operations.engine, "This process's version": operations.application_version, "Catalog version": operations.catalog_version,
        Durable: operations.durable ? "yes" : "no", "Commits wait for a standby": operations.synchronous_replication ? "yes" : "no",
      })),
      titled("Workers", table({
        Name: (executor) => mono(executor.name),
        State: (executor) => (executor.draining ? badge("waiting", "draining") : badge("completed", "serving")),
        Version: (executor) => mono(executor.application_version),
        Queues: (executor) => h("span", { class: "wrap" }, executor.queues.join(", ")),
        "Last heartbeat": (executor) => clock(executor.last_seen),
        Id: (executor) => mono(executor.id),
      }, operations.executors, "No worker is alive.")),
      titled("Versions", table({
        Version: mono,
        Workers: (version) => on(version).length,
        Draining: (version) => on(version).filter((executor) => executor.draining).length,
        Queues: (version) => h("span", { class: "wrap" }, [...new Set(on(version).flatMap((executor) => executor.queues))].sort().join(", ")),
      }, operations.worker_versions, "None.")),
    ];
  });

const change = ({ action, reason, requested_by: by, requested_at: at }) => h("span", { class: "wrap" }, clock(at), ` ${action}`, by && ` by ${by}`, reason && `: ${reason}`);

export const schedulesPage = () => simplePage("Schedules", "Workflows that start by the clock.",
  (signal) => unlessUnsupported(get("schedules", {}, signal)),
  (schedules) => h("section", { class: "card flush" }, !schedules ? empty("This engine has no schedules.") : table({
    Name: ({ name }) => h("a", { href: address("runs", { uid_prefix: `${name}@` }) }, name),
    Workflow: (schedule) => schedule.workflow,
    Queue: (schedule) => schedule.queue,
    Cron: (schedule) => h("code", {}, schedule.cron),
    "Time zone": (schedule) => schedule.time_zone,
    Next: (schedule) => [schedule.paused ? badge("waiting", "paused") : clock(schedule.next), schedule.backfill && [" ", badge("running", "backfilling")]],
    "Last run": (schedule) => schedule.last_uid && runLink(schedule.last_uid),
    "Last change": (schedule) => schedule.interventions && change(schedule.interventions.at(-1)),
    Actions: scheduleActions,
  }, schedules.items, "No schedules.")));
