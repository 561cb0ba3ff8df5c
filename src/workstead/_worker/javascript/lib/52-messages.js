// Request and Response.

const { Body, customInspect, splitBody, unsupported } = internal;

const NULL_BODY_STATUSES = [101, 204, 205, 304];
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const UNHONOURED = ["dispatcher", "integrity", "referrer"];

const shown = (name, value, keys, options, inspect) =>
  `${name} ${inspect(Object.fromEntries(keys.map((key) => [key, value[key]])), options)}`;

function urlOf(given) {
  const url = URL.parse(given);
  if (!url) throw new TypeError(`Failed to parse URL from ${given}`);
  return url;
}

function methodOf(given) {
  const method = `${given}`;
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(method)) throw new TypeError(`'${method}' is not a valid HTTP method.`);
  if (/^(connect|trace|track)$/i.test(method)) throw new TypeError(`'${method}' HTTP method is unsupported.`);
  return /^(delete|get|head|options|patch|post|put)$/i.test(method) ? method.toUpperCase() : method;
}

class Request extends Body {
  #fields;

  constructor(input, init) {
    const model = input instanceof Request ? input : null;
    const refused = UNHONOURED.find((name) => init?.[name]);
    if (refused) throw unsupported(`The ${refused} option of fetch`);
    const url = urlOf(model?.url ?? input);
    if (url.username || url.password) {
      throw new TypeError(
        "Request cannot be constructed from a URL that includes credentials. Use an Authorization header.",
      );
    }
    const method = methodOf(init?.method ?? model?.method ?? "GET");
    const redirect = init?.redirect ?? model?.redirect ?? "follow";
    if (!["follow", "manual", "error"].includes(redirect))
      throw new TypeError(`redirect is follow, manual or error, not ${redirect}.`);
    const body = init?.body ?? model?.body ?? null;
    if (body !== null && (method === "GET" || method === "HEAD"))
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    const signal = init?.signal ?? model?.signal ?? new AbortController().signal;
    if (!(signal instanceof AbortSignal)) throw internal.wrongType("signal", "an instance of AbortSignal", signal);
    super(body, init?.headers ?? model?.headers);
    this.#fields = { url: url.href, method, redirect, signal };
  }

  static {
    for (const name of ["url", "method", "redirect", "signal"]) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get() {
          return this.#fields[name];
        },
      });
    }
  }

  clone() {
    return new Request(this, { body: splitBody(this) });
  }

  [customInspect](depth, options, inspect) {
    return shown("Request", this, ["method", "url", "headers", "redirect", "signal"], options, inspect);
  }
}

class Response extends Body {
  #fields;

  constructor(body = null, init) {
    const status = Number(init?.status ?? 200);
    if (!(status >= 200 && status <= 599))
      throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.');
    if (body !== null && NULL_BODY_STATUSES.includes(status))
      throw new TypeError(`Response constructor: Invalid response status code ${status}`);
    super(body, init?.headers);
    this.#fields = { status, statusText: `${init?.statusText ?? ""}`, url: "", redirected: false, type: "default" };
  }

  static {
    for (const name of ["status", "statusText", "url", "redirected", "type"]) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get() {
          return this.#fields[name];
        },
      });
    }
    // A server may answer in ways that the constructor refuses.
    internal.responseOf = (body, headers, fields) => {
      const response = new Response(body, { headers });
      Object.assign(response.#fields, fields);
      if (fields.type !== "default") internal.freezeHeaders(response.headers);
      return response;
    };
  }

  static json(value, init) {
    const [text, headers] = [JSON.stringify(value), new Headers(init?.headers)];
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(text, { ...init, headers });
  }

  static error() {
    return internal.responseOf(null, {}, { status: 0, type: "error" });
  }

  static redirect(url, status = 302) {
    if (!REDIRECT_STATUSES.includes(status)) throw new RangeError(`Invalid status code ${status}`);
    return new Response(null, { status, headers: { location: urlOf(url).href } });
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  clone() {
    return internal.responseOf(splitBody(this), this.headers, this.#fields);
  }

  [customInspect](depth, options, inspect) {
    return shown(
      "Response",
      this,
      ["status", "statusText", "headers", "body", "bodyUsed", "ok", "redirected", "type", "url"],
      options,
      inspect,
    );
  }
}

internal.exposeClasses({ Request, Response });
Object.assign(internal, { NULL_BODY_STATUSES, REDIRECT_STATUSES });
