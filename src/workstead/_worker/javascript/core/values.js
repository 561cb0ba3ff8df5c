// Copy a value as plain JSON data, and refuse what JSON.stringify would quietly turn into something else.

const DEEPEST = 200;
const ADVICE = {
  BigInt: "Convert it with String() or Number().",
  Map: "Convert it with Object.fromEntries().",
  Set: "Convert it with Array.from().",
  Promise: "Await it first.",
  Error: "Use its message.",
};
const tagOf = Function.prototype.call.bind(Object.prototype.toString);

internal.plain = (root, subject, allowsBytes) => {
  const path = [];
  const parents = new Set();

  function refuse(what, advice = "") {
    const steps = path.map((key) => (/^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`));
    const place = path.length ? ` at ${steps.join("").slice(0, 200)}` : "";
    throw new TypeError(`${subject} must be JSON, but has ${what}${place}. ${advice}`.trimEnd());
  }

  function member(value, key) {
    path.push(key);
    const copied = copy(value, key);
    path.pop();
    return copied;
  }

  function copy(value, key) {
    if (typeof value === "object" && value !== null) {
      if (allowsBytes && value instanceof Uint8Array) return value;
      if (value instanceof Date && Number.isNaN(value.getTime())) refuse("an invalid Date");
      if (value instanceof Number || value instanceof String || value instanceof Boolean) value = value.valueOf();
      else if (typeof value.toJSON === "function") value = value.toJSON(String(key));
    }
    switch (typeof value) {
      case "number":
        return Number.isFinite(value) ? value : refuse(value, "Use null or a string.");
      case "bigint":
        return refuse("a BigInt", ADVICE.BigInt);
      case "function":
      case "symbol":
        return refuse(`a ${typeof value}`);
      case "object":
        return value === null ? null : copyObject(value);
      default:
        return value;
    }
  }

  function copyObject(value) {
    if (parents.has(value)) refuse("a cycle");
    if (parents.size >= DEEPEST) refuse(`more than ${DEEPEST} levels of nesting`);
    parents.add(value);
    let copied;
    if (Array.isArray(value)) {
      copied = Object.setPrototypeOf([], null); // beyond the reach of a toJSON on Array.prototype
      for (let index = 0; index < value.length; index++) copied[index] = member(value[index], index);
    } else {
      const tag = tagOf(value).slice(8, -1);
      const keys = Object.keys(value);
      const isList = Symbol.iterator in value || Symbol.asyncIterator in value;
      if (isList || tag in ADVICE || (tag !== "Object" && keys.length === 0)) {
        const kind = tag === "Object" ? (value.constructor?.name ?? tag) : tag;
        refuse(`${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}`, ADVICE[tag] ?? (isList ? ADVICE.Set : ""));
      }
      copied = { __proto__: null };
      for (const key of keys) copied[key] = key === "\0bytes" ? refuse("a reserved key") : member(value[key], key);
    }
    parents.delete(value);
    return copied;
  }

  return copy(root, "");
};
