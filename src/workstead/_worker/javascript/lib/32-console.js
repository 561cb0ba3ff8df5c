// util.format, and the console that prints with it.

const { inspect, write } = internal;
const { widthOf } = internal.layout;

const isObject = (value) => typeof value === "object" && value !== null;
const isNative = (method) =>
  typeof method !== "function" || Function.prototype.toString.call(method).includes("[native code]");

function asText(value, options) {
  if (typeof value === "bigint" || typeof value === "number") return inspect(value);
  if (isObject(value) && isNative(value.toString) && isNative(value[Symbol.toPrimitive]))
    return inspect(value, { ...options, depth: 0 });
  return String(value);
}

const asNumber = (convert) => (value) => inspect(typeof value === "symbol" ? NaN : convert(value));

function asJson(value) {
  try {
    return `${JSON.stringify(value)}`;
  } catch (error) {
    if (error instanceof TypeError && /circular/i.test(error.message)) return "[Circular]";
    throw error;
  }
}

const SPECIFIERS = {
  s: asText,
  d: asNumber((value) => (typeof value === "bigint" ? value : Number(value))),
  i: asNumber((value) => (typeof value === "bigint" ? value : parseInt(value))),
  f: asNumber(parseFloat),
  j: asJson,
  o: (value, options) => inspect(value, { ...options, depth: 4 }),
  O: inspect,
  c: () => "",
};

function format(values, options) {
  let used = 0;
  const parts = [];
  if (typeof values[0] === "string" && values.length > 1) {
    used = 1;
    parts.push(
      values[0].replace(/%([sdifjoOc%])/g, (whole, letter) => {
        if (letter === "%") return letter;
        return used < values.length ? SPECIFIERS[letter](values[used++], options) : whole;
      }),
    );
  }
  for (const value of values.slice(used)) parts.push(typeof value === "string" ? value : inspect(value, options));
  return parts.join(" ");
}

function drawTable(data, only) {
  const cell = (value) => {
    const depth = isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2 ? -1 : 0;
    return inspect(value, { depth, maxArrayLength: 3, breakLength: Infinity });
  };
  let rows;
  if (data instanceof Map) {
    rows = [["(iteration index)", "Key", "Values"], ...[...data].map((pair, at) => [`${at}`, ...pair.map(cell)])];
  } else if (data instanceof Set) {
    rows = [["(iteration index)", "Values"], ...[...data].map((item, at) => [`${at}`, cell(item)])];
  } else {
    const entries = Object.entries(data);
    const keys = entries.flatMap(([, item]) => only ?? (isObject(item) ? Object.keys(item) : []));
    const names = Object.keys(Object.fromEntries(keys.map((key) => [key, true])));
    const hasValues = !only && entries.some(([, item]) => !isObject(item));
    rows = entries.map(([index, item]) => [
      index,
      ...names.map((name) => (isObject(item) && Object.hasOwn(item, name) ? cell(item[name]) : "")),
      ...(hasValues ? [isObject(item) ? "" : cell(item)] : []),
    ]);
    rows.unshift(["(index)", ...names, ...(hasValues ? ["Values"] : [])]);
  }
  const widths = rows[0].map((_, column) => rows.reduce((most, row) => Math.max(most, widthOf(row[column])), 0));
  const rule = ([left, middle, right]) => left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [head, ...body] = rows.map(
    (row) => `│ ${row.map((text, at) => text + " ".repeat(widths[at] - widthOf(text))).join(" │ ")} │`,
  );
  return [rule("┌┬┐"), head, rule("├┼┤"), ...body, rule("└┴┘")].join("\n");
}

let margin = "";
const counts = new Map();
const timers = new Map();

const print = (stream, text) => write(stream, `${margin}${margin ? text.replaceAll("\n", `\n${margin}`) : text}\n`);
const log = (...values) => print("stdout", format(values));
const error = (...values) => print("stderr", format(values));

function group(...values) {
  if (values.length) log(...values);
  margin += "  ";
}

function timeLog(label = "default", ...values) {
  if (!timers.has(label)) return error("Warning: No such label '%s'", label);
  const elapsed = performance.now() - timers.get(label);
  log("%s: %s", label, elapsed < 1000 ? `${+elapsed.toFixed(3)}ms` : `${(elapsed / 1000).toFixed(3)}s`, ...values);
}

Object.assign(console, {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  group,
  groupCollapsed: group,
  timeLog,
  groupEnd() {
    margin = margin.slice(2);
  },
  dir: (value, options) => print("stdout", inspect(value, { customInspect: false, ...options })),
  table: (data, only) => (isObject(data) ? print("stdout", drawTable(data, only)) : log(data)),
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    print("stdout", `${label}: ${counts.get(label)}`);
  },
  countReset(label = "default") {
    counts.delete(label);
  },
  time(label = "default") {
    if (!timers.has(label)) timers.set(label, performance.now());
  },
  timeEnd(label = "default") {
    timeLog(label);
    timers.delete(label);
  },
  clear() {}, // as in Node, when the output is not a terminal
});

internal.format = format;
internal.define("node:console", () => console);
