// Calls the API, which is served beside the page.

import { credential } from "./session.js";

const root = "api/durable/v1/";
const timeout = 60_000;

// exact is false in a browser that can't keep a number's digits.
export const exact = Boolean(JSON.rawJSON);

// A number that a double would change keeps its text, which JSON.stringify writes back as it was.
function keepDigits(_, value, context) {
  return exact && typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
}

async function call(path, { signal, ...options }) {
  let response, text;
  try {
    response = await fetch(root + path, { ...options, headers: { ...options.headers, ...credential() }, signal: AbortSignal.any([AbortSignal.timeout(timeout), signal].filter(Boolean)) });
    text = await response.text();
  } catch {
    throw new Error("The server did not answer.");
  }
  const isJSON = response.headers.get("Content-Type")?.includes("json");
  const body = isJSON ? JSON.parse(text, keepDigits) : null;
  if (response.ok && body) return body;
  const detail = body?.detail ?? `the server answered ${response.status}, and not in JSON`;
  throw Object.assign(new Error(detail.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase())), { status: response.status });
}

export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();

export const get = (path, query, signal) => call(`${path}?${queryOf(query)}`, { signal });

// body is JSON text, so that what a person typed is sent digit for digit.
export const post = (path, body = "{}", headers = {}) => call(path, { method: "POST", body, headers: { "Content-Type": "application/json", ...headers } });

// The server ignores a newline after a uid. Without it, the browser would take "." and ".." for folders.
export const runPath = (uid, verb) => `workflows/${encodeURIComponent(uid.replace(/^\.\.?$/, "$&\n"))}${verb ? `/${verb}` : ""}`;

// unlessUnsupported gives null for what this engine can't answer.
export const unlessUnsupported = (answer) => answer.catch((error) => (error.status === 501 ? null : Promise.reject(error)));

let operations;

// abilities says what the server can start, and how. It is read once.
export async function abilities(signal) {
  operations ??= await get("operations", {}, signal);
  return { catalog: operations.catalog, restarts: operations.restarts };
}

export const workflows = async (signal) => (await abilities(signal)).catalog;
