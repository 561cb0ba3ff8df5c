// TextEncoder and TextDecoder.

const { bytesOf, coded, decode, decodeWith, encode, joinBytes, wrongType } = internal;

const PYTHON_CODECS = {
  "utf-8": "utf-8",
  "utf-16le": "utf-16-le",
  "utf-16be": "utf-16-be",
  shift_jis: "cp932",
  gb18030: "gb18030",
  gbk: "gb18030",
};
const LABELS = {
  "utf-8": "utf8 unicode-1-1-utf-8",
  "utf-16le": "utf-16 ucs-2 unicode",
  "utf-16be": "",
  "windows-1252": "latin1 l1 iso-8859-1 iso8859-1 iso_8859-1 ascii us-ascii cp1252",
  "windows-1250": "cp1250",
  "windows-1251": "cp1251",
  "iso-8859-2": "latin2 l2",
  "iso-8859-15": "l9",
  "koi8-r": "koi8",
  macintosh: "mac x-mac-roman",
  shift_jis: "sjis shift-jis ms932 windows-31j",
  gb18030: "",
  gbk: "gb2312 chinese",
};

function encodingOf(label) {
  const name = label.trim().toLowerCase();
  for (const [encoding, others] of Object.entries(LABELS)) {
    if (name && (name === encoding || others.split(" ").includes(name))) return encoding;
  }
  const message = `The "${label}" encoding is not supported in the JavaScript isolate. Node in the container knows more.`;
  throw coded(RangeError, "ERR_ENCODING_NOT_SUPPORTED", message);
}

const upperHalves = new Map();

// A byte that a code page leaves out stands for the control character of the same number.
function decodeCodePage(encoding, bytes) {
  if (!upperHalves.has(encoding)) {
    upperHalves.set(
      encoding,
      decodeWith(
        encoding,
        Uint8Array.from({ length: 128 }, (_, at) => at + 128),
        false,
        true,
      )[0],
    );
  }
  const upper = upperHalves.get(encoding);
  return decode(bytes, "latin1").replace(/[\x80-\xff]/g, (byte) => {
    const character = upper[byte.charCodeAt(0) - 128];
    return character === "\ufffd" ? byte : character;
  });
}

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return encode(`${text}`);
  }

  encodeInto(text, target) {
    internal.requireString("src", text);
    if (!(target instanceof Uint8Array)) throw wrongType("dest", "an instance of Uint8Array", target);
    const bytes = encode(text.slice(0, target.length + 1));
    const written = bytes.subarray(0, internal.fitting(bytes, target.length, "utf8"));
    target.set(written);
    return { read: decode(written).length, written: written.length };
  }
}

class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  #waiting = null;
  #hasBegun = false;

  constructor(label = "utf-8", options) {
    this.#encoding = encodingOf(`${label}`);
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return this.#encoding;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  decode(input = new Uint8Array(), options) {
    let bytes = bytesOf(input);
    if (!bytes) throw wrongType("input", "an instance of SharedArrayBuffer, ArrayBuffer or ArrayBufferView", input);
    const codec = PYTHON_CODECS[this.#encoding];
    if (!codec) return decodeCodePage(this.#encoding, bytes);
    if (this.#waiting?.length) bytes = joinBytes([this.#waiting, bytes]);
    const [isFinal, hadBegun] = [!options?.stream, this.#hasBegun];
    const answer = decodeWith(codec, bytes, this.#fatal, isFinal);
    this.#waiting = answer?.[1];
    this.#hasBegun = !isFinal && answer !== null && (hadBegun || answer[0] !== "");
    if (answer === null) {
      const message = `The encoded data was not valid for encoding ${this.#encoding}`;
      throw coded(TypeError, "ERR_ENCODING_INVALID_ENCODED_DATA", message);
    }
    const dropsMark = !hadBegun && !this.#ignoreBOM && codec.startsWith("utf") && answer[0][0] === "\ufeff";
    return dropsMark ? answer[0].slice(1) : answer[0];
  }
}

internal.exposeClasses({ TextEncoder, TextDecoder });
