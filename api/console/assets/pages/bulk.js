// The bulk actions: how far each has come, and which runs refused it.

import { get, pathOf, post, sentence } from "../core/api.js";
import { useConsole } from "../core/context.js";
import { useRead } from "../core/read.js";
import { badge, card, code, count, empty, facts, heading, link, problem, runLink } from "../parts/basics.js";
import { BulkDialog, filterText } from "../parts/bulk-dialog.js";
import { buttons, Dialog } from "../parts/dialog.js";
import { clock } from "../parts/time.js";
import { h } from "../preact/preact.js";

const tones = { running: "running", stopped: "cancelled", completed: "completed" };

const stopDialog = (bulk) => h(Dialog, {
  title: "Stop this action?", text: "What it has done stays done. The remaining runs are left as they are.", verb: "Stop", danger: true,
  submit: async () => void await post(pathOf("bulk", bulk.id, "stop")),
});

function Bulk({ bulk, alone }) {
  const { may } = useConsole();
  const handled = bulk.done + bulk.refused, passedOver = bulk.state === "completed" ? bulk.total - handled : 0;
  return h("section", { class: "card bulk" },
    h("div", { class: "heading" },
      h("h2", {}, link("bulk", { id: bulk.id }, sentence(`${bulk.action} ${count(bulk.total, "run")}`))), badge(tones[bulk.state], bulk.state),
      h("div", { class: "controls" }, buttons({
        Stop: bulk.state === "running" && may("repair") && (() => stopDialog(bulk)),
        "Resume them": bulk.action === "pause" && bulk.state !== "running" && may("repair") &&
          (() => h(BulkDialog, { filter: { paused_by: bulk.id }, actions: ["resume"] })),
      }))),
    h("progress", { max: bulk.total, value: handled + passedOver, "aria-label": "Progress" }),
    facts({
      Done: bulk.done.toLocaleString(), Refused: bulk.refused.toLocaleString(), "No longer matched": passedOver > 0 && passedOver.toLocaleString(),
      Filter: h("a", { href: `#/runs?${bulk.filter}` }, filterText(bulk.filter)), Signal: bulk.name && code(bulk.name), Pace: `${bulk.rate} a second`,
      Begun: clock(bulk.created_at), By: bulk.requested_by, Reason: bulk.reason, "Stopped by": bulk.stopped_by,
    }),
    bulk.refusals?.length > 0 && h("details", { class: "refusals", open: alone || undefined },
      h("summary", {}, bulk.refused > bulk.refusals.length ? `The first ${bulk.refusals.length} refusals` : count(bulk.refused, "refusal")),
      h("ul", {}, bulk.refusals.map(({ uid, detail }) => h("li", { key: uid }, runLink(uid), ": ", detail)))));
}

export function BulkPage({ query }) {
  const id = query.get("id");
  const { data, error } = useRead(async (signal) => (id ? [await get(pathOf("bulk", id), {}, signal)] : (await get("bulk", {}, signal)).items), [id], { every: 1000 });
  return h("div", { class: "stack", id: "bulk" },
    heading("Bulk actions", "They go on when this page is closed, and through restarts.", id && link("bulk", {}, "Show all")),
    problem(error),
    data?.map((bulk) => h(Bulk, { key: bulk.id, bulk, alone: Boolean(id) })),
    data?.length === 0 && card(null, null, empty("None yet. Filter the ", link("runs", {}, "runs"), " and choose Act on all, or retry a cause among the ", link("failures", {}, "failures"), ".")));
}
