// What every page may ask of the frame:
//   has(ability), may(scope, ability?)   what the engine can do, and whether this caller may have it done
//   catalog, encrypted, outage           the workflows, whether their values are hidden, and why nothing can be read
//   openDialog(element), showRefusal(text)

import { useContext } from "../preact/hooks.js";
import { createContext } from "../preact/preact.js";

export const Console = createContext();

export const useConsole = () => useContext(Console);

export function permissions({ scopes, abilities } = {}) {
  const has = (ability) => Boolean(abilities?.includes(ability));
  return { has, may: (scope, ability) => Boolean(scopes?.includes(scope)) && (!ability || has(ability)) };
}
