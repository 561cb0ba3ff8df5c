// Node's coded errors, and the one error for everything that this library leaves out.

function coded(Kind, code, message) {
  const error = new Kind(message);
  error.code = code;
  return error;
}

function received(value) {
  if (value === null || value === undefined) return `Received ${value}`;
  if (typeof value === "function") return `Received function ${value.name}`;
  if (typeof value === "object") return `Received an instance of ${value.constructor?.name ?? "Object"}`;
  const shown = typeof value === "string" && value.length > 28 ? `${value.slice(0, 25)}...` : value;
  return `Received type ${typeof value} (${internal.inspect(shown)})`;
}

const wrongType = (name, expected, value) =>
  coded(TypeError, "ERR_INVALID_ARG_TYPE", `The "${name}" argument must be ${expected}. ${received(value)}`);

const wrongValue = (name, value, why = "is invalid") =>
  coded(TypeError, "ERR_INVALID_ARG_VALUE", `The argument '${name}' ${why}. Received ${internal.inspect(value)}`);

const outOfRange = (name, range, value) =>
  coded(
    RangeError,
    "ERR_OUT_OF_RANGE",
    `The value of "${name}" is out of range. It must be ${range}. Received ${value}`,
  );

const unsupported = (what) =>
  coded(
    Error,
    "ERR_NOT_SUPPORTED",
    `${what} is not available in the JavaScript isolate. Run node in the container for that.`,
  );

function requireString(name, value) {
  if (typeof value !== "string") throw wrongType(name, "of type string", value);
  return value;
}

function requireInteger(name, value, least = 0, most = Number.MAX_SAFE_INTEGER) {
  if (typeof value !== "number") throw wrongType(name, "of type number", value);
  if (!Number.isInteger(value)) throw outOfRange(name, "an integer", value);
  if (value < least || value > most) throw outOfRange(name, `>= ${least} && <= ${most}`, value);
  return value;
}

// Names that exist, so that importing them works, and that throw when they are called.
function refusing(owner, names) {
  const refuse = (name) =>
    function () {
      throw unsupported(`${owner}${name}`);
    };
  return Object.fromEntries(names.split(" ").map((name) => [name, refuse(name)]));
}

// Set as built-in globals and methods are: writable, and out of sight of for...in.
function install(target, values) {
  for (const key of Reflect.ownKeys(values)) {
    Object.defineProperty(target, key, { value: values[key], writable: true, configurable: true });
  }
}

function exposeClasses(classes) {
  for (const [name, { prototype }] of Object.entries(classes)) {
    Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  }
  install(globalThis, classes);
}

Object.assign(internal, {
  coded,
  wrongType,
  wrongValue,
  outOfRange,
  unsupported,
  requireString,
  requireInteger,
  refusing,
  install,
  exposeClasses,
  customInspect: Symbol.for("nodejs.util.inspect.custom"),
});

// The engine does not keep the last match, and `undefined` would pass for a group that took no part in it.
for (const name of "$1 $2 $3 $4 $5 $6 $7 $8 $9 $& lastMatch lastParen leftContext rightContext".split(" ")) {
  Object.defineProperty(RegExp, name, { get: refusing("RegExp.", name)[name], configurable: true });
}
