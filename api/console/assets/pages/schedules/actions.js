// The buttons of a schedule, and the dialogs that they open.

import { pathOf, post, randomText, send } from "../../core/api.js";
import { address, go } from "../../core/route.js";
import { buttons, checkbox, Dialog, field, input, options, reasonField } from "../../parts/dialog.js";
import { useWorkflowFields } from "../../parts/start.js";
import { h } from "../../preact/preact.js";

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const order = (schedule, verb, body) => post(pathOf("schedules", schedule.name, verb), body);
const reason = () => reasonField("the schedule");
const overlap = () => checkbox("overlapping", "Start even if an earlier run is still open");
const withOverlap = (form) => ({ ...form, overlapping: Boolean(form.overlapping) });
const moment = (label, name) => field(label, input(name, { type: "datetime-local", required: true }), `In ${ownZone}.`);

const command = (schedule, verb, text) => () => h(Dialog, {
  title: `${verb} ${schedule.name}?`, text, verb, submit: async (form) => void await order(schedule, verb.toLowerCase(), form),
}, reason());

const trigger = (schedule) => () => h(Dialog, {
  title: `Trigger ${schedule.name}`, text: "It starts one run now.", verb: "Trigger",
  submit: async (form) => go(address("run", { uid: (await order(schedule, "trigger", withOverlap(form))).uid })),
}, field("The run's uid", input("task_uid", { required: true, defaultValue: `${schedule.name}@${randomText()}` })), overlap(), reason());

const backfill = (schedule) => () => h(Dialog, {
  title: `Backfill ${schedule.name}`, text: "Each past tick in the range that has no run gets one.", verb: "Backfill",
  submit: async (form) => void await order(schedule, "backfill", { ...withOverlap(form), from: new Date(form.from), to: new Date(form.to) }),
}, moment("From", "from"), moment("To", "to"), overlap(), reason());

const remove = (schedule) => () => h(Dialog, {
  title: `Delete ${schedule.name}?`, text: "Its runs go on. A program that declares this schedule stores it again when it next starts.", verb: "Delete", danger: true,
  submit: async () => void await send("DELETE", pathOf("schedules", schedule.name)),
});

export const scheduleButtons = (schedule, { may }) => may("repair", "schedule") && buttons({
  Pause: (!schedule.paused || schedule.backfill) && command(schedule, "Pause", "Its ticks are dropped until it is resumed, and any backfill ends. Its runs go on."),
  Resume: schedule.paused && command(schedule, "Resume", "It goes on from its next tick."),
  Trigger: trigger(schedule),
  Backfill: backfill(schedule),
  Delete: may("repair", "edit_schedules") && remove(schedule),
});

export function NewScheduleDialog() {
  const { choice, argumentFields, bodyOf } = useWorkflowFields();
  return h(Dialog, { title: "New schedule", verb: "Create", submit: async (form) => void await post("schedules", bodyOf(form)) },
    field("Name", input("name", { required: true })),
    field("Cron", input("cron", { required: true, placeholder: "0 3 * * *" }), "Minute, hour, day of the month, month and day of the week."),
    field("Time zone", input("time_zone", { required: true, defaultValue: ownZone })),
    field("While its previous run is open", h("select", { name: "overlap" }, options(["skip", "wait", "allow"])), "A tick is dropped, waits for that run, or starts all the same."),
    choice, argumentFields);
}
