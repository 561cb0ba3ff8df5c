// node:path, for POSIX.

const { requireString } = internal;

function collapse(path, mayClimb) {
  const kept = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name !== "..") kept.push(name);
    else if (kept.length && kept.at(-1) !== "..") kept.pop();
    else if (mayClimb) kept.push(name);
  }
  return kept;
}

function withoutFinalSlashes(path) {
  let end = path.length;
  while (end > 0 && path[end - 1] === "/") end--;
  return path.slice(0, end);
}

const isAbsolute = (path) => requireString("path", path).startsWith("/");

function normalize(path) {
  const root = isAbsolute(path) ? "/" : "";
  const names = collapse(path, !root).join("/");
  if (root && !names) return root;
  return root + (names || ".") + (path.endsWith("/") ? "/" : "");
}

const join = (...paths) => normalize(paths.filter((path) => requireString("path", path)).join("/"));

function resolve(...paths) {
  let whole = "";
  for (let at = paths.length - 1; !whole.startsWith("/"); at--) {
    const path = at < 0 ? process.cwd() : requireString(`paths[${at}]`, paths[at]);
    if (path) whole = `${path}/${whole}`;
    if (at < 0) break;
  }
  return `/${collapse(whole, false).join("/")}`;
}

function relative(from, to) {
  const [start, end] = [requireString("from", from), requireString("to", to)].map((path) => collapse(resolve(path)));
  let shared = 0;
  while (shared < start.length && start[shared] === end[shared]) shared++;
  return [...start.slice(shared).fill(".."), ...end.slice(shared)].join("/");
}

function dirname(path) {
  const slash = withoutFinalSlashes(requireString("path", path)).lastIndexOf("/");
  if (slash <= 0) return isAbsolute(path) ? "/" : ".";
  return slash === 1 && isAbsolute(path) ? "//" : path.slice(0, slash);
}

function basename(path, suffix = "") {
  const trimmed = withoutFinalSlashes(requireString("path", path));
  const name = trimmed.slice(trimmed.lastIndexOf("/") + 1);
  if (requireString("suffix", suffix) === path) return "";
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

function extname(path) {
  const name = basename(path);
  const dot = name.lastIndexOf(".");
  return dot > 0 && name !== ".." ? name.slice(dot) : "";
}

function parse(path) {
  const [root, base, ext] = [isAbsolute(path) ? "/" : "", basename(path), extname(path)];
  const slash = withoutFinalSlashes(path).lastIndexOf("/");
  return {
    root,
    dir: slash > 0 ? path.slice(0, slash) : root,
    base,
    ext,
    name: base.slice(0, base.length - ext.length),
  };
}

function format(parts) {
  if (parts === null || typeof parts !== "object") throw internal.wrongType("pathObject", "of type object", parts);
  const extension = parts.ext ? `${parts.ext[0] === "." ? "" : "."}${parts.ext}` : "";
  const [folder, base] = [parts.dir || parts.root, parts.base || `${parts.name || ""}${extension}`];
  if (!folder) return base;
  return folder === parts.root ? folder + base : `${folder}/${base}`;
}

const functions = { basename, dirname, extname, format, isAbsolute, join, normalize, parse, relative, resolve };
internal.path = functions;

internal.define("node:path", () => {
  const path = { ...functions, sep: "/", delimiter: ":", toNamespacedPath: (same) => same };
  const win32 = { ...internal.refusing("path.win32.", Object.keys(functions).join(" ")), sep: "\\", delimiter: ";" };
  return Object.assign(path, { posix: path, win32 }, internal.refusing("path.", "matchesGlob"));
});
internal.define("node:path/posix", () => internal.module("node:path"));
