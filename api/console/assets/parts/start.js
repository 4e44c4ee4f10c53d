// The dialog that starts a run.

import { post, randomText } from "../core/api.js";
import { useConsole } from "../core/context.js";
import { withRaw } from "../core/json.js";
import { address, go } from "../core/route.js";
import { checkedJSON } from "../core/schema.js";
import { useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";
import { Dialog, field, input, options } from "./dialog.js";
import { JSONField } from "./json-field.js";

export const mayStart = ({ may, catalog, encrypted }) => may("start") && catalog.length > 0 && !encrypted;

// useWorkflowFields asks for a workflow and its arguments. bodyOf adds them, checked, to the rest of a request.
export function useWorkflowFields(preferred) {
  const { catalog } = useConsole();
  const [name, setName] = useState(preferred);
  const workflow = catalog.find((entry) => entry.name === name) ?? catalog[0] ?? {};
  return {
    choice: field("Workflow", h("select", { name: "workflow", value: workflow.name, onChange: (event) => setName(event.target.value) },
      options(catalog.map((entry) => entry.name))), workflow.summary),
    argumentFields: h(JSONField, { key: workflow.name, label: "Arguments", name: "arguments", schema: workflow.arguments }),
    bodyOf: ({ arguments: typed, ...rest }) => withRaw(rest, "arguments", checkedJSON("arguments", typed, workflow.arguments, "{}")),
  };
}

export function StartDialog({ workflow }) {
  const { choice, argumentFields, bodyOf } = useWorkflowFields(workflow);
  const [uid] = useState(() => `run-${randomText()}`);
  const submit = async (form) => go(address("run", { uid: (await post("workflows", bodyOf(form))).uid }));
  return h(Dialog, { title: "Start a run", verb: "Start", submit }, choice,
    field("Uid", input("task_uid", { required: true, defaultValue: uid }), "If a run has this uid already, that one is shown and nothing starts."),
    argumentFields);
}
