// Writes times and lengths of time.

import { now } from "../core/clock.js";
import { useEffect, useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";

export function duration(ms) {
  const seconds = Math.floor(ms / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 10) return `${Number((ms / 1000).toFixed(1))} s`;
  if (minutes < 1) return `${seconds} s`;
  const pair = (large, unit, small, smallUnit) => `${large} ${unit}${small ? ` ${small} ${smallUnit}` : ""}`;
  if (hours < 1) return pair(minutes, "min", seconds % 60, "s");
  return hours < 48 ? pair(hours, "h", minutes % 60, "min") : pair(Math.floor(hours / 24), "d", hours % 24, "h");
}

export const took = (run) => run.ended_at && duration(Date.parse(run.ended_at) - Date.parse(run.created_at));

const withZone = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

export const dateTime = (time) => withZone.format(new Date(time));

function relative(time) {
  const ms = now() - Date.parse(time), length = Math.abs(ms);
  if (length < 1000) return "now";
  const unit = length < 60_000 ? 1000 : 60_000;
  const text = duration(Math.floor(length / unit) * unit);
  return ms > 0 ? `${text} ago` : `in ${text}`;
}

const clocks = new Set();
setInterval(() => clocks.forEach((tick) => tick()), 1000);

function Clock({ time }) {
  const [, setText] = useState();
  useEffect(() => {
    const tick = () => setText(relative(time));
    clocks.add(tick);
    return () => clocks.delete(tick);
  }, [time]);
  return h("time", { dateTime: time, title: dateTime(time) }, relative(time));
}

// clock shows how far a time is from now, and goes on doing so.
export const clock = (time) => h(Clock, { time });
