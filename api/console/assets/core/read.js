// Keeps what a page has read from the server up to date.

import { useLayoutEffect, useRef, useState } from "../preact/hooks.js";

const retryPause = 1000, longestPause = 60_000;
// A read pauses this many times as long as it took, so that an open tab never keeps the database busy.
const restFactor = 8;

const readers = new Set();

// refreshAll has every read start over now.
export const refreshAll = () => readers.forEach((readNow) => readNow());

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

// isPassing is false for a refusal that asking again would only repeat.
export const isPassing = (error) => !error.status || (error.status >= 500 && error.status !== 501);

// useRead calls read with a signal and its previous answer, every so often, and at once when one of its inputs changes.
// It returns data and error. After a change, the earlier data stays until there is an answer, and is marked stale.
// Nothing is read unless `when` is true, and nothing more once `final` holds for an answer.
export function useRead(read, inputs, { every = 2000, evenIfSlow = false, final = () => false, ...options } = {}) {
  const wanted = !("when" in options) || Boolean(options.when), key = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = { read, final, every };

  useLayoutEffect(() => {
    if (!wanted) return undefined;
    let timer, reading, data, tookBefore = 0;
    async function readNow() {
      clearTimeout(timer);
      reading?.abort();
      const { signal } = reading = new AbortController();
      const began = performance.now();
      const outcome = await latest.current.read(signal, data).then((answer) => ({ answer }), (error) => ({ error }));
      if (signal.aborted) return;
      const { answer, error } = outcome, passing = error && isPassing(error);
      if (!passing) data = answer;
      setState({ key, data, error });
      if (!error && latest.current.final(data)) return;

      // One slow answer may have waited out an outage, so it takes two to slow the reads down.
      const took = error ? 0 : performance.now() - began, rest = evenIfSlow ? 0 : restFactor * Math.min(took, tookBefore);
      tookBefore = took;
      timer = setTimeout(() => document.hidden || readNow(), passing ? retryPause : Math.max(latest.current.every, Math.min(rest, longestPause)));
    }
    readers.add(readNow);
    readNow();
    return () => {
      readers.delete(readNow);
      clearTimeout(timer);
      reading.abort();
    };
  }, [key, wanted]);

  if (!wanted) return {};
  return state.key === key ? state : { data: state.data, stale: true };
}

// once is the option of a read whose answer doesn't change.
export const once = { final: () => true };
