// Every Node process in the container loads this. It sends the global `fetch` through the proxy where Node is too
// old to heed NODE_USE_ENV_PROXY, and loads nothing until the first call.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const nativeFetch = globalThis.fetch;
let prepared = false;

if (typeof nativeFetch === "function") {
  globalThis.fetch = function fetch(resource, options = undefined) {
    if (!prepared) {
      prepared = true;
      useProxy();
    }
    return nativeFetch(resource, options);
  };
}

function useProxy() {
  void globalThis.Response; // loads Node's client, which makes the global dispatcher
  const agent = globalThis[DISPATCHER];
  if (agent?.constructor.name !== "Agent") return; // a proxy agent already, or the program's own
  const options = agent[Object.getOwnPropertySymbols(agent).find((key) => key.description === "options")] ?? {};
  if (typeof options.connect === "function") return;
  globalThis[DISPATCHER] = new agent.constructor({ ...options, connect: connector(options.connect) });
}

function connector(tlsOptions) {
  const net = require("net");
  const tls = require("tls");
  const { env } = process;
  let secureContext;

  function secured(socket, host, servername) {
    const ca = env.SSL_CERT_FILE && [env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS].flatMap(contentOf);
    secureContext ??= tls.createSecureContext({ ca: ca?.length ? ca : undefined, ...tlsOptions });
    servername ||= net.isIP(host) ? undefined : host;
    const upgraded = tls.connect({ servername, ...tlsOptions, socket, host, secureContext, ALPNProtocols: ["http/1.1"] });
    return once(upgraded, "secureConnect");
  }

  async function open({ hostname, protocol, port, servername }) {
    const secure = protocol === "https:";
    const host = hostname.replace(/^\[|\]$/g, "");
    const proxy = secure ? env.https_proxy : env.http_proxy;
    port ||= secure ? 443 : 80;
    const direct = !proxy || (env.no_proxy ?? "").split(",").some((entry) => exempts(entry.trim(), host));
    const socket = await (direct ? once(net.connect(port, host), "connect") : tunnel(new URL(proxy), host, port));
    socket.setNoDelay(true);
    return secure ? secured(socket, host, servername) : socket;
  }

  return (options, callback) => void open(options).then((socket) => callback(null, socket), callback);
}

function tunnel(proxy, host, port) {
  const path = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  const options = { host: proxy.hostname, port: proxy.port, method: "CONNECT", path, headers: { host: path } };
  return new Promise((resolve, reject) => {
    const request = require("http").request({ ...options, agent: false });
    request.on("error", reject).on("connect", (response, socket, said) => {
      if (response.statusCode === 200) return resolve(socket);
      socket.on("data", (more) => (said += more)).on("error", reject);
      socket.on("close", () => reject(new Error(`${said}`.trim() || `The proxy answered ${response.statusCode}.`)));
      socket.end();
    });
    request.end();
  });
}

function once(socket, event) {
  return new Promise((resolve, reject) => socket.on("error", reject).once(event, () => resolve(socket)));
}

function exempts(entry, host) {
  const name = entry.replace(/^\./, "");
  return entry === "*" || host === name || (name !== "" && host.endsWith(`.${name}`));
}

function contentOf(path) {
  try {
    return [require("fs").readFileSync(path)];
  } catch {
    return [];
  }
}
