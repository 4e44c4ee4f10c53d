// The dialog that does one thing to all the runs of a filter, once it has shown how many they are.

import { post, queryOf, randomText } from "../core/api.js";
import { useConsole } from "../core/context.js";
import { withRaw } from "../core/json.js";
import { once, useRead } from "../core/read.js";
import { address, go } from "../core/route.js";
import { checkedJSON } from "../core/schema.js";
import { useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";
import { code, count, joined, notice, problem } from "./basics.js";
import { checkbox, Dialog, field, input, options, reasonField } from "./dialog.js";
import { JSONField } from "./json-field.js";

const effects = {
  retry: "Each does again the failures that ended it. A stalled one is replayed.",
  pause: "Each finishes the step that it is in, and begins no other.",
  resume: "Each goes on from where it was paused. Unless the filter says by whom, that includes runs that others paused.",
  signal: "Each gets the signal once.",
  cancel: "Each cleans up, and ends cancelled. This can't be undone.",
  terminate: "Each ends at once, with no clean-up. This can't be undone.",
  delete: "Each is erased, with all that it stored. This can't be undone.",
};
const irreversible = ["cancel", "terminate", "delete"];

export const filterText = (query) => joined([...new URLSearchParams(query)].map(([name, value]) => code(`${name}=${value}`)), " ");

// BulkDialog offers the first of its actions at first. The filter has the API's parameters.
export function BulkDialog({ filter, actions }) {
  const { catalog } = useConsole();
  const [action, setAction] = useState(actions[0]), [all, setAll] = useState(false), [name, setName] = useState("");
  const [id] = useState(() => `console-${randomText()}`);
  const path = `bulk?${queryOf(filter)}`, unfiltered = !queryOf(filter), signal = action === "signal";
  const asked = { action, ...(all && { all }), ...(signal && { name }) };
  const preview = useRead(() => post(path, asked), [asked], { ...once, when: (all || !unfiltered) && (name || !signal) });
  const total = preview.stale ? undefined : preview.data?.total;
  const workflow = catalog.find((entry) => entry.name === filter.workflow), schema = workflow?.signal_payloads?.[name];

  async function submit({ reason, rate, payload }) {
    const body = { ...asked, id, reason, rate: Number(rate), confirm: total };
    go(address("bulk", { id: (await post(path, signal ? withRaw(body, "payload", checkedJSON("payload", payload, schema)) : body)).id }));
  }
  const verb = action[0].toUpperCase() + action.slice(1) + (total > 0 ? ` ${count(total, "run")}` : "");
  return h(Dialog, { title: "Act on many runs", verb, ready: total > 0, danger: irreversible.includes(action), submit },
    field("Action", h("select", { name: "action", value: action, onChange: (event) => setAction(event.target.value) }, options(actions)), effects[action]),
    unfiltered && checkbox("all", "There is no filter, and I mean every run", { onChange: (event) => setAll(event.target.checked) }),
    signal && [
      field("Signal", input("name", { required: true, list: "signals", value: name, onInput: (event) => setName(event.target.value) })),
      h("datalist", { id: "signals" }, options(workflow?.signals ?? [])),
      h(JSONField, { key: JSON.stringify(schema), label: "Payload", name: "payload", schema }),
    ],
    h("div", { id: "preview", role: "status" }, problem(preview.error),
      preview.stale && notice("cancelled", "Counting…"),
      total !== undefined && notice(total > 0 ? "waiting" : "cancelled", h("strong", {}, count(total, "run matches", "runs match")), " ", filterText(preview.data.filter))),
    field("Runs a second", input("rate", { type: "number", required: true, min: 1, max: 1000, defaultValue: 100 }), "It can be stopped while it goes on."),
    reasonField("the action"));
}
