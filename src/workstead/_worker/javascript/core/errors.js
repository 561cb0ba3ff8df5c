// Stacks in Node's form, with the script's own places only, and hints for the mistakes that everyone makes here.

const USE_IMPORT = "Code here runs as an ES module: use import and export. To run CommonJS, use node in the container.";
const HINTS = [
  [/^(require|module|exports) is not defined$/, USE_IMPORT],
  [/^__(dir|file)name is not defined$/, "Use import.meta.dirname or import.meta.filename."],
  [/^Could not find export 'default' in module '\//, "If that file is CommonJS, import an ES build instead."],
  [
    /^(Intl|WebAssembly|Worker|WebSocket|Blob|File|FormData|(Readable|Writable|Transform)Stream) is not defined$/,
    "The JavaScript isolate lacks it: use node in the container.",
  ],
];
const FRAMES = /(\n {4}at .*)*$/;
const describe = Function.prototype.call.bind(Error.prototype.toString);
const stacks = new WeakMap();

function amend(error, { frames: _, name, ...fields }) {
  const kind = { Error, SyntaxError, TypeError }[name];
  if (kind) Object.setPrototypeOf(error, kind.prototype);
  Object.assign(error, fields);
}

// A script that sets its own prepareStackTrace must not be handed the library's functions.
Error.prepareStackTrace = (_, [site]) => void (Object.getPrototypeOf(site).getFunction = () => undefined);
new Error();

// Frames of the library count towards the limit before they are dropped.
Error.stackTraceLimit = 20;
Error.prepareStackTrace = (error, sites) => {
  const places = [];
  for (const site of sites) {
    const file = site.getFileName();
    if (!file || site.isNative() || file.startsWith("internal:")) continue;
    const name = site.getFunctionName();
    places.push([name === "<anonymous>" ? null : name, file, site.getLineNumber(), site.getColumnNumber()]);
  }
  const [frames, problem] = internal.local("engine.stack", places);
  if (problem) amend(error, problem);
  if (error instanceof ReferenceError || error instanceof SyntaxError) {
    const hint = HINTS.find(([pattern]) => pattern.test(error.message));
    if (hint) error.message += `. ${hint[1]}`;
  }
  return worded(error, (problem?.frames ?? "") + frames);
};

function worded(error, frames) {
  const stack = describe(error) + frames;
  stacks.set(error, { stack, frames });
  return stack;
}

// Node words a stack when it is first read, so a name or a message that was set after the error was made shows.
internal.stackOf = (error) => {
  const made = stacks.get(error);
  return made?.stack === error.stack ? describe(error) + made.frames : error.stack;
};

internal.USE_IMPORT = USE_IMPORT;
internal.framesOf = (error) => {
  const start = String(error.stack).indexOf("\n    at ");
  return start < 0 ? "" : FRAMES.exec(error.stack.slice(start))[0];
};
internal.restack = (error, frames) => void (error.stack = worded(error, frames));

internal.native.hook("frames", () => internal.framesOf(new Error()).split("\n", 11).join("\n"));

// A source is neither JavaScript nor TypeScript. The parser that got further has found the real fault.
internal.native.hook("later", (error, [problem, line]) => {
  if (!(error instanceof SyntaxError)) return error;
  if (line !== null && line <= Number(/:(\d+):\d+$/m.exec(internal.framesOf(error))?.[1])) return error;
  amend(error, problem);
  internal.restack(error, problem.frames);
  return error;
});
