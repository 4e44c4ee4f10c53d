// JSON whose numbers keep all their digits.

// exact is false in a browser that can't keep them.
export const exact = Boolean(JSON.rawJSON);

// A number that a double would change keeps its text, which JSON.stringify writes back as it was.
function keepDigits(_, value, context) {
  return exact && typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
}

export const parse = (text) => JSON.parse(text, keepDigits);

export const pretty = (value) => JSON.stringify(value, null, 2) ?? "null";

// withRaw writes an object that has one more key, whose value is JSON text and is sent as it was typed.
export const withRaw = (object, key, text) => `${JSON.stringify({ ...object, [key]: 0 }).slice(0, -2)}${text}}`;
