# Runs tuned.js on workerd alone. The socket and the folder `storage` are given on the command line.
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = .worker),
    (name = "storage", disk = (writable = true)),
    (name = "internet", network = (allow = [])),  # takes the place of the default, so nothing can be reached
  ],
  sockets = [(name = "http", http = (), service = "main")],
);

const worker :Workerd.Worker = (
  modules = [(name = "worker.js", esModule = embed "built/tuned.js")],
  compatibilityDate = "2026-07-30",
  compatibilityFlags = ["nodejs_compat", "experimental"],
  durableObjectNamespaces = [(className = "Agent", uniqueKey = "agents", enableSql = true, preventEviction = true)],
  durableObjectStorage = (localDisk = "storage"),
  bindings = [(name = "AGENTS", durableObjectNamespace = "Agent"), (name = "LOADER", workerLoader = ())],
);
