// What the calls of node:fs share: their arguments, their errors, and the objects that they return.

const { asBuffer, bytesOf, decode, requireInteger, wrongType, wrongValue } = internal;

const constants = Object.freeze({
  F_OK: 0,
  X_OK: 1,
  W_OK: 2,
  R_OK: 4,
  COPYFILE_EXCL: 1,
  COPYFILE_FICLONE: 2,
  COPYFILE_FICLONE_FORCE: 4,
  O_RDONLY: 0,
  O_WRONLY: 1,
  O_RDWR: 2,
  O_CREAT: 0o100,
  O_EXCL: 0o200,
  O_NOCTTY: 0o400,
  O_TRUNC: 0o1000,
  O_APPEND: 0o2000,
  O_NONBLOCK: 0o4000,
  O_DSYNC: 0o10000,
  O_DIRECTORY: 0o200000,
  O_NOFOLLOW: 0o400000,
  O_SYNC: 0o4010000,
  S_IFMT: 0o170000,
  S_IFREG: 0o100000,
  S_IFDIR: 0o40000,
  S_IFLNK: 0o120000,
  S_IFCHR: 0o20000,
  S_IFBLK: 0o60000,
  S_IFIFO: 0o10000,
  S_IFSOCK: 0o140000,
  S_IRWXU: 0o700,
  S_IRUSR: 0o400,
  S_IWUSR: 0o200,
  S_IXUSR: 0o100,
  S_IRWXG: 0o70,
  S_IRGRP: 0o40,
  S_IWGRP: 0o20,
  S_IXGRP: 0o10,
  S_IRWXO: 0o7,
  S_IROTH: 0o4,
  S_IWOTH: 0o2,
  S_IXOTH: 0o1,
});

const DESCRIPTIONS = {
  EACCES: "permission denied",
  EBADF: "bad file descriptor",
  EBUSY: "resource busy or locked",
  EEXIST: "file already exists",
  EISDIR: "illegal operation on a directory",
  ELOOP: "too many symbolic links encountered",
  ENAMETOOLONG: "name too long",
  EXDEV: "cross-device link not permitted",
};

// From the fields that the host gives. Its `detail` is what Node could not know, such as a policy's reason.
function fileError({ code, errno, syscall, path, dest, detail, message = "" }) {
  const [from, to] = [typeof path === "string" ? ` '${path}'` : "", typeof dest === "string" ? ` -> '${dest}'` : ""];
  const error = new Error(
    `${code}: ${DESCRIPTIONS[code] ?? message.toLowerCase()}, ${syscall}${from}${to}${detail ? ` ${detail}` : ""}`,
  );
  return Object.assign(error, { errno, code, syscall }, from && { path }, to && { dest });
}

function host(name, ...values) {
  try {
    return internal.call(`fs.${name}`, ...values);
  } catch (error) {
    throw error?.syscall ? fileError(error) : error;
  }
}

// An error that Node raises by itself, before it asks the system.
function ownError(code, summary, cause, errno, why, syscall, path) {
  const error = new Error(`${summary}: ${syscall} returned ${cause} (${why}) ${path}`);
  internal.install(error, { name: "SystemError" });
  return Object.assign(error, { code, errno, syscall, path });
}

// Text, or bytes for a name that is not UTF-8.
function pathOf(value, name = "path") {
  if (value instanceof URL) value = internal.fileURLToPath(value);
  if (typeof value !== "string" && !(value instanceof Uint8Array)) {
    throw wrongType(name, "of type string or an instance of Buffer or URL", value);
  }
  if (value.includes(typeof value === "string" ? "\0" : 0)) {
    throw wrongValue(name, value, "must be a string, Uint8Array, or URL without null bytes");
  }
  return typeof value === "string" ? value.toWellFormed() : bytesOf(value);
}

const textOf = (path) => (typeof path === "string" ? path : decode(path));

function optionsOf(given) {
  const options = typeof given === "string" ? { encoding: given } : (given ?? {});
  if (typeof options !== "object") throw wrongType("options", "one of type string or object", given);
  const { encoding, signal } = options;
  if (encoding && encoding !== "buffer" && !internal.findEncoding(encoding))
    throw wrongValue("encoding", encoding, "is invalid encoding");
  if (signal?.aborted) {
    throw Object.assign(new Error("The operation was aborted", { cause: signal.reason }), {
      code: "ABORT_ERR",
      name: "AbortError",
    });
  }
  return options;
}

