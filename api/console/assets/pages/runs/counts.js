// How many runs a filter selects, in groups that each lead to their runs.

import { get } from "../../core/api.js";
import { useRead } from "../../core/read.js";
import { address } from "../../core/route.js";
import { count, segments } from "../../parts/basics.js";
import { h } from "../../preact/preact.js";

const groupings = { status: "Status", workflow: "Workflow", version: "Version", error_code: "Error" };
const shownGroups = 12;

export function Counts({ filter, groupBy }) {
  const by = Object.hasOwn(groupings, groupBy) ? groupBy : "status";
  const { data, error, stale } = useRead(async (signal) => ({ by, ...(await get("counts", { ...filter, group_by: by }, signal)) }), [filter, by], { every: 3000 });
  const chip = ({ value, runs }) => h(value ? "a" : "span", {
    key: value, class: `chip ${data.by === "status" ? value : ""}`, href: value ? address("runs", { ...filter, [data.by]: value, group_by: groupBy }) : null,
  }, value || "none", " ", h("b", {}, runs.toLocaleString()));
  return h("div", { id: "counts", "aria-busy": Boolean(stale) },
    h("div", { class: "chips" },
      data && [h("strong", {}, count(data.total, "run")), data.groups.slice(0, shownGroups).map(chip)],
      data?.groups.length > shownGroups && h("small", {}, `and ${count(data.groups.length - shownGroups, "smaller group")}`),
      error && h("small", {}, error.status === 501 ? error.message : "Not counted.")),
    segments(Object.entries(groupings).map(([name, text]) => [text, name === by, { href: address("runs", { ...filter, group_by: name }) }])));
}
