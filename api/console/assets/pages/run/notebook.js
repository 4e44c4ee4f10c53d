// A notebook run's output, cell by cell, as its stream brings it.

import { badge, problem } from "../../parts/basics.js";
import { h } from "../../preact/preact.js";
import { Tail, useStream } from "./stream.js";

const keptOutputs = 100, keptText = 50_000;

export const isNotebookOutput = (workflow, stream) => stream === "output" && Boolean(workflow?.steps) && workflow.name.endsWith("NotebookRunWorkflow");

// nbformat may split a text into a list of lines.
const textOf = (text) => [text ?? ""].flat().join("");

// As in a terminal, a carriage return starts its line again, which is how progress bars are drawn.
const asPrinted = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").split(/\r*\n/).map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");

const latestOf = (text) => (text.length > keptText ? `[earlier text is not shown]\n${text.slice(-keptText / 2)}` : text);

function withOutput(outputs, { output, display_id: display }) {
  const last = outputs.at(-1);
  if (output.output_type !== "stream") return [...outputs, { ...output, display }];
  const continues = last?.output_type === "stream" && last.name === output.name;
  return [...(continues ? outputs.slice(0, -1) : outputs), { ...output, text: latestOf((continues ? last.text : "") + textOf(output.text)) }];
}

// Each type of item changes a map of cells by their index.
const changes = {
  cell: (cell, { number, of, source }) => ({ ...cell, number, of, source, status: undefined }),
  output(cell, item) {
    const outputs = withOutput(cell.outputs, item);
    return { ...cell, outputs: outputs.slice(-keptOutputs), cut: cell.cut || outputs.length > keptOutputs };
  },
  clear: (cell) => ({ ...cell, outputs: [], cut: false }),
  end: (cell, { status }) => ({ ...cell, status: status ?? "" }),
  update: (cell, { display_id: display, output }) => ({ ...cell, outputs: cell.outputs.map((old) => (old.display === display ? { ...old, data: output.data } : old)) }),
};

function foldCells(before, items) {
  const cells = new Map(before);
  for (const item of items.map(({ text }) => JSON.parse(text)).filter(({ type }) => Object.hasOwn(changes, type))) {
    for (const index of item.type === "update" ? cells.keys() : [item.cell]) cells.set(index, changes[item.type](cells.get(index) ?? { outputs: [] }, item));
  }
  return cells;
}

// Only text and pictures are shown. A notebook's HTML would be a stranger's markup in the operator's page.
function shownOutput(output) {
  if (output.output_type === "stream") return h("pre", { class: output.name === "stderr" ? "error" : null }, asPrinted(output.text));
  if (output.output_type === "error") return h("pre", { class: "error" }, asPrinted(latestOf(output.traceback?.join("\n") || `${output.ename}: ${output.evalue}`)));
  const picture = ["image/png", "image/jpeg"].find((type) => output.data?.[type]), plain = textOf(output.data?.["text/plain"]);
  if (picture) return h("img", { src: `data:${picture};base64,${textOf(output.data[picture]).replace(/\s/g, "")}`, alt: plain || "A picture" });
  return h("pre", {}, latestOf(plain) || `[${Object.keys(output.data ?? {}).join(", ")} is not shown]`);
}

const cellName = ({ number, of }) => (of > 1 ? `Cell ${number} of ${of}` : "Cell");

export function Notebook({ run, name }) {
  const { value, error } = useStream(run, name, foldCells, new Map());
  const cells = [...value], last = cells.at(-1)?.[1];
  const running = !run.ended_at && last?.status === undefined && last;
  const stateOf = (cell) => (cell === running && badge("running")) ||
    { ok: badge("completed"), error: badge("failed") }[cell.status] || badge("cancelled", "unfinished");
  return [
    problem(error),
    h(Tail, { label: "The notebook's output" }, cells.map(([index, cell]) => h("div", { key: index, class: "cell" },
      h("div", { class: "controls" }, h("strong", {}, cellName(cell)), stateOf(cell)),
      cell.source && h("pre", { class: "source" }, cell.source),
      cell.cut && h("small", {}, `Only its latest ${keptOutputs} outputs are shown.`),
      cell.outputs.map(shownOutput)))),
    running && h("p", { id: "running-cell", class: "footnote", role: "status" }, `${cellName(running)} is running.`),
  ];
}
