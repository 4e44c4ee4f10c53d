// The buttons of a schedule, and the dialogs that they open.

import { ask, field, randomText } from "./actions.js";
import { post } from "./api.js";
import { address, h } from "./dom.js";

// As in runPath, a newline keeps "." and ".." from being taken for folders.
const send = ({ name }, verb, body) => post(`schedules/${encodeURIComponent(name.replace(/^\.\.?$/, "$&\n"))}/${verb}`, JSON.stringify(body));

const reason = () => field("Reason", h("input", { name: "reason", autocomplete: "off" }), "It is kept with the schedule.");
const overlap = () => field("Overlap", h("select", { name: "overlapping" },
  h("option", { value: "" }, "as the schedule's policy says"), h("option", { value: "yes" }, "whatever else is running")));
const moment = (label, name) => field(label, h("input", { name, required: true, autocomplete: "off", placeholder: "2026-03-02T08:00:00Z" }));
const withOverlap = (form) => ({ ...form, overlapping: Boolean(form.overlapping) });

const command = (verb, text) => (schedule) =>
  ask({ title: `${verb} this schedule?`, text, verb, fields: reason(), submit: (form) => send(schedule, verb.toLowerCase(), form) });

const trigger = (schedule) => ask({
  title: "Trigger this schedule", text: "It starts one run now.", verb: "Trigger",
  fields: [field("The run's uid", h("input", { name: "task_uid", required: true, value: `${schedule.name}@${randomText()}` })), overlap(), reason()],
  async submit(form) {
    location.hash = address("run", { uid: (await send(schedule, "trigger", withOverlap(form))).uid });
  },
});

const backfill = (schedule) => ask({
  title: "Backfill this schedule", text: "Each past tick in the range that has no run gets one.", verb: "Backfill",
  fields: [moment("From", "from"), moment("To", "to"), overlap(), reason()],
  submit: (form) => send(schedule, "backfill", withOverlap(form)),
});

export function scheduleActions(schedule) {
  const offered = {
    Pause: (!schedule.paused || schedule.backfill) && command("Pause", "Its ticks are dropped until it is resumed, and any backfill ends. Its runs go on."),
    Resume: schedule.paused && command("Resume", "It goes on from its next tick."),
    Trigger: trigger,
    Backfill: backfill,
  };
  return Object.entries(offered).filter(([, act]) => act).map(([name, act]) =>
    [h("button", { class: name.toLowerCase(), onclick: () => act(schedule) }, name), " "]);
}
