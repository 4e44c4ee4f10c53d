// The live workers, and how many open runs each version still has.

import { get } from "../core/api.js";
import { useConsole } from "../core/context.js";
import { useRead } from "../core/read.js";
import { badge, card, count, facts, heading, link, mono, notice, panel, problem, table } from "../parts/basics.js";
import { clock } from "../parts/time.js";
import { h } from "../preact/preact.js";

const wrapped = (names) => h("span", { class: "wrap" }, names.join(", "));
const yesNo = (holds) => (holds ? "yes" : "no");

function Versions({ executors }) {
  const { has } = useConsole();
  const { data: counts, error } = useRead((signal) => get("counts", { status: "open", group_by: "version" }, signal), [], { every: 3000, when: has("count") });
  const versions = [...new Set([...executors.map((executor) => executor.application_version), ...(counts?.groups ?? []).map((group) => group.value)])].sort();
  const workersOf = (version) => executors.filter((executor) => executor.application_version === version);
  function openRuns(version) {
    const runs = counts.groups.find((group) => group.value === version)?.runs ?? 0;
    return version && runs > 0 ? link("runs", { status: "open", version }, count(runs, "open run")) : count(runs, "open run");
  }
  return panel("versions", "Open runs by version", null, problem(error), table("versions", {
    Version: (version) => (version ? mono(version) : "none: not begun, or stalled"),
    ...(counts && { Runs: openRuns }),
    Workers: (version) => version && (workersOf(version).length || badge("waiting", "none left")),
    Draining: (version) => version && workersOf(version).filter((executor) => executor.draining).length,
    Queues: (version) => wrapped([...new Set(workersOf(version).flatMap((executor) => executor.queues))].sort()),
  }, versions, String, "There is no worker, and no open run."));
}

export function ExecutorsPage() {
  const { data: operations, error } = useRead((signal) => get("operations", {}, signal), []);
  return h("div", { class: "stack", id: "executors" },
    heading("Executors", "The workers that are alive, and the versions that runs are on."),
    problem(error),
    operations && [
      operations.detail && notice(operations.healthy ? "waiting" : "failed", h("strong", {}, operations.healthy ? "Note: " : "Not healthy: "), operations.detail, ". ",
        Object.keys(operations.stalled).length > 0 && link("runs", { stalled: "true" }, "Show the stalled runs")),
      card(null, null, facts({
        Engine: operations.engine, "This process's version": operations.application_version, "Catalog version": operations.catalog_version,
        Durable: yesNo(operations.durable), "Commits wait for a standby": yesNo(operations.synchronous_replication),
      })),
      h(Versions, { executors: operations.executors }),
      panel("workers", "Workers", null, table("workers", {
        Name: (executor) => mono(executor.name),
        State: (executor) => (executor.draining ? badge("waiting", "draining") : badge("completed", "serving")),
        Version: (executor) => mono(executor.application_version),
        Queues: (executor) => wrapped(executor.queues),
        "Last heartbeat": (executor) => clock(executor.last_seen),
        Id: (executor) => mono(executor.id),
      }, operations.executors, (executor) => executor.id, "No worker is alive.")),
    ]);
}
