// Keeps updates from getting in the reader's way. Preact changes elements in place, but a row that
// moves would still lose the focus, or slip from under a click.

import { options } from "../preact/preact.js";

// A menu or a drag can swallow the pointer's release.
const longestPress = 3000;

let released = Promise.resolve(), release = () => {};

addEventListener("pointerdown", () => {
  release();
  released = new Promise((resolve) => {
    release = resolve;
    setTimeout(resolve, longestPress);
  });
}, true);

// The click comes after pointerup, so the release waits a turn.
for (const end of ["pointerup", "pointercancel", "input"]) addEventListener(end, () => setTimeout(release), true);

options.debounceRendering = async (draw) => {
  await released;
  const focused = document.activeElement, row = focused.parentElement, place = [...(row?.children ?? [])].indexOf(focused);
  draw();
  if (document.activeElement !== document.body) return;
  // A button that has gone, as Pause does for Resume, leaves the focus to the one in its place.
  const heir = focused.isConnected ? focused : focused.matches("button[name]") && row.children[Math.min(place, row.children.length - 1)];
  if (heir) heir.focus({ preventScroll: true });
};
