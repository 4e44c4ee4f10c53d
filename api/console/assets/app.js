// Chooses the page from the address's fragment, and keeps it up to date.

import { tickClocks } from "./format.js";
import { executorsPage, schedulesPage } from "./fleet.js";
import { queuesPage } from "./queues.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { takeTokenFromLink } from "./session.js";

// A page is a function of the query and of `refresh`. It returns its element, its title, and `load`,
// which reads the server and redraws.
const pages = new Map(Object.entries({ runs: runsPage, run: runPage, queues: queuesPage, executors: executorsPage, schedules: schedulesPage }));

const problem = document.querySelector("#problem");
const live = document.querySelector("#live");
let page, loading, timer;

function navigate() {
  takeTokenFromLink();
  const [, wanted, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const name = pages.has(wanted) ? wanted : "runs";
  document.querySelector("dialog")?.close();
  page = pages.get(name)(new URLSearchParams(query), refresh);
  document.title = `${page.title} · Durable`;
  document.querySelector("main").replaceChildren(page.element);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#/${name}`) ? "page" : null;
  }
  problem.hidden = true;
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  const began = performance.now();
  const failure = await page.load(signal).then(() => null, (error) => error);
  if (signal.aborted) return;

  problem.hidden = !failure;
  problem.textContent = failure?.message ?? "";
  live.textContent = failure ? "Retrying" : "Live";
  live.className = failure ? "failed" : "completed";
  // A slow answer is asked for less often, so that an open tab never keeps the database busy.
  const pause = Math.min(30_000, Math.max(page.every ?? 2000, 5 * (performance.now() - began)));
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(tickClocks, 1000);
navigate();
