// Text to bytes and back. A loop over characters is slow in this engine, so the work goes to its native
// functions, or to the worker's Python when there is enough of it to pay for the call.

const { coded, local } = internal;
const { atob, btoa, escape, unescape, encodeURIComponent, decodeURIComponent } = globalThis;

const WORTH_A_CALL = 4096;
const PIECE = 4 << 20;
const ALIASES = new Map(
  Object.entries({
    utf8: "utf8",
    "utf-8": "utf8",
    hex: "hex",
    base64: "base64",
    base64url: "base64url",
    ascii: "ascii",
    latin1: "latin1",
    binary: "latin1",
    utf16le: "utf16le",
    "utf-16le": "utf16le",
    ucs2: "utf16le",
    "ucs-2": "utf16le",
  }),
);

const findEncoding = (name) => (typeof name === "string" ? ALIASES.get(name.toLowerCase()) : undefined);

function encodingNamed(name) {
  const found = name === undefined || name === null ? "utf8" : findEncoding(`${name}`);
  if (!found) throw coded(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
  return found;
}

// The bytes that a view or an ArrayBuffer holds, without a copy. Undefined for anything else.
function bytesOf(value) {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return value instanceof ArrayBuffer || value instanceof SharedArrayBuffer ? new Uint8Array(value) : undefined;
}

function joinBytes(pieces) {
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

const fromLatin1 = (text) => Uint8Array.fromBase64(btoa(text));
const toLatin1 = (bytes) => atob(bytes.toBase64());

function encodeInPieces(text, codec) {
  const pieces = [];
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE + (text.codePointAt(start + PIECE - 1) > 0xffff);
    pieces.push(local("encode", text.slice(start, end), codec));
  }
  return pieces.length === 1 ? pieces[0] : joinBytes(pieces);
}

// The text, and the bytes at the end that wait for more. Null if they are not valid and that is fatal.
function decodeWith(codec, bytes, isFatal, isFinal) {
  if (codec === "utf-8" && bytes.length < WORTH_A_CALL) {
    try {
      return [decodeURIComponent(escape(toLatin1(bytes))), bytes.subarray(0, 0)];
    } catch {
      // Python knows where the replacement characters go.
    }
  }
  let text = "";
  for (let start = 0; ;) {
    const end = Math.min(start + PIECE, bytes.length);
    const answer = local("decode", bytes.subarray(start, end), codec, isFatal, isFinal && end === bytes.length);
    if (answer === null) return null;
    text += answer[0];
    start = end - answer[1];
    if (end === bytes.length) return [text, bytes.slice(start)];
  }
}

function fromBase64(text) {
  try {
    return Uint8Array.fromBase64(text);
  } catch {
    const digits = text
      .split("=", 1)[0]
      .replaceAll("-", "+")
      .replaceAll("_", "/")
      .replace(/[^A-Za-z0-9+/]/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  }
}

function fromHex(text) {
  const stray = text.search(/[^0-9a-fA-F]/);
  return Uint8Array.fromHex(text.slice(0, (stray < 0 ? text.length : stray) & ~1));
}

const lowBytes = (text) =>
  fromLatin1(text.replace(/[^\0-\xff]/g, (unit) => String.fromCharCode(unit.charCodeAt(0) & 0xff)));

function toUtf16(bytes) {
  const units = new Uint16Array(bytes.slice(0, bytes.length & ~1).buffer);
  let text = "";
  for (let at = 0; at < units.length; at += 8192)
    text += String.fromCharCode.apply(null, units.subarray(at, at + 8192));
  return text;
}

const ENCODERS = {
  utf8: (text) =>
    text.length < WORTH_A_CALL
      ? fromLatin1(unescape(encodeURIComponent(text.toWellFormed())))
      : encodeInPieces(text.toWellFormed(), "utf-8"),
  utf16le: (text) => encodeInPieces(text, "utf-16-le"),
  latin1: lowBytes,
  ascii: lowBytes,
  base64: fromBase64,
  base64url: fromBase64,
  hex: fromHex,
};

const DECODERS = {
  utf8: (bytes) => decodeWith("utf-8", bytes, false, true)[0],
  utf16le: toUtf16,
  latin1: toLatin1,
  ascii: (bytes) => toLatin1(bytes).replace(/[\x80-\xff]/g, (high) => String.fromCharCode(high.charCodeAt(0) & 0x7f)),
  base64: (bytes) => bytes.toBase64(),
  base64url: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
  hex: (bytes) => bytes.toHex(),
};

Object.assign(internal, {
  findEncoding,
  encodingNamed,
  bytesOf,
  joinBytes,
  decodeWith,
  encode: (text, encoding) => ENCODERS[encodingNamed(encoding)](text),
  decode: (bytes, encoding) => DECODERS[encodingNamed(encoding)](bytesOf(bytes)),
});
