// Writes times and lengths of time.

import { h } from "./dom.js";

export function duration(ms) {
  const seconds = Math.floor(ms / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 10) return `${Number((ms / 1000).toFixed(1))} s`;
  if (minutes < 1) return `${seconds} s`;
  const pair = (large, unit, small, smallUnit) => `${large} ${unit}${small ? ` ${small} ${smallUnit}` : ""}`;
  if (hours < 1) return pair(minutes, "min", seconds % 60, "s");
  return hours < 48 ? pair(hours, "h", minutes % 60, "min") : pair(Math.floor(hours / 24), "d", hours % 24, "h");
}

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const dateTime = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

function relative(time) {
  const ms = Date.now() - Date.parse(time), length = Math.abs(ms);
  if (length < 1000) return "now";
  const unit = length < 60_000 ? 1000 : 60_000;
  const text = duration(Math.floor(length / unit) * unit);
  return ms > 0 ? `${text} ago` : `in ${text}`;
}

// clock shows how far a time is from now, and goes on doing so.
export const clock = (time) => h("time", { datetime: time, title: dateTime(time) }, relative(time));

export function tickClocks() {
  for (const element of document.querySelectorAll("time")) {
    const text = relative(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}
