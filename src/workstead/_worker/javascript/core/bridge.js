// `internal`, which only the engine's own files can import, and its calls to Python. wire.py is the other end.

const native = {};
for (const name of Object.getOwnPropertyNames(globalThis)) {
  if (name.startsWith("native_")) {
    native[name.slice("native_".length)] = globalThis[name];
    delete globalThis[name];
  }
}

const BYTES = "\0bytes";
const PIECE = 1 << 20;
const { stringify } = JSON;
const { isArray } = Array;
const { assign, keys, setPrototypeOf } = Object;

function setAside(value, blobs) {
  if (typeof value !== "object" || value === null) return value;
  // The copies have no prototype, so that a toJSON which a script has put on one cannot reword a call.
  if (value instanceof Uint8Array) return { __proto__: null, [BYTES]: blobs.push(value) - 1 };
  if (isArray(value)) {
    const items = setPrototypeOf([], null);
    for (let index = 0; index < value.length; index++) items[index] = setAside(value[index], blobs);
    return items;
  }
  const copy = { __proto__: null };
  for (const key of keys(value)) copy[key] = setAside(value[key], blobs);
  return copy;
}

function putBack(value, reply) {
  if (typeof value !== "object" || value === null) return value;
  if (BYTES in value) return reply[3 + value[BYTES]];
  for (const key of keys(value)) value[key] = putBack(value[key], reply);
  return value;
}

function send(through, request) {
  const blobs = [];
  return through(stringify(setAside(request, blobs)), ...blobs);
}

// `origin` is an error made where the call was, for a reply that comes later.
function open(reply, origin) {
  if (reply[0] === null) return reply.length > 3 ? putBack(reply[1], reply) : reply[1];
  const { name, message, ...details } = reply[0];
  const error = assign(name === "TypeError" ? new TypeError(message) : new Error(message), details);
  if (name && name !== error.name) error.name = name;
  if (origin) internal.restack(error, internal.framesOf(origin));
  throw error;
}

const factories = new Map();
const modules = new Map();

export const internal = {
  native,
  send,
  open,
  call: (...request) => open(send(native.call, request)),
  local: (...request) => open(send(native.local, request)),

  write(stream, data) {
    if (typeof data === "string" && data.length <= PIECE) return native[stream](data.toWellFormed());
    for (let start = 0, end; start < data.length; start = end) {
      end = start + PIECE;
      if (typeof data !== "string") native[stream]("", data.subarray(start, end));
      else native[stream](data.slice(start, data.codePointAt(end - 1) > 0xffff ? ++end : end).toWellFormed());
    }
  },

  define: (name, factory) => void factories.set(name, factory),
  isDefined: (name) => factories.has(name),

  module(name) {
    if (!modules.has(name)) modules.set(name, factories.has(name) ? factories.get(name)() : internal.hostModule(name));
    return modules.get(name);
  },

  format: (values) => values.map((value) => (value instanceof Error ? value.stack : String(value))).join(" "),
};

native.hook("defined", () => stringify([...factories.keys()]));
native.hook("exports", ([, name]) => stringify(keys(internal.module(name))));
native.hook("describe", (error) => `${error}\n${error?.stack}`);
