// The buttons of a run, and the dialogs that they open. None is offered that is sure to be refused.

import { get, getText, post, randomText, runPath, send } from "../../core/api.js";
import { useConsole } from "../../core/context.js";
import { withRaw } from "../../core/json.js";
import { once, useRead } from "../../core/read.js";
import { address, go } from "../../core/route.js";
import { checkedJSON } from "../../core/schema.js";
import { problem } from "../../parts/basics.js";
import { buttons, checkbox, Dialog, field, input, options, reasonField } from "../../parts/dialog.js";
import { JSONField } from "../../parts/json-field.js";
import { labelsField, labelsOf } from "../../parts/start.js";
import { indented } from "../../parts/value.js";
import { useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";
import { namesOf, SendDialog } from "./send.js";

// The outline lists no more steps than this.
const mostListedSteps = 1000;
// A run that another has taken the uid of is kept under the uid, a tilde and its id.
const superseded = /~[0-9a-f-]{36}$/;

const command = (run, verb, text, danger) => () => h(Dialog, {
  title: `${verb} this run?`, text: danger ? `${text} This can't be undone.` : text, verb: danger ? `${verb} the run` : verb, danger,
  submit: async (form) => void await post(runPath(run.uid, verb.toLowerCase()), form),
}, reasonField());

const retryFailed = (run, canRedo) => () => h(Dialog, {
  title: "Retry this run?", text: "The failures that ended it are done again. What succeeded, and failures that it handled, are not.", verb: "Retry",
  async submit({ names = "", none, reason }) {
    const redo = names.split(/\r?\n/).filter((name) => name.trim());
    if (none && redo.length > 0) throw new Error("Name what to redo, or choose nothing, but not both.");
    await post(runPath(run.uid, "retry"), { reason, redo: none || redo.length > 0 ? redo : undefined });
  },
}, reasonField(), canRedo && [
  field("Redo", h("textarea", { name: "names", rows: 2, spellcheck: false }), "Only if a retry is refused for want of them: the failures to do again, one on each line."),
  checkbox("none", "Redo nothing, and only replay it"),
]);

const remove = (run) => () => h(Dialog, {
  title: "Delete this run?", text: "It is erased, with all that it stored. Its children stay. This can't be undone.", verb: "Delete the run", danger: true,
  async submit() {
    await send("DELETE", runPath(run.uid));
    go(address("runs"), { replace: true });
  },
});

function ForkDialog({ run }) {
  const { has } = useConsole();
  const { data: outline, error } = useRead((signal) => get(runPath(run.uid, "outline"), {}, signal), [], { ...once, when: has("outline") });
  const steps = has("outline") ? outline?.steps : [...new Set(run.steps.filter((step) => step.kind === "step").map((step) => step.name))];
  const [chosen, choose] = useState(), [uid] = useState(() => `${run.uid}-fork-${randomText()}`);
  const choice = { name: "step", value: chosen ?? (steps?.includes(run.error?.step) ? run.error.step : ""), onInput: (event) => choose(event.target.value) };
  return h(Dialog, {
    title: "Fork this run", verb: "Fork", ready: Boolean(steps),
    text: "A new run keeps what this one recorded before a step, and does that step and all later ones again, even those that run at most once.",
    submit: async (form) => go(address("run", { uid: (await post(runPath(run.uid, "fork"), form)).uid })),
  },
  steps?.length >= mostListedSteps
    ? field("From", input("step", choice), "A step's name, or nothing for the beginning.")
    : field("From", h("select", choice, h("option", { value: "" }, "the beginning"), options(steps ?? []))),
  problem(error), field("The new run's uid", input("task_uid", { required: true, defaultValue: uid })), reasonField());
}

function StartAgainDialog({ run, workflow }) {
  const { data: earlier, error } = useRead((signal) => getText(runPath(run.uid, "values", "arguments"), signal).then(indented), [], once);
  const start = (form) => ({ workflow: run.workflow, task_uid: run.uid, queue: run.queue, labels: labelsOf(form.labels), again: true });
  return h(Dialog, {
    title: "Start this uid again?", verb: "Start again", ready: Boolean(earlier),
    text: `A new run takes the uid${run.key ? ", but not the key" : ""}. This one can still be read, as its previous run.`,
    submit: async (form) => void await post("workflows", withRaw(start(form), "arguments", checkedJSON("arguments", form.arguments, workflow.arguments, "{}"))),
  }, problem(error), earlier && h(JSONField, { label: "Arguments", name: "arguments", schema: workflow.arguments, initial: earlier }), labelsField(run.labels));
}

export function runButtons(run, { may, has, catalog, encrypted }) {
  const open = !run.ended_at, repair = may("repair", "repair");
  const workflow = catalog.find((entry) => entry.name === run.workflow), sendable = open && workflow && !encrypted;
  // A library workflow that declares nothing takes any signal.
  const takesAny = !workflow?.signals && !workflow?.updates && !workflow?.steps;
  const sender = (kind) => () => h(SendDialog, { run, workflow, kind });
  return buttons({
    Signal: sendable && may("signal") && (takesAny || workflow.signals) && sender("signal"),
    Update: sendable && may("signal", "update") && (namesOf(run, workflow, "update").length > 0 || run.signals.some(({ update }) => update)) && sender("update"),
    Pause: repair && open && !run.paused && !run.cancel && command(run, "Pause", "It finishes the step that it is in, and begins no other. Its timers and its deadline still count."),
    Resume: repair && open && run.paused && command(run, "Resume", "It goes on from where it was paused."),
    Retry: repair && (run.stalled
      ? command(run, "Retry", "It is replayed, and repeats nothing that it recorded. If the cause is still there, it stalls again.")
      : run.status === "failed" && !run.no_retry && !superseded.test(run.uid) && retryFailed(run, has("redo"))),
    Accept: may("repair", "accept") && run.stalled?.acceptable &&
      command(run, "Accept", "It goes on with the changed code, despite the doubt. What the code does in place of a recorded step is done anew, so work may be repeated."),
    Fork: repair && (() => h(ForkDialog, { run })),
    "Start again": may("start", "restart") && !open && workflow && !encrypted && !run.parent && !superseded.test(run.uid) && (() => h(StartAgainDialog, { run, workflow })),
    Cancel: may("cancel") && open && !run.cancel && command(run, "Cancel", "Its step is interrupted, it cleans up, and it ends cancelled.", true),
    Terminate: may("repair", "terminate") && open && command(run, "Terminate", "It ends cancelled at once, and none of its clean-up runs. Its children are cancelled.", true),
    Delete: may("repair", "delete") && !open && remove(run),
  });
}
