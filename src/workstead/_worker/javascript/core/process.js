// `process`, its three streams, and the plainest `console`.

const { EventEmitter } = internal;
const { now } = performance;

class Output extends EventEmitter {
  #stream;

  constructor(stream, fd) {
    super();
    this.#stream = stream;
    Object.assign(this, { fd, isTTY: false, writable: true });
  }

  write(data, encoding, done = encoding) {
    if (typeof data !== "string" && !(data instanceof Uint8Array)) {
      const error = new TypeError('The "chunk" argument must be a string, a Buffer or a Uint8Array.');
      throw Object.assign(error, { code: "ERR_INVALID_ARG_TYPE" });
    }
    const isEncoded = typeof data === "string" && typeof encoding === "string";
    internal.write(this.#stream, isEncoded ? Buffer.from(data, encoding) : data);
    if (typeof done === "function") internal.nextTick(() => done(null));
    return true;
  }

  end(...values) {
    if (typeof values[0] === "function") values.unshift("");
    if (values[0] !== undefined) this.write(...values);
    return this;
  }
}

class Input extends EventEmitter {
  fd = 0;
  isTTY = false;
  readable = true;
  #decode = (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  #chunks = [];
  #reading = null;
  #isFlowing = false;
  #hasEnded = false;

  setEncoding(encoding) {
    if (/^utf-?(8|16le)$/i.test(encoding)) {
      const decoder = new TextDecoder(/8/.test(encoding) ? "utf-8" : "utf-16le", { ignoreBOM: true });
      this.#decode = (bytes) => decoder.decode(bytes, { stream: bytes.length > 0 });
      return this;
    }
    const group = /^base64/i.test(encoding) ? 3 : 1;
    let rest = Buffer.from("", encoding);
    this.#decode = (bytes) => {
      const all = Buffer.concat([rest, bytes]);
      rest = all.subarray(bytes.length ? all.length - (all.length % group) : all.length);
      return all.toString(encoding, 0, all.length - rest.length);
    };
    return this;
  }

  on(event, listener) {
    super.on(event, listener);
    if (event === "data") this.resume();
    if (event === "readable") this.#fill();
    return this;
  }

  addListener(event, listener) {
    return this.on(event, listener);
  }

  resume() {
    this.#isFlowing = true;
    internal.nextTick(() => this.#deliver());
    return this;
  }

  pause() {
    this.#isFlowing = false;
    this.#reading?.unref();
    return this;
  }

  destroy() {
    this.readable = false;
    return this.pause();
  }

  pipe(target) {
    if (target !== process.stdout && target !== process.stderr) this.on("end", () => target.end());
    this.on("data", (chunk) => target.write(chunk));
    return target;
  }

  read(size) {
    if (size !== undefined) throw new TypeError("process.stdin.read() takes no size in the JavaScript isolate.");
    if (this.#chunks.length) return this.#chunks.shift();
    if (this.#hasEnded) internal.nextTick(() => this.#deliver());
    else this.#fill();
    return null;
  }

  async *[Symbol.asyncIterator]() {
    while (this.#chunks.length || !this.#hasEnded) {
      if (this.#chunks.length) yield this.#chunks.shift();
      else await this.#fill();
    }
  }

  #fill() {
    if (this.#hasEnded || this.#reading) return this.#reading?.ref();
    this.#reading = internal.callAsync("engine.stdin");
    this.#reading.then((bytes) => {
      const chunk = this.#decode(bytes);
      if (chunk.length) this.#chunks.push(chunk);
      this.#hasEnded = bytes.length === 0;
      this.#reading = null;
      this.emit("readable");
      this.#deliver();
    });
    return this.#reading;
  }

  #deliver() {
    while (this.#isFlowing && this.#chunks.length) this.emit("data", this.#chunks.shift());
    if (this.#isFlowing) this.#fill();
    if (this.#hasEnded && this.#chunks.length === 0 && this.readable) {
      this.readable = false;
      this.emit("end");
      this.emit("close");
    }
  }
}

function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = Math.round(now() * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(now() * 1e6));

const process = Object.assign(new EventEmitter(), {
  argv: [],
  execArgv: [],
  env: {},
  pid: 1,
  platform: "linux",
  arch: "wasm32",
  version: "",
  versions: {},
  stdin: new Input(),
  stdout: new Output("stdout", 1),
  stderr: new Output("stderr", 2),
  hrtime,
  uptime: () => now() / 1000,
  cwd: () => internal.settings.cwd,
  exit: (code) => internal.exit(code),
  emitWarning: (warning) => internal.write("stderr", `Warning: ${warning?.message ?? warning}\n`),

  chdir() {
    throw new Error("process.chdir() is not supported in the JavaScript isolate. Give the run a cwd, or join paths.");
  },

  nextTick(callback, ...values) {
    internal.checkedCallback(callback);
    internal.nextTick(() => callback(...values));
  },

  getBuiltinModule(name) {
    const full = name.startsWith("node:") ? name : `node:${name}`;
    return internal.isDefined(full) ? internal.module(full) : undefined;
  },
});

let exitCode;
Object.defineProperties(process, {
  [Symbol.toStringTag]: { value: "process" },
  exitCode: {
    enumerable: true,
    get: () => exitCode,
    set(code) {
      const number = typeof code === "string" && code ? Number(code) : code;
      if (!Number.isInteger(number ?? 0)) throw new TypeError(`An exit code is an integer, not ${String(code)}.`);
      exitCode = number ?? undefined;
    },
  },
});

const printer = (stream) => (...values) => internal.write(stream, `${internal.format(values)}\n`);
const [log, error] = [printer("stdout"), printer("stderr")];
const console = {
  log,
  info: log,
  debug: log,
  warn: error,
  error,
  trace: (...values) => error(`Trace: ${internal.format(values)}`.replace(/: $/, "") + internal.framesOf(new Error())),
  assert(holds, ...values) {
    if (!holds) error(`Assertion failed: ${internal.format(values)}`.replace(/: $/, ""));
  },
};

// Libraries built for Node often reach its modules this way.
const createRequire = () => (name) => {
  const found = process.getBuiltinModule(name);
  if (found) return found;
  throw Object.assign(new Error(`Cannot require '${name}'. ${internal.USE_IMPORT}`), { code: "MODULE_NOT_FOUND" });
};

Object.assign(globalThis, { process, console, global: globalThis });
internal.readStdin = () => internal.call("engine.stdin");
internal.define("node:process", () => process);
internal.define("node:module", () => ({ createRequire }));
