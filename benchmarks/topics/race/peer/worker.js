// Cloudflare Computer behind the three routes of Workstead's that the race calls.
// Each request is handled inside its Durable Object, which saves the peer an RPC for every call to the workspace.
import { Workspace } from "@cloudflare/computer";
import { WorkerJavaScriptBackend } from "@cloudflare/computer/backends/worker-javascript";
import { WorkerShellBackend } from "@cloudflare/computer/backends/worker-shell";
import { DurableObject } from "cloudflare:workers";

// The shell's isolate reaches its files through this entry point.
export { WorkspaceServiceProxy } from "@cloudflare/computer";

const ROUTE = /\/v1\/workspaces\/(?<name>[^/]+\/[^/]+)\/(?:runs|files(?<path>\/.+))$/;

export class Agent extends DurableObject {
  #workspace = new Workspace({
    storage: this.ctx.storage,
    backends: [
      new WorkerShellBackend({
        id: "auto",
        loader: this.env.LOADER,
        workspace: { binding: "AGENTS", id: this.ctx.id.toString() },
        ctx: this.ctx,
      }),
      new WorkerJavaScriptBackend({ id: "javascript", loader: this.env.LOADER }),
    ],
  });

  async __getWorkspaceStub() {
    await this.#workspace.ready();
    return this.#workspace.stub();
  }

  async fetch(request) {
    const { path } = ROUTE.exec(request.url).groups;
    if (path === undefined) return Response.json(await this.#run(await request.json()));
    if (request.method === "GET") return new Response(await this.#workspace.fs.readFile(`/workspace${path}`, "utf8"));
    await this.#write(`/workspace${path}`, await request.text());
    return new Response(null, { status: 204 });
  }

  async #run({ source, backend }) {
    const run = await this.#workspace.runtime.exec(source, { backend, encoding: "utf8" });
    try {
      const { exitCode, stdout, stderr, value } = await run.result();
      return { exit_code: exitCode, stdout, stderr, value };
    } finally {
      run[Symbol.dispose]?.();
    }
  }

  // Parents are made only when they are missing, so that most writes are one call.
  async #write(path, text) {
    const { fs } = this.#workspace;
    try {
      await fs.writeFile(path, text);
    } catch (error) {
      if (error.code !== "ENOENT") throw error;
      await fs.mkdir(path.slice(0, path.lastIndexOf("/")), { recursive: true });
      await fs.writeFile(path, text);
    }
  }
}

export default {
  fetch: (request, env) => env.AGENTS.getByName(ROUTE.exec(request.url).groups.name).fetch(request),
};
