// As the package's quick start has it: the Worker calls the workspace in its Durable Object.
import { getWorkspace, withWorkspace } from "@cloudflare/computer";
import { DurableObject } from "cloudflare:workers";
import { answer, objectFor, optionsFor, writeWithParents } from "./routes.js";

// The shell's isolate reaches its files through this entry point.
export { WorkspaceServiceProxy } from "@cloudflare/computer";

export class Agent extends withWorkspace(class extends DurableObject {}, optionsFor) {}

export default {
  async fetch(request, env) {
    using workspace = await getWorkspace(objectFor(request, env));
    return await answer(request, workspace, writeWithParents);
  },
};
