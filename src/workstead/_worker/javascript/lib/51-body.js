// The body of a request or a response: the reading half of a ReadableStream, and the ways to read it whole.

const { bytesOf, encode, unsupported } = internal;

// A source has `pull()`, which gives the next bytes or null, and `cancel()`.
class ReadableStream {
  #source;
  #isLocked = false;
  #isDisturbed = false;
  #last = Promise.resolve();

  constructor(source) {
    this.#source = source;
  }

  static {
    internal.install(this.prototype, internal.refusing("A body's ", "pipeTo pipeThrough"));
    internal.isDisturbed = (stream) => stream.#isDisturbed;
  }

  get locked() {
    return this.#isLocked;
  }

  #requireUnlocked() {
    if (this.#isLocked) throw new TypeError("Invalid state: ReadableStream is locked");
  }

  #read() {
    this.#isDisturbed = true;
    this.#last = this.#last.then(async () => {
      const value = await this.#source?.pull();
      if (value && this.#source) return { value, done: false };
      this.#source = null;
      return { value: undefined, done: true };
    });
    return this.#last;
  }

  #cancel() {
    this.#isDisturbed = true;
    this.#source?.cancel();
    this.#source = null;
  }

  async cancel() {
    this.#requireUnlocked();
    this.#cancel();
  }

  getReader(options) {
    if (options?.mode) throw unsupported("A reader's mode option");
    this.#requireUnlocked();
    this.#isLocked = true;
    let isHeld = true;
    const whileHeld = (act) => async () => {
      if (!isHeld) throw new TypeError("Invalid state: The reader is not attached to a stream");
      return act();
    };
    return {
      read: whileHeld(() => this.#read()),
      cancel: whileHeld(() => this.#cancel()),
      releaseLock: () => {
        if (isHeld) this.#isLocked = isHeld = false;
      },
    };
  }

  async *values(options) {
    const reader = this.getReader();
    try {
      for (let step; !(step = await reader.read()).done;) yield step.value;
    } finally {
      if (!options?.preventCancel) this.#cancel();
      reader.releaseLock();
    }
  }

  [Symbol.asyncIterator]() {
    return this.values();
  }

  tee() {
    const reader = this.getReader();
    const queues = new Set([[], []]);
    return [...queues].map(
      (queue) =>
        new ReadableStream({
          async pull() {
            if (!queue.length) {
              const step = reader.read();
              for (const each of queues) each.push(step);
            }
            return (await queue.shift()).value;
          },
          cancel() {
            queues.delete(queue);
            if (!queues.size) reader.cancel();
          },
        }),
    );
  }

  [internal.customInspect]() {
    return `ReadableStream { locked: ${this.#isLocked} }`;
  }
}

function streamOf(bytes) {
  const pieces = bytes.length ? [bytes] : [];
  return new ReadableStream({ pull: () => pieces.pop(), cancel() {} });
}

// The stream for what was given as a body, and the type that goes with it.
function extract(given) {
  if (given === null || given === undefined) return [null];
  if (given instanceof ReadableStream) return [given];
  if (bytesOf(given)) return [streamOf(bytesOf(given).slice())];
  if (given[Symbol.asyncIterator]) throw unsupported("A streamed body");
  const type = given instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [streamOf(encode(`${given}`)), `${type};charset=UTF-8`];
}

class Body {
  #stream;
  #headers;

  constructor(given, headers) {
    const [stream, type] = extract(given);
    this.#stream = stream;
    this.#headers = new Headers(headers);
    if (type && !this.#headers.has("content-type")) this.#headers.set("content-type", type);
  }

  static {
    internal.install(this.prototype, internal.refusing("A body's ", "blob formData"));
    internal.splitBody = (body) => {
      if (!body.#stream) return null;
      body.#requireUnused();
      const [kept, given] = body.#stream.tee();
      body.#stream = kept;
      return given;
    };
  }

  #requireUnused() {
    if (this.bodyUsed || this.#stream?.locked) throw new TypeError("Body is unusable: Body has already been read");
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    return this.#stream;
  }

  get bodyUsed() {
    return this.#stream !== null && internal.isDisturbed(this.#stream);
  }

  async bytes() {
    this.#requireUnused();
    const [pieces, reader] = [[], this.#stream?.getReader()];
    for (let step; reader && !(step = await reader.read()).done;) pieces.push(step.value);
    return internal.joinBytes(pieces);
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

Object.assign(internal, { Body, BodyStream: ReadableStream });
