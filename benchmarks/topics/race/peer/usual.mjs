// Runs usual.js under Miniflare, and prints its port. The argument is the folder for its storage.
import { Miniflare } from "miniflare";

const miniflare = new Miniflare({
  modules: [{ type: "ESModule", path: "built/usual.js" }],
  compatibilityDate: "2026-07-30",
  compatibilityFlags: ["nodejs_compat", "experimental"],
  durableObjects: { AGENTS: { className: "Agent", useSQLite: true, unsafePreventEviction: true } },
  durableObjectsPersist: process.argv[2],
  workerLoaders: { LOADER: {} },
  host: "127.0.0.1",
  port: 0,
  // Nothing leaves the machine: neither Miniflare's download of request metadata, nor a Worker's fetch.
  cf: false,
  outboundService: () => Response.error(),
});
process.once("SIGTERM", () => miniflare.dispose());
console.log((await miniflare.ready).port);
