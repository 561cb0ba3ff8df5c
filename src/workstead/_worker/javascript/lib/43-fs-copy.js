// fs.cp. It is a generator that yields each answer of the filter, so that one form can await it and the other need not.

const { dirname, isAbsolute, join, resolve } = internal.path;
const { calls, optionsOf, ownError, pathOf, textOf } = internal.fs;

const isWithin = (inner, outer) => `${resolve(inner)}/`.startsWith(`${resolve(outer)}/`);
const isSame = (first, second) => second !== undefined && first.ino === second.ino && first.dev === second.dev;
const invalid = (why, path) => ownError("ERR_FS_CP_EINVAL", "Invalid src or dest", "EINVAL", 22, why, "cp", path);

function statIfThere(stat, path) {
  try {
    return stat(path);
  } catch (error) {
    if (error?.code !== "ENOENT") throw error;
  }
}

function checkPair(source, target, stats, existing) {
  if (isSame(stats, existing)) throw invalid("src and dest cannot be the same", target);
  if (existing && stats.isDirectory() && !existing.isDirectory()) {
    const why = `cannot overwrite non-directory ${target} with directory ${source}`;
    throw ownError(
      "ERR_FS_CP_DIR_TO_NON_DIR",
      "Cannot overwrite non-directory with directory",
      "EISDIR",
      21,
      why,
      "cp",
      target,
    );
  }
  if (existing?.isDirectory() && !stats.isDirectory()) {
    const why = `cannot overwrite directory ${target} with non-directory ${source}`;
    throw ownError(
      "ERR_FS_CP_NON_DIR_TO_DIR",
      "Cannot overwrite directory with non-directory",
      "ENOTDIR",
      20,
      why,
      "cp",
      target,
    );
  }
}

function prepareParents(source, target, stats) {
  const intoItself = () => invalid(`cannot copy ${source} to a subdirectory of self ${target}`, target);
  if (stats.isDirectory() && isWithin(target, source)) throw intoItself();
  for (let parent = dirname(resolve(target)); parent !== "/" && parent !== "/home"; parent = dirname(parent)) {
    if (isSame(stats, statIfThere(calls.stat, parent))) throw intoItself();
  }
  calls.mkdir(dirname(target), { recursive: true });
}

function copyFile(source, target, stats, existing, { force = true, errorOnExist, mode, preserveTimestamps }) {
  if (existing && !force) {
    if (errorOnExist)
      throw ownError(
        "ERR_FS_CP_EEXIST",
        "Target already exists",
        "EEXIST",
        17,
        `${target} already exists`,
        "cp",
        target,
      );
    return;
  }
  if (existing) calls.unlink(target);
  calls.copyFile(source, target, mode);
  if (preserveTimestamps) calls.utimes(target, stats.atime, stats.mtime);
}

function copyLink(source, target, existing, { verbatimSymlinks }) {
  let text = calls.readlink(source);
  if (!verbatimSymlinks && !isAbsolute(text)) text = resolve(dirname(source), text);
  if (existing?.isSymbolicLink()) {
    const present = resolve(dirname(target), calls.readlink(target));
    if (isWithin(present, text)) throw invalid(`cannot copy ${text} to a subdirectory of self ${present}`, target);
    if (calls.stat(source).isDirectory() && isWithin(text, present)) {
      const summary = "Cannot overwrite symlink in subdirectory of self";
      throw ownError(
        "ERR_FS_CP_SYMLINK_TO_SUBDIRECTORY",
        summary,
        "EINVAL",
        22,
        `cannot overwrite ${present} with ${text}`,
        "cp",
        target,
      );
    }
    calls.unlink(target);
  }
  calls.symlink(text, target);
}

function* copyEntry(source, target, options, isTop) {
  if (options.filter && !(yield options.filter(source, target))) return;
  const stat = options.dereference ? calls.stat : calls.lstat;
  const [stats, existing] = [stat(source), statIfThere(stat, target)];
  checkPair(source, target, stats, existing);
  if (isTop) prepareParents(source, target, stats);
  if (stats.isSymbolicLink()) return copyLink(source, target, existing, options);
  if (!stats.isDirectory()) return copyFile(source, target, stats, existing, options);
  if (!options.recursive) {
    throw ownError(
      "ERR_FS_EISDIR",
      "Path is a directory",
      "EISDIR",
      22,
      `${source} is a directory (not copied)`,
      "cp",
      source,
    );
  }
  if (!existing) calls.mkdir(target);
  for (const name of calls.readdir(source)) yield* copyEntry(join(source, name), join(target, name), options, false);
  if (!existing) calls.chmod(target, stats.mode);
}

const copying = (source, target, options) =>
  copyEntry(textOf(pathOf(source, "src")), textOf(pathOf(target, "dest")), optionsOf(options), true);

calls.cp = (...given) => {
  const steps = copying(...given);
  for (let step = steps.next(); !step.done; step = steps.next(step.value)) {
    if (step.value instanceof Promise) {
      throw internal.coded(
        TypeError,
        "ERR_INVALID_RETURN_VALUE",
        "The filter of cpSync must return a boolean, not a promise",
      );
    }
  }
};

internal.fs.copyAwaiting = async (...given) => {
  const steps = copying(...given);
  for (let step = steps.next(); !step.done;) step = steps.next(await step.value);
};
