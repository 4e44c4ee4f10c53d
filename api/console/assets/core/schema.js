// Checks a form's JSON against what a JSON Schema says of types, keys and choices. The server checks the rest.

const typeNames = {
  string: "text", integer: "a whole number", number: "a number", boolean: "true or false", array: "a list", object: "an object", null: "null",
};

export const typesOf = (schema) => [schema?.type ?? []].flat();

export const describeTypes = (types) => types.map((type) => typeNames[type]).join(" or ");

function hasType(value, type) {
  const actual = (value === null && "null") || (Array.isArray(value) && "array") || typeof value;
  return type === "integer" ? Number.isInteger(value) : type === actual;
}

function* problems(schema, value, path) {
  const types = typesOf(schema);
  if (types.length > 0 && !types.some((type) => hasType(value, type))) {
    yield `${path} must be ${describeTypes(types)}.`;
  } else if (schema?.enum && !schema.enum.some((choice) => JSON.stringify(choice) === JSON.stringify(value))) {
    yield `${path} must be one of ${schema.enum.map((choice) => JSON.stringify(choice)).join(", ")}.`;
  } else if (schema && hasType(value, "array")) {
    for (const [index, item] of value.entries()) yield* problems(schema.items, item, `${path}[${index}]`);
  } else if (schema && hasType(value, "object")) {
    for (const key of schema.required ?? []) if (!Object.hasOwn(value, key)) yield `${path}.${key} is required.`;
    for (const [key, item] of Object.entries(value)) {
      const known = Object.hasOwn(schema.properties ?? {}, key) ? schema.properties[key] : schema.additionalProperties;
      yield* known === false ? [`${path} has no key ${JSON.stringify(key)}.`] : problems(known, item, `${path}.${key}`);
    }
  }
}

// checkedJSON returns the text as it was typed, so that numbers keep their digits, or throws what is wrong with it.
export function checkedJSON(name, typed, schema, blank = "null") {
  const text = typed.trim() || blank;
  let value;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`The text of the ${name} is not JSON: ${error.message}`);
  }
  const [problem] = problems(schema, value, name);
  if (problem) throw new Error(problem);
  return text;
}
