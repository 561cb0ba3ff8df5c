// Buffer and node:buffer, but for the methods that read and write numbers.

const { bytesOf, coded, decode, encode, encodingNamed, install, requireInteger, wrongType } = internal;

const MAX_LENGTH = 2 ** 31 - 1;
const BYTES = "an instance of Buffer or Uint8Array";
const { subarray, fill, indexOf, lastIndexOf } = Uint8Array.prototype;

class Bytes extends Uint8Array {}

// A function, since old libraries call it without `new`.
function Buffer(value, ...rest) {
  return typeof value === "number" ? Buffer.alloc(value) : Buffer.from(value, ...rest);
}
Buffer.prototype = Bytes.prototype;
Object.setPrototypeOf(Buffer, Uint8Array);
Object.defineProperty(Buffer, Symbol.species, { value: Bytes, configurable: true });
install(Buffer.prototype, { constructor: Buffer });

const asBuffer = (bytes) => new Bytes(bytes.buffer, bytes.byteOffset, bytes.byteLength);
const clamp = (value, most) => Math.min(Math.max(Math.trunc(value) || 0, 0), most);
const outOfBounds = (name) => coded(RangeError, "ERR_BUFFER_OUT_OF_BOUNDS", `"${name}" is outside of buffer bounds`);

function requireBytes(name, value) {
  if (!(value instanceof Uint8Array)) throw wrongType(name, BYTES, value);
  return value;
}

function compare(first, second) {
  const [left, right] = [decode(first, "latin1"), decode(second, "latin1")];
  return left === right ? 0 : left < right ? -1 : 1;
}

function search(buffer, value, offset, encoding, backwards) {
  if (typeof offset === "string") [offset, encoding] = [undefined, offset];
  offset = Math.trunc(+offset);
  if (Number.isNaN(offset)) offset = backwards ? buffer.length : 0;
  if (offset < 0) offset += buffer.length;
  if (typeof value === "number") value = Uint8Array.of(value);
  else if (typeof value === "string") value = encode(value, encoding);
  else if (!(value instanceof Uint8Array)) throw wrongType("value", `one of type number or string or ${BYTES}`, value);
  if (!value.length) return clamp(offset, buffer.length);
  if (backwards && offset < 0) return -1;
  const [find, step] = backwards ? [lastIndexOf, -1] : [indexOf, 1];
  const width = encodingNamed(encoding) === "utf16le" ? 2 : 1;
  for (let at = clamp(offset, buffer.length); at >= 0 && (at = find.call(buffer, value[0], at)) >= 0; at += step) {
    let same = 1;
    while (same < value.length && buffer[at + same] === value[same]) same++;
    if (same === value.length && at % width === 0) return at;
  }
  return -1;
}

function swap(buffer, width) {
  if (buffer.length % width) {
    throw coded(RangeError, "ERR_INVALID_BUFFER_SIZE", `Buffer size must be a multiple of ${width * 8}-bits`);
  }
  for (let at = 0; at < buffer.length; at += width) subarray.call(buffer, at, at + width).reverse();
  return buffer;
}

// How many of the bytes fit in `room` without cutting a character.
function fitting(bytes, room, encoding) {
  if (bytes.length <= room) return bytes.length;
  if (encoding === "utf8") while (room > 0 && (bytes[room] & 0xc0) === 0x80) room--;
  return encoding === "utf16le" ? room & ~1 : room;
}

const statics = {
  poolSize: 8192,
  from(value, encodingOrOffset, length) {
    if (typeof value === "string") {
      return asBuffer(encode(value, (typeof encodingOrOffset === "string" && encodingOrOffset) || "utf8"));
    }
    if (value instanceof ArrayBuffer || value instanceof SharedArrayBuffer) {
      const offset = +encodingOrOffset || 0;
      if (offset > value.byteLength) throw outOfBounds("offset");
      if (length > value.byteLength - offset) throw outOfBounds("length");
      return new Bytes(value, offset, length === undefined ? undefined : Math.max(+length || 0, 0));
    }
    if (typeof value === "object" && value !== null) {
      const plain = value.valueOf?.() ?? value;
      if (plain !== value && typeof plain !== "number") return Buffer.from(plain, encodingOrOffset, length);
      if (typeof value.length === "number") return new Bytes(value);
      if (value.length !== undefined || value instanceof DataView) return new Bytes(0);
      if (value.type === "Buffer" && Array.isArray(value.data)) return new Bytes(value.data);
      const text = value[Symbol.toPrimitive]?.("string");
      if (typeof text === "string") return Buffer.from(text, encodingOrOffset);
    }
    throw wrongType(
      "first",
      "of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object",
      value,
    );
  },
  of: (...values) => new Bytes(values),
  alloc(size, filling, encoding) {
    if (typeof size !== "number") throw wrongType("size", "of type number", size);
    if (!(size >= 0 && size <= MAX_LENGTH)) throw internal.outOfRange("size", `>= 0 && <= ${MAX_LENGTH}`, size);
    const buffer = new Bytes(size);
    return filling === undefined || !size ? buffer : buffer.fill(filling, 0, buffer.length, encoding);
  },
  allocUnsafe: (size) => Buffer.alloc(size),
  allocUnsafeSlow: (size) => Buffer.alloc(size),
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (name) => internal.findEncoding(name) !== undefined,
  compare: (first, second) => compare(requireBytes("buf1", first), requireBytes("buf2", second)),
  byteLength(value, encoding) {
    const bytes = typeof value === "string" ? encode(value, internal.findEncoding(encoding)) : bytesOf(value);
    if (!bytes) throw wrongType("string", "of type string or an instance of Buffer or ArrayBuffer", value);
    return bytes.length;
  },
  concat(list, length) {
    if (!Array.isArray(list)) throw wrongType("list", "an instance of Array", list);
    const whole = internal.joinBytes(list.map((piece, index) => requireBytes(`list[${index}]`, piece)));
    if (length === undefined || !list.length) return asBuffer(whole);
    return new Bytes(whole.buffer.transfer(requireInteger("length", length)));
  },
};
for (const [name, value] of Object.entries(statics)) {
  Object.defineProperty(Buffer, name, { value, writable: true, enumerable: true, configurable: true });
}

