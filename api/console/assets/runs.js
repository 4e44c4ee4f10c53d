// The list of runs, with its filters and pages.

import { get, workflows } from "./api.js";
import { address, h, redraw, runLink, statusOf, table } from "./dom.js";
import { clock, duration } from "./format.js";

const statuses = ["open", "queued", "running", "waiting", "stalled", "ended", "completed", "failed", "cancelled"];
const filters = ["uid_prefix", "status", "workflow", "queue", "parent"];
const typingPause = 250;

export const runColumns = {
  Run: (run) => runLink(run.uid),
  Status: statusOf,
  Workflow: (run) => run.workflow,
  Queue: (run) => run.queue,
  Started: (run) => clock(run.created_at),
  Took: (run) => run.ended_at && duration(Date.parse(run.ended_at) - Date.parse(run.created_at)),
  Error: (run) => {
    const cause = run.status === "failed" ? run.error : run.stalled;
    return cause && h("span", { class: "mono error", title: cause.message }, cause.code);
  },
};

// To the API, stalled is not a status but a filter of its own.
const asked = (filter) => (filter.status === "stalled" ? { ...filter, status: "", stalled: true } : filter);

export function runsPage(query, refresh) {
  const filter = Object.fromEntries(filters.map((name) => [name, query.get(name) ?? ""]));
  // The cursors of the pages before this one, and of this one.
  let cursors = query.getAll("cursor");
  let typing;

  function show(pages) {
    if (!element.isConnected) return;
    cursors = pages;
    history.replaceState(null, "", address("runs", filter) + cursors.map((cursor) => `&cursor=${encodeURIComponent(cursor)}`).join(""));
    refresh();
  }
  function choose({ target }) {
    filter[target.name] = target.value;
    show([]);
  }
  const options = (name, all, values) => [
    h("option", { value: "" }, all),
    [...new Set([...values, filter[name]])].filter(Boolean).map((value) => h("option", { value, selected: value === filter[name] }, value)),
  ];
  const select = (name) => h("select", { name, "aria-label": name, onchange: choose });

  const search = h("input", {
    type: "search", name: "uid_prefix", value: filter.uid_prefix, placeholder: "Find by uid, or by how it starts", "aria-label": "Search", spellcheck: "false",
    oninput: (event) => {
      clearTimeout(typing);
      typing = setTimeout(choose, typingPause, { target: event.target });
    },
  });
  const status = select("status"), workflow = select("workflow"), queue = select("queue");
  status.append(...options("status", "Any status", statuses).flat());
  const list = h("div", { class: "card flush", id: "runs" }), pager = h("div", { class: "pager" });
  const element = h("div", {},
    h("div", { class: "heading" }, h("h1", {}, "Runs"),
      h("p", {}, filter.parent ? ["Children of ", runLink(filter.parent)] : "Open runs come first, oldest first. Then ended runs, latest first.")),
    h("div", { class: "toolbar" }, search, status, workflow, queue), list, pager);

  async function load(signal) {
    const [page, catalog] = await Promise.all([get("workflows", { ...asked(filter), cursor: cursors.at(-1) }, signal), workflows(signal)]);
    redraw(workflow, catalog.map((entry) => entry.name), (names) => options("workflow", "Any workflow", names));
    redraw(queue, catalog.map((entry) => entry.queue).sort(), (names) => options("queue", "Any queue", names));
    const otherwise = Object.values(filter).some(Boolean) ? "No run matches." : "No runs yet.";
    redraw(list, [page.items, otherwise], () => table(runColumns, page.items, otherwise));
    redraw(pager, [cursors, page.next_cursor], () => (cursors.length > 0 || page.next_cursor) && [
      h("button", { id: "previous", disabled: cursors.length === 0, onclick: () => show(cursors.slice(0, -1)) }, "Previous"),
      h("span", {}, `Page ${cursors.length + 1}`),
      h("button", { id: "next", disabled: !page.next_cursor, onclick: () => show([...new Set([...cursors, page.next_cursor])]) }, "Next"),
    ]);
  }
  return { title: "Runs", element, load };
}
