// The list of runs, with its filters, counts and pages.

import { get } from "../../core/api.js";
import { useConsole } from "../../core/context.js";
import { useRead } from "../../core/read.js";
import { address } from "../../core/route.js";
import { causeOf, code, heading, link, mono, notice, panel, problem, runLink, statusOf, table, turn } from "../../parts/basics.js";
import { BulkDialog } from "../../parts/bulk-dialog.js";
import { buttons } from "../../parts/dialog.js";
import { mayStart, StartDialog } from "../../parts/start.js";
import { clock, took } from "../../parts/time.js";
import { h } from "../../preact/preact.js";
import { Counts } from "./counts.js";
import { filterOf, Filters, isNegated } from "./filter.js";

const columns = {
  Run: (run) => runLink(run.uid),
  Status: statusOf,
  Workflow: (run) => run.workflow,
  Queue: (run) => run.queue,
  Version: (run) => h("span", { class: "short", title: run.application_version }, mono(run.application_version)),
  Started: (run) => clock(run.created_at),
  Took: took,
  Error: causeOf,
};

// bulkActions are those that the caller may do, and that some of the filter's runs could take. The likeliest comes first.
function bulkActions({ may, encrypted }, filter, runs) {
  const couldBe = (...statuses) => !filter.status || filter.status.split(",").some((status) => statuses.includes(status));
  const paused = filter.paused || filter.paused_by;
  const open = couldBe("open", "queued", "running", "waiting") && !filter.ended_after && !filter.ended_before;
  const ended = couldBe("ended", "completed", "failed", "cancelled") && !filter.stalled && !filter.unserved && !paused;
  const failed = runs.filter((run) => run.status === "failed"), allFinal = failed.length > 0 && failed.every((run) => run.no_retry);
  const actions = Object.entries({
    pause: open && !paused && may("repair", "repair"),
    resume: open && may("repair", "repair"),
    retry: (filter.stalled || (ended && couldBe("ended", "failed") && !allFinal)) && may("repair", "repair"),
    signal: open && may("signal") && !encrypted,
    cancel: open && may("cancel"),
    terminate: open && may("repair", "terminate"),
    delete: ended && may("repair", "delete"),
  }).filter(([, offered]) => offered && may("repair", "bulk")).map(([action]) => action);
  const likelyRetry = (filter.stalled || failed.length > 0) && actions.includes("retry");
  return likelyRetry ? [...new Set(["retry", ...actions])] : actions;
}

function whyEmpty(filter, context) {
  const { uid_prefix: prefix, ...others } = filter;
  if (prefix) return ["No run matches. ", link("runs", { ...others, uid_contains: prefix }, "Look for this anywhere in the uid")];
  if (Object.keys(filter).length > 0) return "No run matches.";
  return ["No runs yet. Start one ", mayStart(context) && "with the button above, ", "with ", code("datalayer-durable start WORKFLOW"), ", or from your program."];
}

export function RunsPage({ query }) {
  const context = useConsole();
  const filter = filterOf(query), groupBy = query.get("group_by");
  // The cursors of the pages before this one, and of this one.
  const cursors = query.getAll("cursor");
  const { data: page, error, stale } = useRead((signal) => get("workflows", { ...filter, cursor: cursors.at(-1) }, signal), [filter, cursors]);
  const pageAt = (cursor) => !stale && address("runs", { ...filter, group_by: groupBy, cursor });
  // A link that was made from a value that wasn't set selects more than it was meant to.
  const blank = [...query].filter(([, value]) => !value).map(([name]) => name);
  const negated = [...query].filter(([name, value]) => isNegated(name, value)).map(([name]) => name);
  const actions = page?.items.length > 0 && blank.length + negated.length === 0 ? bulkActions(context, filter, page.items) : [];

  return h("div", { class: "stack" },
    heading("Runs", filter.parent ? ["Children of ", runLink(filter.parent)] : "Open runs come first, oldest first. Then ended runs, latest first.", buttons({
      "Act on all": actions.length > 0 && (() => h(BulkDialog, { filter, actions })),
      "Start a run": mayStart(context) && (() => h(StartDialog, { workflow: filter.workflow })),
    })),
    h(Filters, { filter, groupBy }),
    blank.length > 0 && h("div", { id: "blank" }, notice("waiting", "The address gives no value for ", code(blank.join(", ")), ", so that is not filtered by.")),
    negated.length > 0 && h("div", { id: "negated" }, notice("waiting", "The address gives ", code(negated.join(", ")), " as false, which leaves no run out.")),
    context.has("count") && h(Counts, { filter, groupBy }),
    problem(error),
    page && h("div", { "aria-busy": Boolean(stale) }, panel("runs", null, null, table("runs", columns, page.items, (run) => run.uid, whyEmpty(filter, context)))),
    (cursors.length > 0 || page?.next_cursor) && h("div", { class: "pager" },
      turn("Previous", cursors.length > 0 && pageAt(cursors.slice(0, -1))),
      h("span", {}, `Page ${cursors.length + 1}`),
      turn("Next", page?.next_cursor && pageAt([...cursors, page.next_cursor]))));
}
