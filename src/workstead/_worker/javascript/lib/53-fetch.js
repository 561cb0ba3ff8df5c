// fetch. The host makes one request at a time for it, through the proxy, so the rules see every hop of a redirect.

const { BodyStream, NULL_BODY_STATUSES, REDIRECT_STATUSES, call, callAsync } = internal;

const MOST_REDIRECTS = 20;
const MOST_ASKING = 32; // requests that have no answer yet. More wait their turn.
const DEFAULT_HEADERS = { accept: "*/*", "accept-encoding": "gzip, deflate", "user-agent": "node" };
const ABOUT_THE_BODY = ["content-encoding", "content-language", "content-length", "content-location", "content-type"];
const FOR_ONE_ORIGIN = ["authorization", "cookie", "proxy-authorization"];

let lastNumber = 0;
let asking = 0;
const queued = new Set();

// Node says only "fetch failed", and leaves the reason to `cause`.
// `origin` is an error made when fetch was called: by the time a request fails, the script has left the stack.
function failed(origin, reason, code, what = "fetch failed") {
  const error = new TypeError(`${what}: ${reason}`, { cause: Object.assign(new Error(reason), code && { code }) });
  internal.restack(error, internal.framesOf(origin));
  return error;
}

function unlessAborted(signal, promise, onAbort) {
  return new Promise((resolve, reject) => {
    const abort = () => {
      onAbort();
      reject(signal.reason);
    };
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

async function inTurn(signal, work) {
  if (asking < MOST_ASKING) {
    asking++;
  } else {
    const { promise, resolve } = Promise.withResolvers();
    queued.add(resolve);
    await unlessAborted(signal, promise, () => queued.delete(resolve) || passTurn());
  }
  try {
    return await work();
  } finally {
    passTurn();
  }
}

function passTurn() {
  const [next] = queued;
  if (queued.delete(next)) next();
  else asking--;
}

// One request and its answer. It is the source of the answer's body.
class Exchange {
  #number = ++lastNumber;
  #signal;
  #origin;

  constructor(signal, origin) {
    this.#signal = signal;
    this.#origin = origin;
  }

  async #await(step, what) {
    if (this.#signal.aborted) {
      this.cancel();
      throw this.#signal.reason;
    }
    const answer = await unlessAborted(this.#signal, callAsync(`fetch.${step}`, this.#number), () => this.cancel());
    if (!answer?.failure || this.#number === 0) return answer?.failure ? null : answer;
    this.cancel();
    throw failed(this.#origin, answer.failure, answer.code, what);
  }

  send(url, method, headers, body) {
    this.#signal.throwIfAborted();
    const refusal = call("fetch.start", this.#number, url, method, internal.fieldsOf(headers), body);
    if (refusal) throw failed(this.#origin, refusal.failure);
    return this.#await("head");
  }

  pull() {
    return this.#await("read", "terminated");
  }

  cancel() {
    call("fetch.cancel", this.#number);
    this.#number = 0;
  }
}

function fromDataUrl(url, origin) {
  const [, type, isBase64, content] = /^data:([^,]*?)(;\s*base64)?,(.*)$/is.exec(url) ?? [];
  if (content === undefined) throw failed(origin, "The data: URL has no comma.");
  const binary = content.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  const headers = {
    "content-type": type.startsWith(";") ? `text/plain${type}` : type || "text/plain;charset=US-ASCII",
  };
  return internal.responseOf(internal.encode(binary, isBase64 ? "base64" : "latin1"), headers, {
    statusText: "OK",
    type: "basic",
    url,
  });
}

async function fetch(input, init) {
  const origin = new Error();
  const request = new Request(input, init);
  const { headers, redirect, signal } = request;
  signal.throwIfAborted();
  let [url, method] = [request.url.split("#")[0], request.method];
  if (url.startsWith("data:")) return fromDataUrl(url, origin);
  let body = request.body || ["POST", "PUT", "PATCH"].includes(method) ? await request.bytes() : null;
  for (const [name, value] of Object.entries(DEFAULT_HEADERS)) if (!headers.has(name)) headers.set(name, value);
  headers.delete("host");

  for (let hops = 0; ; hops++) {
    const exchange = new Exchange(signal, origin);
    const { status, reason, headers: fields } = await inTurn(signal, () => exchange.send(url, method, headers, body));
    const location = fields.find(([name]) => name.toLowerCase() === "location")?.[1];
    if (
      !REDIRECT_STATUSES.includes(status) ||
      redirect === "manual" ||
      (location === undefined && redirect === "follow")
    ) {
      const hasBody = method !== "HEAD" && !NULL_BODY_STATUSES.includes(status);
      if (!hasBody) exchange.cancel();
      const about = { status, statusText: reason, url, redirected: hops > 0, type: "basic" };
      return internal.responseOf(hasBody ? new BodyStream(exchange) : null, fields, about);
    }
    exchange.cancel();
    if (redirect === "error") throw failed(origin, "unexpected redirect");
    if (hops === MOST_REDIRECTS) throw failed(origin, "redirect count exceeded");
    const next = URL.parse(internal.decode(internal.encode(location, "latin1")), url);
    if (!next || next.username || next.password) {
      throw failed(origin, "The redirect's URL is malformed, or holds credentials.");
    }
    if ((status < 303 && method === "POST") || (status === 303 && method !== "GET" && method !== "HEAD")) {
      [method, body] = ["GET", null];
      for (const name of ABOUT_THE_BODY) headers.delete(name);
    }
    if (next.origin !== new URL(url).origin) for (const name of FOR_ONE_ORIGIN) headers.delete(name);
    url = next.href.split("#")[0];
  }
}

internal.install(globalThis, { fetch });
