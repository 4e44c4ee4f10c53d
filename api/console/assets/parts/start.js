// The dialog that starts a run.

import { get, post, randomText } from "../core/api.js";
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

// A label's line is split at its first colon, and the server trims both parts.
const isOneTrimmedLine = (text) => !/^$|[\r\n]|^\p{White_Space}|\p{White_Space}$/u.test(text);
const fitsALine = ([name, value]) => !name.includes(":") && [name, value].every(isOneTrimmedLine);

// labelsField leaves out the labels that a start may not set, and names those that it would change.
export function labelsField(labels = {}) {
  const settable = Object.entries(labels).filter(([name]) => !/^traceparent$|^durable\./.test(name));
  const unfit = settable.filter((label) => !fitsALine(label)).map(([name]) => JSON.stringify(name));
  const leftOut = unfit.length > 0 ? ` Left out, since they can't be written that way: ${unfit.join(", ")}.` : "";
  return field("Labels", h("textarea", {
    name: "labels", rows: 1, spellcheck: false, defaultValue: settable.filter(fitsALine).map(([name, value]) => `${name}:${value}`).join("\n"),
  }), `To find the run by: name:value, one on each line.${leftOut}`);
}

// A line with no colon has no value, which the server refuses.
export const labelsOf = (text) =>
  Object.fromEntries(text.split("\n").filter((line) => line.trim()).map((line) => line.match(/^([^:]*):?(.*)$/s).slice(1)));

export function StartDialog({ workflow }) {
  const { choice, argumentFields, bodyOf } = useWorkflowFields(workflow);
  const [uid] = useState(() => `run-${randomText()}`);
  // The uids whose start was sent and not refused. A run that has one is this dialog's own.
  const [unanswered] = useState(() => new Set());
  async function submit(form) {
    const body = bodyOf({ ...form, labels: labelsOf(form.labels) });
    const [existing] = (await get("workflows", { task_uid: form.task_uid })).items;
    if (existing && !unanswered.has(form.task_uid)) throw new Error(`A run of ${existing.workflow} has this uid already, so nothing was started.`);
    const started = await post("workflows", body).catch((error) => {
      if (!(error.status < 500)) unanswered.add(form.task_uid);
      throw error;
    });
    go(address("run", { uid: started.uid }));
  }
  return h(Dialog, { title: "Start a run", verb: "Start", submit }, choice,
    field("Uid", input("task_uid", { required: true, defaultValue: uid })),
    argumentFields, labelsField());
}
