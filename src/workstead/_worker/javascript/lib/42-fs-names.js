// The calls of node:fs that work on names and metadata.

const {
  encode,
  path: { join, resolve },
  requireInteger,
} = internal;
const { Dirent, Stats, calls, host, microsecondsOf, modeOf, named, optionsOf, ownError, pathOf, textOf } = internal.fs;

const isMissing = (error) => error?.code === "ENOENT" || error?.code === "ENOTDIR";

function stat(path, options, follow) {
  path = pathOf(path);
  try {
    return new Stats(host("stat", path, follow), options);
  } catch (error) {
    if (options?.throwIfNoEntry !== false || !isMissing(error)) throw error;
  }
}

const nameOf = (latin1, encoding) =>
  !encoding && !/[\x80-\xff]/.test(latin1) ? latin1 : named(encode(latin1, "latin1"), encoding);

Object.assign(calls, {
  stat: (path, options) => stat(path, options, true),
  lstat: (path, options) => stat(path, options, false),
  access(path, mode) {
    if (!internal.fs.isDevice(path)) host("access", pathOf(path), requireInteger("mode", mode ?? 0, 0, 7));
  },
  readdir(path, options) {
    const { encoding, recursive, withFileTypes } = optionsOf(options);
    path = pathOf(path);
    return host("readdir", path, recursive ? (withFileTypes ? "folders" : "links") : "never").map(
      ([folder, name, type]) => {
        if (!withFileTypes) return nameOf(folder ? `${folder}/${name}` : name, encoding);
        return new Dirent(nameOf(name, encoding), type, folder ? join(textOf(path), nameOf(folder)) : textOf(path));
      },
    );
  },
  mkdir(path, options) {
    const { mode = 0o777, recursive = false } = typeof options === "object" ? (options ?? {}) : { mode: options };
    if (typeof recursive !== "boolean") throw internal.wrongType("options.recursive", "of type boolean", recursive);
    return host("mkdir", pathOf(path), modeOf(mode), recursive) ?? undefined;
  },
  mkdtemp(prefix, options) {
    const { encoding } = optionsOf(options);
    return named(host("mkdtemp", pathOf(prefix, "prefix")), encoding);
  },
  rm(path, options) {
    const { force, recursive } = optionsOf(options);
    let stats;
    try {
      stats = calls.lstat(path);
    } catch (error) {
      if (force && error?.code === "ENOENT") return;
      throw error;
    }
    path = pathOf(path);
    if (!stats.isDirectory()) host("unlink", path);
    else if (recursive) host("removeTree", path);
    else throw ownError("ERR_FS_EISDIR", "Path is a directory", "EISDIR", 21, "is a directory", "rm", textOf(path));
  },
  rmdir(path, options) {
    host(options?.recursive && calls.lstat(path).isDirectory() ? "removeTree" : "rmdir", pathOf(path));
  },
  unlink: (path) => void host("unlink", pathOf(path)),
  rename: (source, target) => void host("rename", pathOf(source, "oldPath"), pathOf(target, "newPath")),
  link: (source, target) => void host("link", pathOf(source, "existingPath"), pathOf(target, "newPath")),
  symlink: (target, path) => void host("symlink", pathOf(target, "target"), pathOf(path)),
  readlink: (path, options) => named(host("readlink", pathOf(path)), optionsOf(options).encoding),
  realpath: (path, options) => named(host("realpath", pathOf(path)), optionsOf(options).encoding),
  chmod: (path, mode) => void host("chmod", pathOf(path), modeOf(mode)),
  utimes: (path, accessed, modified) => void host("utimes", pathOf(path), microsecondsOf(modified), true),
  lutimes: (path, accessed, modified) => void host("utimes", pathOf(path), microsecondsOf(modified), false),
});

// Node's own realpath, unlike the system's, folds `..` before it follows links, and names the first part that is missing.
internal.fs.realpathByName = (given, options) => {
  const path = resolve(textOf(pathOf(given)));
  try {
    return calls.realpath(path, options);
  } catch (error) {
    if (!error?.syscall || error.code === "EACCES") throw error;
    let reached = "";
    for (const name of path.split("/").slice(1)) {
      reached += `/${name}`;
      if (reached !== "/home" && calls.lstat(reached).isSymbolicLink() && calls.stat(reached))
        reached = calls.realpath(reached);
    }
    throw error;
  }
};
