// The buttons of a run, and the dialogs that they open.

import { get, post, runPath, workflows } from "./api.js";
import { address, h, json } from "./dom.js";

export const field = (label, control, hint) => h("label", {}, label, control, hint && h("small", {}, hint));

const reasonField = () => field("Reason", h("input", { name: "reason", autocomplete: "off" }), "It is kept with the run.");

export const randomText = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);

// ask opens a dialog, and keeps it open, with all that was typed, until submit has succeeded.
export function ask({ title, text, fields, verb, danger, submit }) {
  const problem = h("div", { class: "notice failed", role: "alert", hidden: true });
  const confirm = h("button", { type: "submit", class: danger ? "danger" : "primary" }, verb);
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = confirm.disabled = false;
    }
  }
  const dialog = h("dialog", { onclose: () => dialog.remove() }, h("form", { onsubmit },
    h("h2", {}, title), h("p", {}, text), fields, problem,
    h("footer", {}, h("button", { type: "button", onclick: () => dialog.close() }, "Close"), confirm)));
  document.body.append(dialog);
  dialog.showModal();
}

// typedJSON returns what was typed as it is, so that numbers keep their digits.
function typedJSON(what, typed) {
  const text = typed.trim() || "null";
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
  return text;
}

// send asks for a signal or an update. answered gets the server's answer, and a function that forgets the request's key.
async function send(run, kind, dialog, answered) {
  const workflow = (await workflows().catch(() => [])).find((entry) => entry.name === run.workflow);
  const awaited = run.waiting_on.filter((condition) => condition.kind === kind).map((condition) => condition.name);
  const names = [...new Set([...awaited, ...(workflow?.[`${kind}s`] ?? [])])];
  const keys = names.map((name) => [name, Object.keys(workflow?.signal_payloads?.[name]?.properties ?? {})]).filter(([, known]) => known.length > 0);
  // Sending the same again, after an answer that was lost, delivers it once.
  const sent = new Map();
  ask({
    ...dialog, verb: "Send",
    fields: [
      field("Name", h("input", { name: "name", required: true, value: names[0], list: "signals", autocomplete: "off" })),
      h("datalist", { id: "signals" }, names.map((value) => h("option", { value }))),
      field("Payload, as JSON", h("textarea", { name: "payload", rows: 6, spellcheck: "false", placeholder: "{}", autofocus: names.length > 0 }),
        keys.map(([name, known]) => `${name} takes ${known.join(", ")}.`).join(" ")),
    ],
    async submit({ name, payload }) {
      const body = `{"name":${JSON.stringify(name)},"payload":${typedJSON("The payload", payload)}}`;
      if (!sent.has(body)) sent.set(body, randomText() + randomText());
      answered(await post(runPath(run.uid, kind), body, { "Idempotency-Key": sent.get(body) }), () => sent.delete(body));
    },
  });
}

const signal = (run, done) => send(run, "signal", { title: "Send a signal", text: "It is stored, and kept until the run receives it." }, () => done());

const update = (run, done) => send(run, "update", { title: "Send an update", text: "It is stored, and the run's answer is shown here." }, (answer, forget) => {
  done();
  const cause = answer.error && `${answer.error.code}: ${answer.error.message}`;
  if (answer.outcome === "pending" || answer.outcome === "stalled") {
    throw new Error(`It is stored, but ${cause ? `the run is stalled (${cause})` : "not answered yet"}. Send it unchanged to wait again: it is delivered only once.`);
  }
  forget();
  if (answer.outcome !== "replied") throw new Error(answer.outcome === "refused" ? `The workflow refused. ${cause}` : cause);
  show(h("div", { id: "reply" }, h("h2", {}, "The run's reply"), json(answer.reply)));
});

function show(content) {
  const dialog = h("dialog", { onclose: () => dialog.remove() }, h("form", {}, content,
    h("footer", {}, h("button", { type: "button", onclick: () => dialog.close() }, "Close"))));
  document.body.append(dialog);
  dialog.showModal();
}

