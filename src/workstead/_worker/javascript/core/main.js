// A run from its start to its end: the default export, the value, uncaught errors, and the exit code.

const { native } = internal;
const { process } = globalThis;
const { stringify, parse } = JSON;
const NEVER_SETTLED = 13; // as in Node

let awaited = "A top-level await";
let value = "";
let isExiting = false;

function fail(text, code = 1) {
  internal.write("stderr", `${text}\n`);
  value = "";
  internal.exit(code);
}

function describe(error) {
  // With no room even for an error, the engine throws null.
  if (error === null || (error instanceof InternalError && error.message === "out of memory")) {
    const limit = `Out of memory. A JavaScript run may use ${internal.settings.memory >> 20} MiB.`;
    return error ? `RangeError: ${limit}${internal.framesOf(error)}` : `Uncaught null. That usually means: ${limit}`;
  }
  return error instanceof Error ? internal.format([error]) : `Uncaught ${internal.format([error])}`;
}

async function follow(evaluation) {
  await evaluation;
  const { name, args, largestResult } = internal.settings;
  const exported = (await import(name)).default;
  awaited = "The default export's promise";
  const result = await (typeof exported === "function" ? exported(args === null ? undefined : parse(args)) : exported);
  const text = stringify(internal.plain(result, "The result")) ?? "";
  if (text.length > largestResult) {
    throw new RangeError(`The result may be ${largestResult >> 20} MiB of JSON. Write more than that to a file.`);
  }
  value = text;
  awaited = null;
}

Object.assign(internal, {
  uncaught(error, origin = "uncaughtException") {
    try {
      if (!isExiting && process.emit("uncaughtException", error, origin)) return;
    } catch (another) {
      fail(describe(another), 7);
    }
    fail(describe(error));
  },

  finish() {
    if (awaited) fail(`Error: ${awaited} never settled, and nothing is left that could settle it.`, NEVER_SETTLED);
    internal.exit();
  },

  exit(code) {
    if (code !== undefined) process.exitCode = code;
    if (!isExiting) {
      isExiting = true;
      internal.attempt(() => process.emit("exit", process.exitCode ?? 0));
    }
    native.end(`${(process.exitCode ?? 0) & 0xff} ${value}`);
  },

  // ws:git, ws:artifacts and the application's modules, whose functions all return promises.
  hostModule(module) {
    const [names, needsFiles] = internal.call("engine.functions", module);
    const call = needsFiles ? internal.call : internal.callAsync;
    const invoke = async (name, values) => {
      while (values.length && values.at(-1) === undefined) values.pop();
      return call("engine.invoke", module, name, internal.plain(values, `What is passed to ${name}()`, true));
    };
    return Object.fromEntries(names.map((name) => [name, (...values) => invoke(name, values)]));
  },
});

native.hook("begin", (settings) => {
  internal.settings = settings;
  Object.assign(process.env, settings.env);
  process.argv.push("node", settings.name);
  internal.startClock();
});

native.hook("follow", (evaluation) => {
  follow(evaluation).catch((error) => {
    awaited = null;
    internal.uncaught(error);
  });
});

native.hook("uncaught", (error) => internal.uncaught(error));

native.hook("rejected", (reason, promise) => {
  if (!process.emit("unhandledRejection", reason, promise)) internal.uncaught(reason, "unhandledRejection");
});
