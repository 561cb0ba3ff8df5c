// Which built-in an object really is, whatever its prototype or its Symbol.toStringTag claims.

const getter = (Class, name) => Object.getOwnPropertyDescriptor(Class.prototype, name).get;

// Each throws for any other kind of object.
const PROBES = Object.entries({
  Map: getter(Map, "size"),
  Set: getter(Set, "size"),
  Date: Date.prototype.getTime,
  RegExp: getter(RegExp, "source"),
  ArrayBuffer: getter(ArrayBuffer, "byteLength"),
  WeakMap: WeakMap.prototype.has,
  WeakSet: WeakSet.prototype.has,
  WeakRef: WeakRef.prototype.deref,
  Number: Number.prototype.valueOf,
  String: String.prototype.valueOf,
  Boolean: Boolean.prototype.valueOf,
  BigInt: BigInt.prototype.valueOf,
  Symbol: Symbol.prototype.valueOf,
}).map(([name, probe]) => [name, globalThis[name], probe]);

internal.kindOf = (value) => {
  if (Array.isArray(value)) return "Array";
  if (Object.getPrototypeOf(value) === Object.prototype) return "Object";
  if (ArrayBuffer.isView(value)) return value instanceof DataView ? "DataView" : "TypedArray";
  if (value instanceof Error || Error.isError(value)) return "Error";
  if (value instanceof Promise) return "Promise";
  for (const [name, Class, probe] of PROBES) {
    if (!(value instanceof Class)) continue;
    try {
      probe.call(value);
      return name;
    } catch {
      break;
    }
  }
  return "Object";
};