install(Buffer.prototype, {
  toString(encoding, start = 0, end = this.length) {
    return decode(subarray.call(this, clamp(start, this.length), clamp(end, this.length)), encoding);
  },
  toLocaleString(...range) {
    return this.toString(...range);
  },
  toJSON() {
    return { type: "Buffer", data: Array.from(this) };
  },
  slice(start, end) {
    return subarray.call(this, start, end);
  },
  equals(other) {
    return requireBytes("otherBuffer", other).length === this.length && compare(this, other) === 0;
  },
  compare(target, targetStart = 0, targetEnd = target?.length, start = 0, end = this.length) {
    requireBytes("target", target);
    const theirs = target.subarray(
      requireInteger("targetStart", targetStart),
      requireInteger("targetEnd", targetEnd, 0, target.length),
    );
    return compare(
      this.subarray(requireInteger("sourceStart", start), requireInteger("sourceEnd", end, 0, this.length)),
      theirs,
    );
  },
  copy(target, targetStart = 0, start = 0, end = this.length) {
    requireBytes("target", target);
    [targetStart, start, end] = [targetStart, start, end].map((value) => Math.floor(value) || 0);
    const room = Math.max(0, target.length - requireInteger("targetStart", targetStart));
    requireInteger("sourceStart", start, 0, this.length);
    const piece = subarray.call(this, start, Math.min(requireInteger("sourceEnd", end), start + room));
    if (piece.length) target.set(piece, targetStart);
    return piece.length;
  },
  write(text, offset, length, encoding) {
    internal.requireString("string", text);
    if (typeof offset === "string") [offset, length, encoding] = [0, undefined, offset];
    else if (typeof length === "string") [length, encoding] = [undefined, length];
    offset = requireInteger("offset", offset ?? 0, 0, this.length);
    const room = Math.min(requireInteger("length", length ?? this.length, 0, this.length), this.length - offset);
    const bytes = encode(text, encoding);
    const size = fitting(bytes, room, encodingNamed(encoding));
    this.set(bytes.subarray(0, size), offset);
    return size;
  },
  fill(value, start, end, encoding) {
    if (typeof start === "string") [start, end, encoding] = [0, undefined, start];
    else if (typeof end === "string") [end, encoding] = [undefined, end];
    const part = subarray.call(
      this,
      requireInteger("offset", start ?? 0),
      requireInteger("end", end ?? this.length, 0, this.length),
    );
    const pattern = typeof value === "string" && value ? encode(value, encoding) : bytesOf(value);
    if (!pattern) {
      fill.call(part, value);
    } else if (part.length) {
      if (!pattern.length) throw internal.wrongValue("value", value);
      part.set(pattern.subarray(0, part.length));
      for (let done = pattern.length; done < part.length; done *= 2) part.copyWithin(done, 0, done);
    }
    return this;
  },
  indexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, false);
  },
  lastIndexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, true);
  },
  includes(value, offset, encoding) {
    return search(this, value, offset, encoding, false) >= 0;
  },
  swap16() {
    return swap(this, 2);
  },
  swap32() {
    return swap(this, 4);
  },
  swap64() {
    return swap(this, 8);
  },
  [internal.customInspect]() {
    const more = this.length - 50;
    const shown = subarray
      .call(this, 0, 50)
      .toHex()
      .replace(/..(?!$)/g, "$& ");
    return `<Buffer ${shown}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  },
});

install(globalThis, { Buffer });
Object.assign(internal, { asBuffer, fitting });

internal.define("node:buffer", () => ({
  Buffer,
  atob,
  btoa,
  kMaxLength: MAX_LENGTH,
  constants: { MAX_LENGTH, MAX_STRING_LENGTH: 2 ** 30 - 1 },
  isUtf8: (bytes) => internal.decodeWith("utf-8", bytesOf(bytes), true, true) !== null,
  isAscii: (bytes) => !/[\x80-\xff]/.test(decode(bytes, "latin1")),
  ...internal.refusing("buffer.", "Blob File transcode"),
}));
