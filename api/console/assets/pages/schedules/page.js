// The schedules, each with how its latest runs went and whether it still starts any.

import { get } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { useConsole } from "../../core/context.js";
import { useRead } from "../../core/read.js";
import { address } from "../../core/route.js";
import { badge, card, code, count, empty, facts, heading, link, notice, problem, runLink } from "../../parts/basics.js";
import { buttons } from "../../parts/dialog.js";
import { mayStart } from "../../parts/start.js";
import { clock } from "../../parts/time.js";
import { h } from "../../preact/preact.js";
import { NewScheduleDialog, scheduleButtons } from "./actions.js";

const shownRuns = 10;
// A worker handles a tick within a second or so.
const overdueAfter = 10_000;

// The workflow leaves out its runs' children, whose uids often begin with their parent's.
const runsOf = (schedule) => ({ uid_prefix: `${schedule.name}@`, workflow: schedule.workflow });

// readRuns returns a schedule's latest ended runs, latest first, and the last that it started, which a trigger may have named otherwise.
async function readRuns(schedule, signal) {
  // In this order, so that a last run which has ended is among the endings.
  const last = schedule.last_uid && await get("workflows", { task_uid: schedule.last_uid }, signal);
  const ended = await get("workflows", { ...runsOf(schedule), status: "ended", limit: shownRuns }, signal);
  return { ended: ended.items.filter((run) => !run.parent), last: last?.items[0] };
}

// troubles lists what is wrong with a schedule, each as a badge's text and an explanation.
function troubles(schedule, { ended = [], last } = {}) {
  const succeeded = ended.findIndex((run) => run.status !== "failed" && !run.cancel?.expired);
  const failures = succeeded < 0 ? ended.length : succeeded;
  const overdue = !schedule.paused && now() - Date.parse(schedule.next) > overdueAfter;
  const blocker = last && !last.ended_at && [runLink(last.uid), ", which started ", clock(last.created_at), ", is still open."];
  return [
    failures > 0 && ["failing", [
      failures > 1 ? `Its last ${failures} runs failed, the latest` : "Its last run failed", " with ", code(ended[0].error?.code), ": ", ended[0].error?.message.slice(0, 300),
    ]],
    !schedule.paused && schedule.skipped > 0 && blocker && ["skipping", [`It has skipped ${count(schedule.skipped, "tick")}, because `, blocker]],
    overdue && ["overdue", ["A tick was due ", clock(schedule.next), " and has not started. ", blocker || "Schedules tick only while a worker is alive."]],
    (last?.unserved || last?.stalled) && ["stuck", ["Its last run ", last.stalled ? "is stalled." : "has no worker."]],
  ].filter(Boolean);
}

const change = ({ action, reason, requested_by: by, requested_at: at }) => [action, by && ` by ${by}`, ", ", clock(at), reason && `: ${reason}`];

const outcome = (run) =>
  h("a", { key: run.uid, class: `outcome ${run.status}`, href: address("run", { uid: run.uid }), title: run.uid, "aria-label": `${run.uid}, ${run.status}` });

function Schedule({ schedule }) {
  const context = useConsole();
  const { data: runs, error } = useRead((signal) => readRuns(schedule, signal), [schedule.last_uid], { final: ({ last }) => !last || last.ended_at });
  const found = troubles(schedule, runs);
  return h("section", { class: "card schedule" },
    h("div", { class: "heading" },
      h("h2", {}, link("runs", runsOf(schedule), schedule.name)),
      h("span", {}, schedule.paused && badge("waiting", "paused"), schedule.backfill && badge("running", "backfilling"), found.map(([name]) => badge("failed", name))),
      h("div", { class: "controls" }, scheduleButtons(schedule, context))),
    facts({
      Workflow: schedule.workflow, Queue: schedule.queue, Cron: code(schedule.cron), "Time zone": schedule.time_zone,
      Next: !schedule.paused && clock(schedule.next),
      "Last started": runs?.last ? link("run", { uid: runs.last.uid }, clock(runs.last.created_at)) : !schedule.last_uid && "never",
      "Latest endings": runs?.ended.length > 0 && h("span", { class: "outcomes" }, runs.ended.toReversed().map(outcome)),
      "Last change": schedule.interventions && change(schedule.interventions.at(-1)),
    }),
    found.map(([, explanation]) => notice("failed", explanation)), problem(error));
}

export function SchedulesPage() {
  const context = useConsole(), supported = context.has("inspect");
  const { data, error } = useRead((signal) => get("schedules", {}, signal), [], { when: supported });
  return h("div", { class: "stack", id: "schedules" },
    heading("Schedules", "Workflows that start by the clock.",
      buttons({ "New schedule": mayStart(context) && context.may("repair", "edit_schedules") && (() => h(NewScheduleDialog)) })),
    problem(error),
    data?.items.map((schedule) => h(Schedule, { key: schedule.name, schedule })),
    (!supported || data?.items.length === 0) && card(null, null, empty(supported ? "No schedules." : "This engine has no schedules.")));
}
