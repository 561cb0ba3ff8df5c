// Random values and digests: the global `crypto` and node:crypto.

const { asBuffer, bytesOf, coded, decode, encode, local, refusing, requireInteger, wrongType } = internal;

const HASHES = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3-224", "sha3-256", "sha3-384", "sha3-512"];
const POOL = 4096;

// Empty in the snapshot, so that no two runs share any.
let pool = new Uint8Array();

function random(size) {
  if (size > POOL) return local("random", size);
  if (pool.length < size) pool = local("random", POOL);
  const taken = pool.slice(0, size);
  pool = pool.subarray(size);
  return taken;
}

function getRandomValues(array) {
  if (!ArrayBuffer.isView(array) || !/Int|Uint/.test(array[Symbol.toStringTag])) {
    throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
  }
  if (array.byteLength > 65536)
    throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
  bytesOf(array).set(random(array.byteLength));
  return array;
}

function randomUUID() {
  const bytes = random(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function deliver(value, callback) {
  if (callback === undefined) return value;
  setImmediate(callback, null, value);
}

const randomBytes = (size, callback) => deliver(asBuffer(random(requireInteger("size", size, 0, 32 << 20))), callback);

function randomInt(...given) {
  const callback = typeof given.at(-1) === "function" ? given.pop() : undefined;
  const least = given.length > 1 ? requireInteger("min", given[0], Number.MIN_SAFE_INTEGER) : 0;
  const span = requireInteger("max", given.at(-1), least + 1, least + 2 ** 48 - 1) - least;
  for (;;) {
    const drawn = asBuffer(random(6)).readUIntBE(0, 6);
    if (drawn < 2 ** 48 - (2 ** 48 % span)) return deliver(least + (drawn % span), callback);
  }
}

function dataOf(name, value, encoding) {
  if (typeof value === "string") return encode(value, internal.findEncoding(encoding));
  if (!bytesOf(value)) throw wrongType(name, "of type string or an instance of Buffer, TypedArray, or DataView", value);
  return bytesOf(value).slice();
}

class Hash {
  #algorithm;
  #key;
  #pieces = [];

  constructor(algorithm, key = null) {
    const name = internal.requireString("algorithm", algorithm).toLowerCase().replace(/^sha-/, "sha");
    if (!HASHES.includes(name)) throw internal.unsupported(`The digest ${algorithm}`);
    this.#algorithm = name;
    this.#key = key;
  }

  #unfinished() {
    if (!this.#pieces) throw coded(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
    return this.#pieces;
  }

  update(data, encoding) {
    this.#unfinished().push(dataOf("data", data, encoding));
    return this;
  }

  copy() {
    const twin = new Hash(this.#algorithm, this.#key);
    twin.#pieces = [...this.#unfinished()];
    return twin;
  }

  digest(encoding) {
    const bytes = local("digest", this.#algorithm.replace("-", "_"), internal.joinBytes(this.#unfinished()), this.#key);
    this.#pieces = null;
    return internal.findEncoding(encoding) ? decode(bytes, encoding) : asBuffer(bytes);
  }
}

const subtle = {
  async digest(algorithm, data) {
    const name = `${algorithm?.name ?? algorithm}`;
    if (!/^sha-(1|256|384|512)$/i.test(name))
      throw new DOMException("Unrecognized algorithm name", "NotSupportedError");
    if (!bytesOf(data)) throw wrongType("data", "an instance of ArrayBuffer, Buffer, TypedArray, or DataView", data);
    return new Uint8Array(new Hash(name).update(data).digest()).buffer;
  },
  ...refusing("crypto.subtle.", "encrypt decrypt sign verify generateKey deriveKey deriveBits importKey exportKey"),
};
const webcrypto = { getRandomValues, randomUUID, subtle };
internal.install(globalThis, { crypto: webcrypto });

internal.define("node:crypto", () => ({
  ...webcrypto,
  webcrypto,
  randomBytes,
  randomInt,
  createHash: (algorithm) => new Hash(algorithm),
  createHmac: (algorithm, key) => new Hash(algorithm, dataOf("key", key)),
  hash: (algorithm, data, encoding = "hex") => new Hash(algorithm).update(data).digest(encoding),
  getHashes: () => [...HASHES],
  ...refusing(
    "crypto.",
    "createCipheriv createDecipheriv createSign createVerify createPrivateKey createPublicKey " +
      "generateKeyPair generateKeyPairSync pbkdf2 pbkdf2Sync scrypt scryptSync sign verify timingSafeEqual randomFillSync",
  ),
}));
