// Asks for a JSON value: with a field for each key if a schema names them, and otherwise as text.

import { parse, pretty } from "../core/json.js";
import { describeTypes, typesOf } from "../core/schema.js";
import { useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";
import { segments } from "./basics.js";
import { field, options } from "./dialog.js";

// A workflow would read an untouched form as a real answer, such as a refusal.
const allBlank = "Every field is blank. To send an empty object all the same, choose JSON.";

const realTypes = (schema) => typesOf(schema).filter((type) => type !== "null");
const isText = (schema) => realTypes(schema).join() === "string";

function parsed(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

// What is typed for a key is its text if it is a string, and otherwise its JSON. A blank one is left out.
function compose(properties, typed) {
  const members = Object.keys(properties).filter((key) => typed.get(key)?.trim())
    .map((key) => `  ${JSON.stringify(key)}: ${isText(properties[key]) ? JSON.stringify(typed.get(key)) : typed.get(key).trim()}`);
  return members.length > 0 ? `{\n${members.join(",\n")}\n}` : "{}";
}

// split is the reverse of compose. It returns null for JSON that the fields could not hold without loss.
function split(properties, text) {
  const value = parsed(text.trim() || "{}");
  if (value?.constructor !== Object) return null;
  const fits = ([key, item]) => Object.hasOwn(properties, key) && (!isText(properties[key]) || (typeof item === "string" && item.trim()));
  const entries = Object.entries(value);
  return entries.every(fits) ? new Map(entries.map(([key, item]) => [key, isText(properties[key]) ? item : pretty(item)])) : null;
}

// complaint, if there is one, is about the whole form.
function keyField(key, schema, { required, value, complaint, onType }) {
  const kind = describeTypes(realTypes(schema));
  const choices = schema.enum?.map((choice) => (isText(schema) ? choice : JSON.stringify(choice))) ?? (kind === "true or false" && ["true", "false"]);
  const fits = isText(schema) || !value.trim() || parsed(value) !== undefined;
  const check = (control) => control?.setCustomValidity(complaint || (fits ? "" : `${key} must be ${kind || "a value"}, in JSON.`));
  const shared = { "data-key": key, required, value, ref: check, onInput: (event) => onType(event.target.value) };
  const control = choices ? h("select", shared, options(["", ...choices])) : h("textarea", { ...shared, rows: 1, spellcheck: false });
  return field(key, control, [schema.description, !choices && (kind || "any JSON, with text in quotes"), required && "required"].filter(Boolean).join(" · "));
}

// JSONField gives its form the JSON text under name.
export function JSONField({ label, name, schema, initial = "" }) {
  const properties = schema?.properties ?? {}, hasKeys = Object.keys(properties).length > 0;
  // typed is null while the value is edited as text.
  const [typed, setTyped] = useState(() => (hasKeys ? split(properties, initial) : null));
  const [text, setText] = useState(initial);
  const asFields = typed ?? (hasKeys ? split(properties, text) : null), asText = typed ? compose(properties, typed) : text;
  const isRequired = (key) => Boolean(schema.required?.includes(key));
  function showText() {
    setText(asText);
    setTyped(null);
  }
  return h("fieldset", {},
    h("legend", {}, label),
    hasKeys && segments([
      ["Fields", typed, { "aria-disabled": !asFields, title: asFields ? null : "The fields can't hold this JSON.", onClick: () => setTyped(asFields) }],
      ["JSON", !typed, { name: "as-json", onClick: showText }],
    ]),
    typed ? [
      Object.entries(properties).sort(([a], [b]) => isRequired(b) - isRequired(a)).map(([key, property], index) => keyField(key, property, {
        required: isRequired(key), value: typed.get(key) ?? "", complaint: index === 0 && asText === "{}" && allBlank,
        onType: (value) => setTyped((before) => new Map(before).set(key, value)),
      })),
      h("small", {}, "A blank field is left out."),
      h("input", { type: "hidden", name, value: asText }),
    ] : [
      h("textarea", { name, "aria-label": `${label}, as JSON`, class: "tall", spellcheck: false, value: text, onInput: (event) => setText(event.target.value) }),
      h("small", {}, `JSON${realTypes(schema).length > 0 ? `: ${describeTypes(realTypes(schema))}` : ""}`),
    ]);
}
