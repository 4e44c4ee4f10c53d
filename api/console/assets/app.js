// The frame around every page: who is signed in, whether the server answers, and the one dialog.

import { get, readiness } from "./core/api.js";
import { Console, permissions } from "./core/context.js";
import { refreshAll, useRead } from "./core/read.js";
import { useRoute } from "./core/route.js";
import "./core/steady.js";
import { BulkPage } from "./pages/bulk.js";
import { ExecutorsPage } from "./pages/executors.js";
import { FailuresPage } from "./pages/failures.js";
import { QueuesPage } from "./pages/queues.js";
import { RunPage } from "./pages/run/page.js";
import { RunsPage } from "./pages/runs/page.js";
import { SchedulesPage } from "./pages/schedules/page.js";
import { SignInPage } from "./pages/sign-in.js";
import { notice } from "./parts/basics.js";
import { useEffect, useLayoutEffect, useState } from "./preact/hooks.js";
import { h, render } from "./preact/preact.js";

const pages = new Map([
  ["runs", { Page: RunsPage, title: "Runs" }],
  ["failures", { Page: FailuresPage, title: "Failures" }],
  ["queues", { Page: QueuesPage, title: "Queues" }],
  ["executors", { Page: ExecutorsPage, title: "Executors" }],
  ["schedules", { Page: SchedulesPage, title: "Schedules" }],
  ["bulk", { Page: BulkPage, title: "Bulk", needs: "bulk" }],
]);

function pageOf({ page, query }) {
  const uid = query.get("uid");
  if (page === "run" && uid?.trim()) return { Page: RunPage, title: uid, tab: "runs", key: uid, query };
  return pages.has(page) ? { ...pages.get(page), tab: page, query } : { ...pages.get("runs"), tab: "runs", query: new URLSearchParams() };
}

// useOutage says why the pages can't be kept up to date, if so. It asks readyz, which answers within
// seconds, because a page's own read waits for the database far longer.
function useOutage() {
  const { data, error } = useRead(readiness, [], { every: 1500, evenIfSlow: true });
  const outage = error?.message ?? (data?.parts.database.ready === false ? `The database is unavailable: ${data.parts.database.detail}` : null);
  const down = Boolean(outage);
  useEffect(() => (down ? refreshAll : undefined), [down]);
  return outage;
}

function App() {
  const route = useRoute(), { Page, title, tab, key, query } = pageOf(route);
  const outage = useOutage();
  const session = useRead((signal) => get("session", {}, signal), []);
  const refused = [401, 403].includes(session.error?.status) ? session.error : null;
  const { data: operations } = useRead((signal) => get("operations", {}, signal), [], { every: 15_000, when: session.data && !refused });
  const [dialog, openDialog] = useState(null), [refusal, showRefusal] = useState(null);

  useLayoutEffect(() => {
    document.title = `${title} · Durable`;
    showRefusal(null);
  }, [title, tab]);
  // A dialog acts on what the page showed when it opened, so it must not outlast that filter.
  useLayoutEffect(() => openDialog(null), [route]);

  const context = { ...permissions(session.data), catalog: operations?.catalog ?? [], encrypted: operations?.encrypted, outage, openDialog, showRefusal };
  return h(Console.Provider, { value: context },
    header(tab, refused ? null : session.data, connection(outage, refused, session.data)),
    h("main", { tabIndex: -1 },
      outage && h("div", { id: "problem", class: "notice failed", role: "alert" }, outage, " What is shown may be out of date."),
      refusal && h("div", { id: "refusal", class: "notice failed dismissible", role: "alert" },
        h("p", {}, refusal), h("button", { onClick: () => showRefusal(null) }, "Dismiss")),
      operations?.encrypted && h("div", { id: "encrypted" }, notice("waiting", h("strong", {}, "Values are encrypted."),
        " This console lacks the program's codec, so it can't show them, start a run or send a signal.")),
      refused ? h(SignInPage, { refused }) : session.data && h(Page, { key, query }),
      !refused && !session.data && !outage && session.error && notice("failed", session.error.message)),
    dialog);
}

function connection(outage, refused, session) {
  if (outage) return ["failed", "Retrying"];
  if (refused) return ["cancelled", "Not signed in"];
  return session ? ["completed", "Live"] : ["cancelled", "Connecting"];
}

function header(tab, session, [tone, state]) {
  return h("header", { class: "top" },
    h("button", { class: "skip", onClick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h("a", { class: "brand", href: "#/runs" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "Durable"),
    h("nav", {}, [...pages].filter(([, { needs }]) => !needs || session?.abilities.includes(needs))
      .map(([name, { title }]) => h("a", { href: `#/${name}`, "aria-current": name === tab ? "page" : null }, title))),
    h("span", { class: "session" }, session && h("span", { id: "caller" }, session.caller), h("span", { id: "live", class: tone, role: "status" }, state)));
}

render(h(App), document.querySelector("#app"));
