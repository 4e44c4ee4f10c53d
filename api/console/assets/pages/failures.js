// Failed and stalled runs, grouped by their cause, each group with the way to retry it.

import { get } from "../core/api.js";
import { useConsole } from "../core/context.js";
import { useRead } from "../core/read.js";
import { address } from "../core/route.js";
import { count, heading, link, panel, problem, runLink, segments, table } from "../parts/basics.js";
import { BulkDialog } from "../parts/bulk-dialog.js";
import { buttons } from "../parts/dialog.js";
import { h } from "../preact/preact.js";

const spans = { "1h": "1 hour", "24h": "24 hours", "7d": "7 days", all: "All time" };
const shownCauses = 25;

// readCauses finds an example of each cause, and keeps it while the cause's count stays the same.
async function readCauses(filter, signal, previous) {
  const { groups } = await get("counts", { ...filter, group_by: "error_code" }, signal);
  const causes = [];
  for (const { value, runs } of groups.slice(0, shownCauses)) {
    const known = previous?.causes.find((cause) => cause.code === value && cause.runs === runs);
    const own = { ...filter, error_code: value };
    causes.push(known ?? { code: value, runs, filter: own, example: value && (await get("workflows", { ...own, limit: 1 }, signal)).items[0] });
  }
  return { causes, hidden: groups.length - causes.length };
}

function example(run) {
  const cause = run.stalled ?? run.error;
  return h("div", { class: "wrap" }, h("p", {}, cause?.message.slice(0, 300)), h("small", {}, run.workflow, cause?.step && `, in ${cause.step}`, ": ", runLink(run.uid)));
}

function Causes({ id, title, filter, otherwise }) {
  const { may } = useConsole();
  const { data, error } = useRead((signal, previous) => readCauses(filter, signal, previous), [filter], { every: 3000 });
  const retriable = (cause) => cause.example && !cause.example.no_retry && may("repair", "bulk") && may("repair", "repair");
  return panel(id, title, link("runs", filter, "List them"), problem(error), data && table(id, {
    Cause: (cause) => h("span", { class: "mono error" }, cause.code || "unknown"),
    Runs: (cause) => (cause.code ? link("runs", cause.filter, count(cause.runs, "run")) : count(cause.runs, "run")),
    ...(data.causes.some(retriable) && { Repair: (cause) => buttons({ "Retry all": retriable(cause) && (() => h(BulkDialog, { filter: cause.filter, actions: ["retry"] })) }) }),
    "For example": (cause) => cause.example && example(cause.example),
  }, data.causes, (cause) => cause.code, otherwise), data?.hidden > 0 && h("p", { class: "footnote" }, `And ${count(data.hidden, "rarer cause")}.`));
}

export function FailuresPage({ query }) {
  const span = Object.hasOwn(spans, query.get("span")) ? query.get("span") : "24h";
  return h("div", { class: "stack" },
    heading("Failures", "Failed and stalled runs, by their cause.",
      segments(Object.entries(spans).map(([name, text]) => [text, name === span, { href: address("failures", { span: name }) }]))),
    // The key keeps another span's causes, and their buttons, from staying while these are read.
    h(Causes, { key: span, id: "failed", title: "Failed", filter: { status: "failed", ended_after: span !== "all" && span }, otherwise: "No run failed in this time." }),
    h(Causes, { id: "stalled", title: "Stalled now", filter: { stalled: "true" }, otherwise: "No run is stalled." }));
}
