// Calls the API, which is served beside the page. A failure is an Error with the answer's status, if there was an answer.

import { noteAnswer } from "./clock.js";
import { parse } from "./json.js";
import { credential } from "./token.js";

const root = "api/durable/";
const callTimeout = 60_000, readinessTimeout = 6000;

const noAnswer = () => Promise.reject(new Error("The server did not answer."));
const within = (ms, signal) => AbortSignal.any([AbortSignal.timeout(ms), signal].filter(Boolean));
const isJSON = (response) => response.headers.get("Content-Type")?.includes("json");

export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ '])/, (first) => first.toUpperCase());

async function request(path, options) {
  const sentAt = Date.now();
  const response = await fetch(root + path, { ...options, headers: { ...options.headers, ...credential() } }).catch(noAnswer);
  noteAnswer(response, sentAt);
  return response;
}

async function refuse(response) {
  const problem = isJSON(response) && await response.json().catch(noAnswer);
  throw Object.assign(new Error(sentence(problem?.detail ?? `the server answered ${response.status}, and not in JSON.`)), { status: response.status });
}

async function call(path, { signal, ...options }) {
  const response = await request(`v1/${path}`, { ...options, signal: within(callTimeout, signal) });
  return response.ok && isJSON(response) ? response.text().catch(noAnswer) : refuse(response);
}

// queryOf leaves out what is empty, and repeats the name for each value of a list.
export const queryOf = (values) => new URLSearchParams(Object.entries(values)
  .flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one]))).toString();

// getText leaves the answer unparsed, for one that may be megabytes long.
export const getText = (path, signal) => call(path, { signal });

export const get = (path, query, signal) => getText(`${path}?${queryOf(query)}`, signal).then(parse);

// send takes its body as a value, or as JSON text.
export const send = (method, path, body = {}, headers = {}) =>
  call(path, { method, body: typeof body === "string" ? body : JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } }).then(parse);

export const post = (path, body, headers) => send("POST", path, body, headers);

export async function readiness(signal) {
  const response = await request("readyz", { signal: within(readinessTimeout, signal) });
  return isJSON(response) && [200, 503].includes(response.status) ? response.json().catch(noAnswer) : refuse(response);
}

// events yields the Server-Sent Events of a path, as many at a time as have arrived. EventSource couldn't send the token.
export async function* events(path, signal) {
  const response = await request(`v1/${path}`, { signal });
  if (!response.ok) await refuse(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read().catch(noAnswer)).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    yield blocks.map((block) => Object.fromEntries(block.split("\n").map((line) => line.match(/^([^:]*):? ?(.*)$/s).slice(1)))).filter((event) => event.data);
  }
}

// The server ignores a newline after a name. Without it, the browser would take "." and ".." for folders.
export const pathOf = (...segments) => segments.map((segment) => encodeURIComponent(segment.replace(/^\.\.?$/, "$&\n"))).join("/");

export const runPath = (uid, ...below) => pathOf("workflows", uid, ...below);

export const randomText = () => Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");
