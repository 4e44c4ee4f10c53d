// What a run has published: its states, and one of its streams, live.

import { get, getText, runPath } from "../../core/api.js";
import { useConsole } from "../../core/context.js";
import { parse, pretty } from "../../core/json.js";
import { useRead } from "../../core/read.js";
import { panel, problem } from "../../parts/basics.js";
import { options } from "../../parts/dialog.js";
import { LongText } from "../../parts/value.js";
import { useMemo, useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";
import { isNotebookOutput, Notebook } from "./notebook.js";
import { Stream } from "./stream.js";

// A larger state is shown as it came, and is not read again and again.
const largestFollowed = 100_000;

function State({ run, name }) {
  const { data: answer, error } = useRead((signal) => getText(runPath(run.uid, "state", name), signal), [run.updated_at], {
    every: 1000, final: (text) => run.ended_at || text.length > largestFollowed,
  });
  const large = answer?.length > largestFollowed;
  const text = useMemo(() => answer && (large ? answer : pretty(parse(answer).value)), [answer]);
  return [problem(error), text && h("div", { class: "inset" }, h(LongText, { text }),
    large && !run.ended_at && h("small", {}, "It is large, so it is read again only when the run's status changes."))];
}

// OneOf shows one of the names at a time, since a browser has few connections to spare.
function OneOf({ id, title, names, show }) {
  const [chosen, choose] = useState(names[0]);
  const name = names.includes(chosen) ? chosen : names[0];
  return panel(id, title, names.length > 1
    ? h("select", { "aria-label": title, value: name, onChange: (event) => choose(event.target.value) }, options(names))
    : h("code", {}, name), show(name));
}

export function Published({ run }) {
  const { catalog } = useConsole();
  const { data } = useRead((signal) => get(runPath(run.uid, "published"), {}, signal), [run.ended_at], { every: 1000, final: () => run.ended_at });
  const workflow = catalog.find((entry) => entry.name === run.workflow);
  return h("div", { id: "published" },
    data?.states.length > 0 && h(OneOf, { id: "state", title: "State", names: data.states, show: (name) => h(State, { key: name, run, name }) }),
    data?.streams.length > 0 && h(OneOf, {
      id: "stream", title: "Stream", names: data.streams, show: (name) => h(isNotebookOutput(workflow, name) ? Notebook : Stream, { key: name, run, name }),
    }));
}
