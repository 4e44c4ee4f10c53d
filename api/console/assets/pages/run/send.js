// The dialog that sends a run a signal or an update.

import { post, randomText, runPath } from "../../core/api.js";
import { withRaw } from "../../core/json.js";
import { checkedJSON } from "../../core/schema.js";
import { Dialog, field, input, options } from "../../parts/dialog.js";
import { JSONField } from "../../parts/json-field.js";
import { json } from "../../parts/value.js";
import { useRef, useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";

const texts = {
  signal: { title: "Send a signal", text: "It is stored, and kept until the run receives it." },
  update: { title: "Send an update", text: "It is stored, and the run's answer is shown here." },
};

// namesOf lists the signals or the updates that a run is known to take, those that it waits for first.
export const namesOf = (run, workflow, kind) => {
  const awaited = run.waiting_on.filter((condition) => condition.kind === kind).map((condition) => condition.name), declared = workflow?.[`${kind}s`];
  return [...new Set([...awaited.filter((name) => declared?.includes(name) ?? true), ...(declared ?? [])])];
};

// replyDialog throws unless the run has replied. forget is called once sending the same again would be another update.
function replyDialog({ outcome, error, reply }, forget) {
  const cause = error && `${error.code}: ${error.message}`;
  if (outcome === "pending" || outcome === "stalled") {
    throw new Error(`It is stored, but ${cause ? `the run is stalled (${cause})` : "not answered yet"}. Send it unchanged to wait again: it is delivered only once.`);
  }
  forget();
  if (outcome !== "replied") throw new Error(outcome === "refused" ? `The workflow refused. ${cause}` : cause);
  return h(Dialog, { title: "The run's reply" }, h("div", { id: "reply" }, json(reply)));
}

export function SendDialog({ run, workflow, kind }) {
  const names = namesOf(run, workflow, kind);
  const [name, setName] = useState(names[0] ?? "");
  const schema = workflow?.[`${kind}_payloads`]?.[name];
  // Sending the same again, after an answer that was lost, delivers it once.
  const keys = useRef(new Map()).current;

  async function submit({ payload }) {
    const body = withRaw({ name }, "payload", checkedJSON("payload", payload, schema));
    if (!keys.has(body)) keys.set(body, randomText() + randomText());
    const answer = await post(runPath(run.uid, kind), body, { "Idempotency-Key": keys.get(body) });
    return kind === "update" && replyDialog(answer, () => keys.delete(body));
  }
  const naming = { required: true, value: name, onInput: (event) => setName(event.target.value) };
  return h(Dialog, { ...texts[kind], verb: "Send", submit },
    field("Name", workflow?.[`${kind}s`] ? h("select", { name: "name", ...naming }, options(names)) : input("name", { list: "names", ...naming })),
    h("datalist", { id: "names" }, options(names)),
    h(JSONField, { key: JSON.stringify(schema), label: "Payload", name: "payload", schema }));
}
