// Follows one of a run's streams.

import { events, runPath, sentence } from "../../core/api.js";
import { count, problem } from "../../parts/basics.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../../preact/hooks.js";
import { h } from "../../preact/preact.js";

const reconnectPause = 1500;
const keptItems = 500, longestItem = 2000;

function useVisible() {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const note = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", note);
    return () => document.removeEventListener("visibilitychange", note);
  }, []);
  return visible;
}

// useStream folds a stream's items, each an offset and its JSON text, into a value. It resumes where a connection broke off,
// and gives its connection up while the tab is hidden.
export function useStream(run, name, fold, initial) {
  const [value, setValue] = useState(initial), [error, setError] = useState();
  const offset = useRef(0), visible = useVisible();
  useEffect(() => {
    if (!visible) return undefined;
    const following = new AbortController();
    let timer;
    async function follow() {
      let batches = 0;
      for await (const batch of events(`${runPath(run.uid, "streams", name)}?after=${offset.current}`, following.signal)) {
        const items = batch.filter((event) => event.id).map((event) => ({ offset: Number(event.id), text: event.data }));
        offset.current = items.at(-1)?.offset ?? offset.current;
        setValue((before) => fold(before, items));
        if (batch.at(-1)?.event === "error") throw Object.assign(new Error(sentence(JSON.parse(batch.at(-1).data).detail)), { status: 409 });
        // The first may be only the server's greeting, which comes before an error too.
        if (batches++ > 0 || batch.length > 0) setError();
        if (batch.at(-1)?.event === "end") return true;
      }
      return false;
    }
    async function keepFollowing() {
      // A broken connection is no news of its own: the frame tells of an outage.
      const ended = await follow().catch((failure) => void setError(failure.status && failure));
      if (!ended && !following.signal.aborted) timer = setTimeout(keepFollowing, reconnectPause);
    }
    keepFollowing();
    return () => {
      following.abort();
      clearTimeout(timer);
    };
  }, [visible, Boolean(run.ended_at)]);
  return { value, error };
}

// Tail is a box that stays scrolled to its end, unless the reader has scrolled up.
export function Tail({ label, children }) {
  const box = useRef(), atEnd = useRef(true);
  useLayoutEffect(() => void (atEnd.current && box.current.scrollTo({ top: box.current.scrollHeight })));
  function onScroll({ target }) {
    atEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
  }
  return h("div", { ref: box, class: "tail", tabIndex: 0, role: "group", "aria-label": label, onScroll }, children);
}

const shortened = ({ offset, text }) => ({ offset, text: text.length > longestItem ? `${text.slice(0, longestItem)}… (${text.length.toLocaleString()} characters)` : text });

const keepLatest = ({ items, total }, added) => ({ items: [...items, ...added.slice(-keptItems).map(shortened)].slice(-keptItems), total: total + added.length });

export function Stream({ run, name }) {
  const { value: { items, total }, error } = useStream(run, name, keepLatest, { items: [], total: 0 });
  return [
    problem(error),
    h(Tail, { label: name }, items.map(({ offset, text }) => h("p", { key: offset, class: "item mono" }, text))),
    !error && h("p", { class: "footnote" }, total > items.length && `The latest ${items.length} of `, count(total, "item"), !run.ended_at && ", live"),
  ];
}
