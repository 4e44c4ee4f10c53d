// Remembers where the reader was in each entry of the history. The browser's own memory is of no use,
// because a page is empty until its data has come.

const patience = 3000;
const places = new Map();
let returning;

// notePlace keeps the scroll positions of the window and of each box that has an id, and the link that has the focus.
export function notePlace(entry) {
  returning?.abort();
  const boxes = [...document.querySelectorAll(".scroll[id]")].map((box) => [`#${box.id}`, box]);
  places.set(entry, {
    scrolled: [[":root", document.documentElement], ...boxes].map(([selector, box]) => ({ selector, top: box.scrollTop, left: box.scrollLeft })),
    link: document.activeElement.closest("main a")?.getAttribute("href"),
  });
}

// returnTo holds an entry's place while its page fills, until the reader moves. It reports whether the entry has a place.
export function returnTo(entry) {
  const place = places.get(entry);
  if (!place) return false;
  const { signal } = returning = new AbortController();
  const stop = returning.abort.bind(returning);
  for (const moved of ["wheel", "pointerdown", "keydown"]) addEventListener(moved, stop, { signal, passive: true });
  setTimeout(stop, patience);
  requestAnimationFrame(function restore() {
    if (signal.aborted) return;
    for (const { selector, top, left } of place.scrolled) document.querySelector(selector)?.scrollTo(left, top);
    if (place.link) document.querySelector(`main a[href="${CSS.escape(place.link)}"]`)?.focus({ preventScroll: true });
    requestAnimationFrame(restore);
  });
  return true;
}
