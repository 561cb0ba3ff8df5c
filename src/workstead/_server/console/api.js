// The server's HTTP API. The token is kept for this tab alone, and is never in a cookie or a URL.

const KEY = "workstead-token";

export const session = {
  token: null, // what the secret allows, as the server describes it
  onRefused: () => {},
  get secret() {
    return sessionStorage.getItem(KEY);
  },
  set secret(value) {
    if (value === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, value);
  },
};

class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

async function request(path, { query = {}, body, headers, signal, secret = session.secret } = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  let answer;
  try {
    answer = await fetch(`v1/${path}${given.size ? "?" : ""}${given}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${secret}`, ...(body && { "content-type": "application/json" }), ...headers },
      signal,
    });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError(`The server cannot be reached.${body ? " Check whether this was done." : ""}`, 0);
  }
  if (answer.ok) return answer;
  const told = (await answer.json().catch(() => null))?.error;
  const error = new ApiError(told?.message ?? `The server answered ${answer.status}.`, answer.status, told?.code);
  if (answer.status === 401 && secret === session.secret) session.onRefused(error);
  throw error;
}

export async function ask(path, options) {
  const answer = await request(path, options);
  return answer.status === 204 ? null : answer.json();
}

// One view's way to a workspace. Its reads end with the view, and its changes do not.
export function workspaceApi(name, signal) {
  const at = (path) => `workspaces/${name}${path && "/"}${path}`;
  return {
    name,
    signal,
    get: (path, query) => ask(at(path), { query, signal }),
    post: (path, body = {}, query) => ask(at(path), { body, query }),
    raw: (path, options) => request(at(path), { signal, ...options }),
  };
}

// Server-sent events. The browser's own EventSource cannot send a token.
export async function* eventsOf(answer) {
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const [kind, data] = [/^event: (.*)/, /\ndata: (.*)/].map((field) => field.exec(event)?.[1]);
      if (kind) yield [kind, JSON.parse(data)];
    }
  }
}

// Calls `look` again and again while the tab is in view, and at once when the function that it returns is called.
export function keepLooking(signal, seconds, look) {
  let wake = () => {};
  let isWanted = false;
  const hurry = () => {
    isWanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      isWanted = false;
      if (isFirst || !document.hidden) await look();
      if (!isWanted) await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
    }
  })();
  return hurry;
}
