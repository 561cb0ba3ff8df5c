// Cloudflare Computer behind the three routes of Workstead's that the race calls.
import { WorkerJavaScriptBackend } from "@cloudflare/computer/backends/worker-javascript";
import { WorkerShellBackend } from "@cloudflare/computer/backends/worker-shell";

const ROUTE = /\/v1\/workspaces\/(?<name>[^/]+\/[^/]+)\/(?:runs|files(?<path>\/.+))$/;

export const objectFor = (request, env) => env.AGENTS.getByName(ROUTE.exec(request.url).groups.name);

export function optionsFor({ ctx, env }) {
  const workspace = { binding: "AGENTS", id: ctx.id.toString() };
  const shell = new WorkerShellBackend({ id: "auto", loader: env.LOADER, workspace, ctx });
  return { storage: ctx.storage, backends: [shell, new WorkerJavaScriptBackend({ id: "javascript", loader: env.LOADER })] };
}

export async function answer(request, { fs, runtime }, write) {
  const { path } = ROUTE.exec(request.url).groups;
  if (path === undefined) return Response.json(await run(runtime, await request.json()));
  if (request.method === "GET") return new Response(await fs.readFile(`/workspace${path}`, "utf8"));
  await write(fs, `/workspace${path}`, await request.text());
  return new Response(null, { status: 204 });
}

export async function writeWithParents(fs, path, text) {
  await fs.mkdir(path.slice(0, path.lastIndexOf("/")), { recursive: true });
  await fs.writeFile(path, text);
}

async function run(runtime, { source, backend }) {
  const started = await runtime.exec(source, { backend, encoding: "utf8" });
  try {
    const { exitCode, stdout, stderr, value } = await started.result();
    return { exit_code: exitCode, stdout, stderr, value };
  } finally {
    started[Symbol.dispose]?.();
  }
}
