// Each request is handled inside its Durable Object, which saves an RPC for every call to the workspace.
import { Workspace } from "@cloudflare/computer";
import { DurableObject } from "cloudflare:workers";
import { answer, objectFor, optionsFor, writeWithParents } from "./routes.js";

export { WorkspaceServiceProxy } from "@cloudflare/computer";

export class Agent extends DurableObject {
  #workspace = new Workspace(optionsFor(this));

  async __getWorkspaceStub() {
    await this.#workspace.ready();
    return this.#workspace.stub();
  }

  fetch(request) {
    return answer(request, this.#workspace, write);
  }
}

// Parents are made only when they are missing, so that most writes are one call.
async function write(fs, path, text) {
  try {
    await fs.writeFile(path, text);
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    await writeWithParents(fs, path, text);
  }
}

export default { fetch: (request, env) => objectFor(request, env).fetch(request) };
