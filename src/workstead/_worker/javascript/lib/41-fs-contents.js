// The calls of node:fs that read and write, whole files or through a descriptor.

const { asBuffer, bytesOf, decode, encode, requireInteger, wrongType } = internal;
const { Stats, calls, constants, fileError, flagsOf, host, microsecondsOf, modeOf, optionsOf, pathOf } = internal.fs;

const DEVICE_PATHS = new Map([
  ["/dev/stdin", "stdin"],
  ["/dev/stdout", "stdout"],
  ["/dev/stderr", "stderr"],
  ["/dev/null", "null"],
  ["/dev/fd/0", "stdin"],
  ["/dev/fd/1", "stdout"],
  ["/dev/fd/2", "stderr"],
]);
const LONGEST_AS_TEXT = 1 << 20;

// The descriptors that are not files, and so not the host's business.
const devices = new Map([
  [0, "stdin"],
  [1, "stdout"],
  [2, "stderr"],
]);
let nextDevice = 2 ** 30;
let unreadInput = new Uint8Array();

const descriptor = (fd) => requireInteger("fd", fd, 0, 2 ** 31 - 1);
const fileOf = (file) => (typeof file === "number" ? descriptor(file) : pathOf(file));
const deviceOf = (file) => devices.get(file) ?? DEVICE_PATHS.get(file);
const badDescriptor = (syscall) => fileError({ code: "EBADF", errno: -9, syscall });

function positionOf(position) {
  if (position === undefined || position === null || position == -1) return null;
  return requireInteger("position", typeof position === "bigint" ? Number(position) : position);
}

function readDevice(device, size) {
  if (device === "null") return new Uint8Array();
  if (device !== "stdin") throw badDescriptor("read");
  if (!unreadInput.length) unreadInput = internal.readStdin();
  const piece = unreadInput.subarray(0, size);
  unreadInput = unreadInput.subarray(piece.length);
  return piece;
}

function writeDevice(device, data) {
  if (device === "stdin") throw badDescriptor("write");
  if (device !== "null") internal.write(device, data);
}

function writeWhole(file, data, given, defaultFlag) {
  const { encoding, flag, mode } = optionsOf(given);
  if (typeof data === "string") {
    const isPlain = data.length < LONGEST_AS_TEXT && internal.encodingNamed(encoding || "utf8") === "utf8";
    data = isPlain ? data.toWellFormed() : encode(data, encoding || "utf8");
  } else if (ArrayBuffer.isView(data)) {
    data = bytesOf(data);
  } else {
    throw wrongType("data", "of type string or an instance of Buffer, TypedArray, or DataView", data);
  }
  file = fileOf(file);
  if (deviceOf(file)) writeDevice(deviceOf(file), data);
  else host("writeFile", file, data, flagsOf(flag || defaultFlag), modeOf(mode ?? 0o666));
}

// The part of a buffer that `offset, length, position` name, given one by one or as an object.
function partOf(buffer, range) {
  if (!ArrayBuffer.isView(buffer)) throw wrongType("buffer", "an instance of Buffer, TypedArray, or DataView", buffer);
  const [offset, length, position] =
    typeof range[0] === "object" && range[0] ? [range[0].offset, range[0].length, range[0].position] : range;
  const room = buffer.byteLength - requireInteger("offset", offset ?? 0, 0, buffer.byteLength);
  const size = requireInteger("length", length ?? room, 0, room);
  return [new Uint8Array(buffer.buffer, buffer.byteOffset + (offset ?? 0), size), positionOf(position)];
}

function fstat(fd, options) {
  if (!devices.has(descriptor(fd))) return new Stats(host("fstat", fd), options);
  return new Stats(
    [0, 0, devices.get(fd) === "null" ? constants.S_IFCHR | 0o666 : constants.S_IFIFO | 0o600, 1, 0, "0"],
    options,
  );
}

Object.assign(calls, {
  readFile(file, given) {
    const { encoding, flag } = optionsOf(given);
    file = fileOf(file);
    let data;
    if (deviceOf(file)) {
      const pieces = [];
      for (let piece; (piece = readDevice(deviceOf(file))).length;) pieces.push(piece);
      data = internal.joinBytes(pieces);
    } else {
      data = host("readFile", file, flagsOf(flag ?? "r"), internal.findEncoding(encoding) === "utf8");
    }
    if (typeof data === "string") return data;
    return encoding ? decode(data, encoding) : asBuffer(data);
  },
  writeFile: (file, data, options) => writeWhole(file, data, options, "w"),
  appendFile: (file, data, options) => writeWhole(file, data, options, "a"),
  copyFile(source, target, mode) {
    mode = requireInteger("mode", mode ?? 0, 0, 7);
    host("copyFile", pathOf(source, "src"), pathOf(target, "dest"), Boolean(mode & constants.COPYFILE_EXCL));
  },
  open(path, flags, mode) {
    path = pathOf(path);
    if (!DEVICE_PATHS.has(path)) return host("open", path, flagsOf(flags ?? "r"), modeOf(mode ?? 0o666));
    devices.set(nextDevice, DEVICE_PATHS.get(path));
    return nextDevice++;
  },
  close(fd) {
    if (!devices.delete(descriptor(fd))) host("close", fd);
  },
  read(fd, buffer, ...range) {
    const [part, position] = partOf(buffer, range);
    if (!part.length) return 0;
    const data = devices.has(descriptor(fd))
      ? readDevice(devices.get(fd), part.length)
      : host("read", fd, part.length, position);
    part.set(data);
    return data.length;
  },
  write(fd, data, ...range) {
    const [bytes, position] =
      typeof data === "string" ? [encode(data, range[1]), positionOf(range[0])] : partOf(data, range);
    if (devices.has(descriptor(fd))) writeDevice(devices.get(fd), bytes);
    else host("write", fd, bytes, position);
    return bytes.length;
  },
  fstat,
  // A run's writes become durable together when it ends, so these have only the descriptor to check.
  fsync: (fd) => void fstat(fd),
  fdatasync: (fd) => void fstat(fd),
  fchmod: (fd, mode) => void host("fchmod", descriptor(fd), modeOf(mode)),
  futimes: (fd, accessed, modified) => void host("futimes", descriptor(fd), microsecondsOf(modified)),
  ftruncate: (fd, size = 0) =>
    void host("ftruncate", descriptor(fd), Math.max(0, requireInteger("len", size, -Infinity))),
  truncate(path, size) {
    const fd = calls.open(path, "r+");
    try {
      calls.ftruncate(fd, size);
    } finally {
      calls.close(fd);
    }
  },
});

internal.fs.isDevice = (path) => DEVICE_PATHS.has(path);
