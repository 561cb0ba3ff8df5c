// structuredClone.

const { kindOf } = internal;

const ERRORS = { Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const BOXES = { Number, String, Boolean, BigInt };

const refusal = (what) => new DOMException(`${what} could not be cloned.`, "DataCloneError");
const hidden = (target, key, value) => internal.install(target, { [key]: value });

// The copy, still without what it holds.
function shellOf(value, kind, copy) {
  switch (kind) {
    case "Object":
      if (value instanceof Iterator) break;
      return {};
    case "Array":
      return new Array(value.length);
    case "Map":
      return new Map();
    case "Set":
      return new Set();
    case "Date":
      return new Date(value.getTime());
    case "RegExp":
      return new RegExp(value.source, value.flags);
    case "ArrayBuffer":
      if (value.detached) break;
      return value.slice(0);
    case "DataView":
      return new DataView(copy(value.buffer), value.byteOffset, value.byteLength);
    case "TypedArray":
      return new globalThis[value[Symbol.toStringTag]](copy(value.buffer), value.byteOffset, value.length);
    case "Error":
      return new (Object.hasOwn(ERRORS, value.name) ? ERRORS[value.name] : Error)(value.message || undefined);
    default:
      if (kind in BOXES) return Object(BOXES[kind].prototype.valueOf.call(value));
  }
  throw refusal(`#<${kind}>`);
}

function fill(twin, value, kind, copy) {
  if (kind === "Map") {
    for (const [key, item] of [...value]) twin.set(copy(key), copy(item));
  } else if (kind === "Set") {
    for (const item of [...value]) twin.add(copy(item));
  } else if (kind === "Error") {
    hidden(twin, "stack", value.stack);
    if (Object.hasOwn(value, "cause")) hidden(twin, "cause", copy(value.cause));
  } else if (kind === "Object" || kind === "Array") {
    for (const key of Object.keys(value)) {
      if (key !== "__proto__") twin[key] = copy(value[key]);
      else
        Object.defineProperty(twin, key, {
          value: copy(value[key]),
          writable: true,
          enumerable: true,
          configurable: true,
        });
    }
  }
}

function structuredClone(original, options) {
  if (!arguments.length) throw internal.coded(TypeError, "ERR_MISSING_ARGS", 'The "value" argument must be specified');
  const transferred = [...(options?.transfer ?? [])];
  if (!transferred.every((item) => item instanceof ArrayBuffer && !item.detached))
    throw refusal("What is to be transferred");
  const twins = new Map();
  const unfilled = []; // in place of recursion, which a long chain would exhaust
  const copy = (value) => {
    if (typeof value === "function" || typeof value === "symbol") throw refusal(String(value));
    if (typeof value !== "object" || value === null) return value;
    if (!twins.has(value)) {
      const kind = kindOf(value);
      twins.set(value, shellOf(value, kind, copy));
      unfilled.push([value, kind]);
    }
    return twins.get(value);
  };
  const result = copy(original);
  for (const [value, kind] of unfilled) fill(twins.get(value), value, kind, copy);
  for (const buffer of transferred) buffer.transfer(0);
  return result;
}

internal.install(globalThis, { structuredClone });
