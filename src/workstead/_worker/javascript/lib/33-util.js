// node:util.

const { format, inspect, kindOf, refusing } = internal;

const CUSTOM = Symbol.for("nodejs.util.promisify.custom");

function promisify(original) {
  if (typeof original !== "function") throw internal.wrongType("original", "of type function", original);
  return (
    original[CUSTOM] ??
    function (...values) {
      return new Promise((resolve, reject) => {
        original.call(this, ...values, (error, value) => (error ? reject(error) : resolve(value)));
      });
    }
  );
}
promisify.custom = CUSTOM;

internal.install(setTimeout, {
  [CUSTOM]: (delay, value) => new Promise((resolve) => setTimeout(resolve, delay, value)),
});
internal.install(setImmediate, { [CUSTOM]: (value) => new Promise((resolve) => setImmediate(resolve, value)) });

internal.define("node:util", () => {
  const is = (kind) => (value) => typeof value === "object" && value !== null && kindOf(value) === kind;
  const kinds = [
    "ArrayBuffer",
    "DataView",
    "Date",
    "Map",
    "Promise",
    "RegExp",
    "Set",
    "TypedArray",
    "WeakMap",
    "WeakSet",
  ];
  return {
    inspect,
    promisify,
    TextDecoder,
    TextEncoder,
    format: (...values) => format(values),
    formatWithOptions: (options, ...values) => format(values, options),
    inherits(Child, Parent) {
      internal.install(Child, { super_: Parent });
      Object.setPrototypeOf(Child.prototype, Parent.prototype);
    },
    types: {
      ...Object.fromEntries(kinds.map((kind) => [`is${kind}`, is(kind)])),
      isNativeError: Error.isError,
      isUint8Array: (value) => value instanceof Uint8Array,
    },
    ...refusing(
      "util.",
      "callbackify debuglog deprecate isDeepStrictEqual parseArgs stripVTControlCharacters styleText",
    ),
  };
});