const startAgain = (run, done) => ask({
  title: "Start this uid again?", text: "A new run takes the uid. This one can still be read, as its previous run.", verb: "Start again",
  fields: field("Arguments, as JSON", h("textarea", { name: "typed", rows: 6, spellcheck: "false" }, JSON.stringify(run.arguments, null, 2))),
  submit: ({ typed }) => {
    const start = JSON.stringify({ workflow: run.workflow, task_uid: run.uid, queue: run.queue, again: true });
    return post("workflows", `${start.slice(0, -1)},"arguments":${typedJSON("The text", typed)}}`).then(done);
  },
});

const stop = (verb, text) => (run, done) => ask({
  title: `${verb} this run?`, text: `${text} This can't be undone.`, verb: `${verb} the run`, danger: true,
  fields: reasonField(),
  submit: ({ reason }) => post(runPath(run.uid, verb.toLowerCase()), JSON.stringify({ reason })).then(done),
});

function fork(run) {
  const steps = [...new Set(run.steps.filter((step) => step.kind === "step").map((step) => step.name))];
  ask({
    title: "Fork this run", verb: "Fork",
    text: "A new run keeps what this one recorded before a step, and does that step and all later ones again, even those that run at most once.",
    fields: [
      field("From", h("select", { name: "step" }, h("option", { value: "" }, "the beginning"),
        steps.map((value) => h("option", { value, selected: value === run.error?.step }, value)))),
      field("The new run's uid", h("input", { name: "task_uid", required: true, value: `${run.uid}-fork-${randomText()}` })),
      reasonField(),
    ],
    async submit(form) {
      const forked = await post(runPath(run.uid, "fork"), JSON.stringify(form));
      location.hash = address("run", { uid: forked.uid });
    },
  });
}

const command = (verb, text) => (run, done) => ask({
  title: `${verb} this run?`, text, verb, fields: reasonField(),
  submit: (form) => post(runPath(run.uid, verb.toLowerCase()), JSON.stringify(form)).then(done),
});

const retryFailed = (run, done) => ask({
  title: "Retry this run?", text: "The failures that ended it are done again. What succeeded, and failures that it handled, are not.", verb: "Retry",
  fields: [
    field("Redo", h("textarea", { name: "names", rows: 2, spellcheck: "false" }),
      "Only if a retry is refused for want of them: the failures to do again, one on each line."),
    h("label", { class: "check" }, h("input", { type: "checkbox", name: "none" }), "Redo nothing, and only replay it"),
    reasonField(),
  ],
  async submit({ names, none, reason }) {
    const redo = names.split(/\r?\n/).filter((name) => name.trim());
    if (none && redo.length > 0) throw new Error("Name what to redo, or choose nothing, but not both.");
    await post(runPath(run.uid, "retry"), JSON.stringify({ reason, redo: none || redo.length > 0 ? redo : undefined }));
    done();
  },
});

// updates is whether the run is known to take any, and restarts whether the server starts a uid again.
export function actions(run, { updates, restarts }, done) {
  const open = !run.ended_at;
  const offered = {
    Signal: open && signal,
    Update: open && updates && update,
    Pause: open && !run.paused && !run.cancel && command("Pause", "It finishes the step that it is in, and begins no other. Its timers and its deadline still count."),
    Resume: open && run.paused && command("Resume", "It goes on from where it was paused."),
    Retry: run.stalled
      ? command("Retry", "It is replayed, and repeats nothing that it recorded. If the cause is still there, it stalls again.")
      : run.status === "failed" && retryFailed,
    Accept: run.stalled?.acceptable && command("Accept", "It goes on with the changed code, despite the doubt. What the code does in place of a recorded step is done anew, so work may be repeated."),
    Fork: fork,
    "Start again": !open && restarts && !run.parent && !/~[0-9a-f-]{36}$/.test(run.uid) && startAgain,
    Cancel: open && !run.cancel && stop("Cancel", "Its step is interrupted, it cleans up, and it ends cancelled."),
    Terminate: open && stop("Terminate", "It ends cancelled at once, and none of its clean-up runs. Its children are cancelled."),
  };
  // The buttons outlive the state that they were drawn for.
  const latest = () => get(runPath(run.uid), {}).catch(() => run);
  return Object.entries(offered).filter(([, act]) => act).map(([name, act]) =>
    h("button", { id: name.toLowerCase().replace(" ", "-"), onclick: async () => act(await latest(), done) }, name));
}
