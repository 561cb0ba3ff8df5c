// URL, URLSearchParams and node:url. The parser is Ada, as in Node, reached through the worker's Python.

const { coded, customInspect, local, wrongType } = internal;

const text = (value) => `${value}`.toWellFormed();
const percent = (character) => `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
const escapeField = (value) =>
  encodeURIComponent(value)
    .replace(/[!'()~]/g, percent)
    .replaceAll("%20", "+");

const unescapeField = (value) =>
  value
    .replaceAll("+", " ")
    .replace(/(?:%[0-9a-f]{2})+/gi, (run) => internal.decode(Uint8Array.fromHex(run.replaceAll("%", ""))));

function parseQuery(query) {
  return query
    .replace(/^\?/, "")
    .split("&")
    .filter(Boolean)
    .map((field) => {
      const equals = field.indexOf("=");
      return (equals < 0 ? [field, ""] : [field.slice(0, equals), field.slice(equals + 1)]).map(unescapeField);
    });
}

let bindQuery;

class URLSearchParams {
  #pairs = [];
  #onChange = null;

  static {
    bindQuery = (params, query, onChange) => {
      params.#pairs = parseQuery(query);
      params.#onChange = onChange;
    };
  }

  constructor(given = "") {
    if (given === null || (typeof given !== "object" && typeof given !== "function")) {
      this.#pairs = parseQuery(text(given ?? ""));
      return;
    }
    for (const pair of given[Symbol.iterator] ? given : Object.entries(given)) {
      const both = typeof pair === "object" && pair?.[Symbol.iterator] ? [...pair] : [];
      if (both.length !== 2)
        throw coded(TypeError, "ERR_INVALID_TUPLE", "Each query pair must be an iterable [name, value] tuple");
      this.#pairs.push(both.map(text));
    }
  }

  #matching(name, value) {
    [name, value] = [text(name), value === undefined ? value : text(value)];
    return (pair) => pair[0] === name && (value === undefined || pair[1] === value);
  }

  get size() {
    return this.#pairs.length;
  }

  append(name, value) {
    this.#pairs.push([text(name), text(value)]);
    this.#onChange?.();
  }

  delete(name, value) {
    const matches = this.#matching(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#onChange?.();
  }

  get(name) {
    return this.#pairs.find(this.#matching(name))?.[1] ?? null;
  }

  getAll(name) {
    return this.#pairs.filter(this.#matching(name)).map((pair) => pair[1]);
  }

  has(name, value) {
    return this.#pairs.some(this.#matching(name, value));
  }

  set(name, value) {
    const matches = this.#matching(name);
    const first = this.#pairs.find(matches);
    if (!first) return this.append(name, value);
    first[1] = text(value);
    this.#pairs = this.#pairs.filter((pair) => pair === first || !matches(pair));
    this.#onChange?.();
  }

  sort() {
    this.#pairs.sort(([left], [right]) => (left < right ? -1 : +(left > right)));
    this.#onChange?.();
  }

  *entries() {
    for (let at = 0; at < this.#pairs.length; at++) yield [...this.#pairs[at]];
  }

  keys() {
    return this.entries().map((pair) => pair[0]);
  }

  values() {
    return this.entries().map((pair) => pair[1]);
  }

  forEach(visit, receiver) {
    for (const [name, value] of this) visit.call(receiver, value, name, this);
  }

  toString() {
    return this.#pairs.map((pair) => pair.map(escapeField).join("=")).join("&");
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  [customInspect](depth, options, inspect) {
    const items = this.#pairs.map((pair) => pair.map((part) => inspect(part)).join(" => "));
    if (!items.length) return "URLSearchParams {}";
    const isLong = items.join(", ").length > options.breakLength;
    return `URLSearchParams {${isLong ? `\n  ${items.join(",\n  ")}` : ` ${items.join(", ")}`} }`;
  }
}

const parse = (input, base) => local("url", text(input), base === undefined ? null : text(base));

class URL {
  #parts;
  #params = null;
  #isStale = false; // the parameters have changed since the parts were worked out

  static {
    for (const name of [
      "href",
      "origin",
      "protocol",
      "username",
      "password",
      "host",
      "hostname",
      "port",
      "pathname",
      "search",
      "hash",
    ]) {
      const get = function () {
        return this.#current()[name];
      };
      const set = function (value) {
        this.#parts = name === "href" ? new URL(value).#parts : local("url", this.href, null, name, text(value));
        this.#isStale = false;
        if (this.#params && (name === "href" || name === "search")) this.#bind();
      };
      Object.defineProperty(this.prototype, name, {
        get,
        set: name === "origin" ? undefined : set,
        enumerable: true,
        configurable: true,
      });
    }
  }

  constructor(input, base) {
    this.#parts = parse(input, base);
    if (!this.#parts) {
      const details = base === undefined ? { input: text(input) } : { input: text(input), base: text(base) };
      throw Object.assign(coded(TypeError, "ERR_INVALID_URL", "Invalid URL"), details);
    }
  }

  static canParse(input, base) {
    return parse(input, base) !== null;
  }

  static parse(input, base) {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  #current() {
    if (this.#isStale) this.#parts = local("url", this.#parts.href, null, "search", `${this.#params}`);
    this.#isStale = false;
    return this.#parts;
  }

  #bind() {
    bindQuery(this.#params, this.#parts.search, () => (this.#isStale = true));
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#bind();
    }
    return this.#params;
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }

  [customInspect](depth, options, inspect) {
    const { hash, ...parts } = this.#current();
    return depth < 0 ? "[URL]" : `URL ${inspect({ ...parts, searchParams: this.searchParams, hash }, options)}`;
  }
}

function fileURLToPath(url) {
  if (typeof url === "string") url = new URL(url);
  if (!(url instanceof URL)) throw wrongType("path", "of type string or an instance of URL", url);
  if (url.protocol !== "file:") throw coded(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  if (url.hostname)
    throw coded(TypeError, "ERR_INVALID_FILE_URL_HOST", 'File URL host must be "localhost" or empty on linux');
  if (/%2f/i.test(url.pathname))
    throw coded(TypeError, "ERR_INVALID_FILE_URL_PATH", "File URL path must not include encoded / characters");
  return decodeURIComponent(url.pathname);
}

function pathToFileURL(path) {
  const whole = internal.path.resolve(internal.requireString("path", path));
  const slash = path.endsWith("/") && whole !== "/" ? "/" : "";
  return new URL(`file://${whole.replace(/[\0- %\\?#[\]^|~]/g, percent)}${slash}`);
}

internal.exposeClasses({ URL, URLSearchParams });
internal.fileURLToPath = fileURLToPath;

internal.define("node:url", () => ({
  URL,
  URLSearchParams,
  fileURLToPath,
  pathToFileURL,
  ...internal.refusing("url.", "parse format resolve domainToASCII domainToUnicode urlToHttpOptions"),
}));