function flagsOf(given) {
  if (typeof given === "number") return requireInteger("flags", given);
  const [, action, plus] = /^(r|rs|sr|w|wx|xw|a|ax|xa|as|sa)(\+?)$/.exec(given) ?? [];
  if (!action) throw wrongValue("flags", given);
  const { O_APPEND, O_CREAT, O_EXCL, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY } = constants;
  if (action.includes("r")) return plus ? O_RDWR : O_RDONLY;
  return (
    (plus ? O_RDWR : O_WRONLY) |
    O_CREAT |
    (action.includes("a") ? O_APPEND : O_TRUNC) |
    (action.includes("x") ? O_EXCL : 0)
  );
}

function modeOf(given) {
  if (typeof given !== "string") return requireInteger("mode", given, 0, 2 ** 32 - 1);
  if (!/^[0-7]+$/.test(given)) throw wrongValue("mode", given, "must be a 32-bit unsigned integer or an octal string");
  return parseInt(given, 8);
}

function microsecondsOf(time) {
  if (time instanceof Date && !Number.isNaN(+time)) return time * 1000;
  if (typeof time === "number" && time < 0) return Date.now() * 1000;
  if ((typeof time === "string" || typeof time === "number") && Number.isFinite(+time)) return Math.round(time * 1e6);
  throw wrongType("time", "an instance of Date or an Time in seconds", time);
}

const named = (bytes, encoding) => (encoding === "buffer" ? asBuffer(bytes) : decode(bytes, encoding || "utf8"));

function addTypeTests(Class, typeOf) {
  const types = {
    File: "REG",
    Directory: "DIR",
    SymbolicLink: "LNK",
    CharacterDevice: "CHR",
    BlockDevice: "BLK",
    FIFO: "IFO",
    Socket: "SOCK",
  };
  for (const [name, type] of Object.entries(types)) {
    internal.install(Class.prototype, {
      [`is${name}`]() {
        return typeOf(this) === constants[`S_IF${type}`];
      },
    });
  }
}

const AGENT_ID = 1000;
const TIMES = ["atime", "mtime", "ctime", "birthtime"];

// A file has one time, that of its last change, which stands for all four.
class Stats {
  constructor([dev, ino, mode, nlink, size, nanoseconds], options) {
    const numbers = {
      dev,
      mode,
      nlink,
      uid: AGENT_ID,
      gid: AGENT_ID,
      rdev: 0,
      blksize: 4096,
      ino,
      size,
      blocks: Math.ceil(size / 4096) * 8,
    };
    const time = BigInt(nanoseconds);
    const milliseconds = Number(time / 1000000000n) * 1000 + Number(time % 1000000000n) / 1e6;
    const isBig = options?.bigint;
    for (const name in numbers) this[name] = isBig ? BigInt(numbers[name]) : numbers[name];
    for (const name of TIMES) this[`${name}Ms`] = isBig ? time / 1000000n : milliseconds;
    if (isBig) for (const name of TIMES) this[`${name}Ns`] = time;
    for (const name of TIMES) this[name] = new Date(Math.round(milliseconds));
  }
}
addTypeTests(Stats, (stats) => Number(stats.mode) & constants.S_IFMT);

const TYPE = Symbol("type");
const ENTRY_TYPES = [0, constants.S_IFREG, constants.S_IFDIR, constants.S_IFLNK, constants.S_IFIFO, constants.S_IFSOCK];

class Dirent {
  constructor(name, type, parentPath) {
    Object.assign(this, { name, parentPath, path: parentPath, [TYPE]: ENTRY_TYPES.indexOf(type) });
  }
}
addTypeTests(Dirent, (entry) => ENTRY_TYPES[entry[TYPE]]);

internal.fs = {
  constants,
  Stats,
  Dirent,
  fileError,
  ownError,
  host,
  pathOf,
  textOf,
  optionsOf,
  flagsOf,
  modeOf,
  microsecondsOf,
  named,
  calls: {}, // by Node's name, in their synchronous form
};
