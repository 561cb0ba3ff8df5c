// node:fs and node:fs/promises: the synchronous calls in their three forms.

const { refusing, wrongType } = internal;
const { Dirent, Stats, calls, constants, copyAwaiting, fileError, host, pathOf, realpathByName, textOf } = internal.fs;

const ON_DESCRIPTORS = ["close", "fchmod", "fdatasync", "fstat", "fsync", "ftruncate", "futimes", "read", "write"];
const MISSING = "chown lchown lchmod opendir statfs glob";

// `read` may be given its buffer among the options, or none.
function readArguments(given) {
  if (ArrayBuffer.isView(given[0])) return given;
  return [given[0]?.buffer ?? Buffer.alloc(16384), given[0]];
}

class FileHandle {
  #fd;

  static {
    internal.install(
      this.prototype,
      refusing("FileHandle.", "createReadStream createWriteStream readableWebStream readLines readv writev chown"),
    );
    const forwarded = {
      chmod: "fchmod",
      datasync: "fdatasync",
      stat: "fstat",
      sync: "fsync",
      truncate: "ftruncate",
      utimes: "futimes",
    };
    for (const [name, call] of Object.entries(forwarded)) {
      internal.install(this.prototype, {
        async [name](...given) {
          return calls[call](this.#open(call), ...given);
        },
      });
    }
  }

  constructor(fd) {
    this.#fd = fd;
  }

  #open(syscall) {
    if (this.#fd < 0) throw fileError({ code: "EBADF", errno: -9, syscall });
    return this.#fd;
  }

  get fd() {
    return this.#fd;
  }

  async read(...given) {
    const [buffer, ...range] = readArguments(given);
    return { bytesRead: calls.read(this.#open("read"), buffer, ...range), buffer };
  }

  async write(buffer, ...range) {
    return { bytesWritten: calls.write(this.#open("write"), buffer, ...range), buffer };
  }

  async readFile(options) {
    return calls.readFile(this.#open("read"), options);
  }

  async writeFile(data, options) {
    return writeAwaiting(calls.writeFile, this.#open("write"), data, options);
  }

  appendFile(data, options) {
    return this.writeFile(data, options);
  }

  async close() {
    if (this.#fd >= 0) calls.close(this.#fd);
    this.#fd = -1;
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

const fileOf = (file) => (file instanceof FileHandle ? file.fd : file);

// The promise forms also take the data as an iterable of pieces, which is gathered before the file is touched.
async function writeAwaiting(write, file, data, options) {
  if (
    typeof data === "object" &&
    !ArrayBuffer.isView(data) &&
    (data?.[Symbol.iterator] || data?.[Symbol.asyncIterator])
  ) {
    const { encoding } = internal.fs.optionsOf(options);
    data = Buffer.concat(
      (await Array.fromAsync(data)).map((piece) => internal.bytesOf(piece) ?? Buffer.from(piece, encoding)),
    );
  }
  write(fileOf(file), data, options);
}

function withCallback(call, answer = (result) => (result === undefined ? [] : [result])) {
  return (...given) => {
    const callback = given.pop();
    if (typeof callback !== "function") throw wrongType("cb", "of type function", callback);
    const fail = (error) => void setImmediate(callback, error);
    const succeed = (result) => void setImmediate(callback, null, ...answer(result, given));
    let result;
    try {
      result = call(...given);
    } catch (error) {
      if (error instanceof TypeError || error instanceof RangeError) throw error;
      return fail(error);
    }
    if (result instanceof Promise) result.then(succeed, fail);
    else succeed(result);
  };
}

function existsSync(path) {
  try {
    path = pathOf(path);
  } catch {
    return false;
  }
  return internal.fs.isDevice(path) || host("exists", path);
}

// With both options, Node's synchronous form goes straight to unlink, and so its errors name that call.
function rmSync(path, options) {
  try {
    calls.rm(path, options);
  } catch (error) {
    if (error?.syscall !== "lstat" || !options?.force || !options.recursive) throw error;
    calls.unlink(path);
  }
}

// Beneath a link that leads nowhere, the other forms blame the link, and this one the whole path.
function mkdirSync(path, options) {
  try {
    return calls.mkdir(path, options);
  } catch (error) {
    if (error?.code !== "ENOTDIR" || error.path === textOf(pathOf(path))) throw error;
    calls.mkdir(path);
  }
}

internal.define("node:fs/promises", () => {
  const promises = { constants, ...refusing("fs.promises.", `${MISSING} watch`) };
  for (const [name, call] of Object.entries(calls)) {
    if (!ON_DESCRIPTORS.includes(name)) promises[name] = async (...given) => call(...given);
  }
  return Object.assign(promises, {
    cp: copyAwaiting,
    open: async (...given) => new FileHandle(calls.open(...given)),
    readFile: async (file, options) => calls.readFile(fileOf(file), options),
    writeFile: (...given) => writeAwaiting(calls.writeFile, ...given),
    appendFile: (...given) => writeAwaiting(calls.appendFile, ...given),
  });
});

// Built into the snapshot, so that importing it costs a run nothing.
const fs = {
  constants,
  Dirent,
  Stats,
  existsSync,
  F_OK: 0,
  X_OK: 1,
  W_OK: 2,
  R_OK: 4,
  exists: (path, callback) => void setImmediate(callback, existsSync(path)),
  ...refusing("fs.", `${MISSING} fchown readv writev`.replace(/\w+/g, "$& $&Sync")),
  ...refusing(
    "fs.",
    "createReadStream createWriteStream ReadStream WriteStream watch watchFile unwatchFile openAsBlob",
  ),
};
for (const [name, call] of Object.entries(calls))
  Object.assign(fs, { [name]: withCallback(call), [`${name}Sync`]: call });

const readInto = withCallback(calls.read, (count, given) => [count, given[1]]);
Object.assign(fs, {
  mkdirSync,
  rmSync,
  cp: withCallback(copyAwaiting),
  close: (fd, callback) => (callback ? withCallback(calls.close)(fd, callback) : calls.close(fd)),
  read: (fd, ...given) => readInto(fd, ...readArguments(given.slice(0, -1)), given.at(-1)),
  write: withCallback(calls.write, (count, given) => [count, given[1]]),
  realpath: Object.assign(withCallback(realpathByName), { native: fs.realpath }),
  realpathSync: Object.assign(realpathByName, { native: calls.realpath }),
});

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
fs.exists[PROMISIFIED] = async (path) => existsSync(path);
fs.read[PROMISIFIED] = (fd, ...given) => new FileHandle(fd).read(...given);
fs.write[PROMISIFIED] = (fd, ...given) => new FileHandle(fd).write(...given);

internal.define("node:fs", () => Object.assign(fs, { promises: internal.module("node:fs/promises") }));
