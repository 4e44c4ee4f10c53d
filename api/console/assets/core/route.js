// The address's fragment holds the page and all that was chosen on it, so that links and Back work.

import { useLayoutEffect, useState } from "../preact/hooks.js";
import { queryOf } from "./api.js";
import { notePlace, returnTo } from "./place.js";
import { refreshAll } from "./read.js";
import { keepToken, tokenIn } from "./token.js";

export const address = (page, query = {}) => `#/${page}?${queryOf(query)}`.replace(/\?$/, "");

// go adds an entry to the history, or with replace amends the present one.
export const go = (hash, { replace = false } = {}) => location[replace ? "replace" : "assign"](hash);

function readRoute() {
  if (tokenIn(location.hash)) {
    keepToken(tokenIn(location.hash));
    history.replaceState(null, "", address("runs"));
    refreshAll();
  }
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: page || "runs", query: new URLSearchParams(query), entry: history.state.entry };
}

const subjectOf = ({ page, query }) => `${page} ${query.get("uid")}`;

export function useRoute() {
  const [route, setRoute] = useState(readRoute);
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    let shown = route;
    addEventListener("hashchange", () => {
      const left = shown;
      notePlace(left.entry);
      setRoute(shown = readRoute());
      if (returnTo(shown.entry)) return;
      const elsewhere = subjectOf(left) !== subjectOf(shown);
      if (elsewhere) document.querySelector("main").focus({ preventScroll: true });
      if (elsewhere || left.query.getAll("cursor").length !== shown.query.getAll("cursor").length) scrollTo(0, 0);
    });
  }, []);
  return route;
}
