// Each supported call, through E2B's unmodified JavaScript SDK. test_other_sdks.py runs this.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { CommandExitError, FileNotFoundError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";

async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    assert.ok(tries < 3000, "it never came true");
    await sleep(10);
  }
}

function inSandbox(name, body) {
  test(name, async () => {
    const sandbox = await Sandbox.create({ envs: { GIVEN: "at creation" } });
    try {
      await body(sandbox);
    } finally {
      await sandbox.kill();
    }
  });
}

test("a sandbox's life", async () => {
  const metadata = { "a&b": "é =%" };
  const sandbox = await Sandbox.create("tools", { metadata, network: { allowOut: ["example.com"] } });
  await sandbox.setTimeout(900_000);
  await sandbox.updateNetwork({ allowOut: ["example.org"] });
  const info = await sandbox.getInfo();
  assert.deepEqual([info.metadata, info.network.allowOut, info.state], [metadata, ["example.org"], "running"]);
  assert.ok(info.endAt - Date.now() > 800_000);
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
  const listed = await Sandbox.list({ query: { metadata, state: ["paused", "running"] } }).nextItems();
  assert.deepEqual(listed.map((each) => each.sandboxId), [sandbox.sandboxId]);
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await again.files.read("from-template"), "yes");
  await assert.rejects(again.getMetrics(), /Workstead does not support/);
  assert.deepEqual([await Sandbox.kill(again.sandboxId), await Sandbox.kill(again.sandboxId)], [true, false]);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError);
  await assert.rejects(again.commands.run("true"), /was not found/);
});

inSandbox("forks and snapshots", async (sandbox) => {
  await sandbox.files.write("a", "kept ");
  const [fork] = await sandbox.fork();
  const snapshot = await sandbox.createSnapshot({ name: "ready" });
  assert.deepEqual(await Sandbox.listSnapshots().nextItems(), [snapshot]);
  const lifecycle = { onTimeout: "pause", autoResume: true };
  const restored = await Sandbox.create(snapshot.snapshotId, { lifecycle });
  await restored.pause();
  for (const copy of [fork, restored]) {
    assert.equal((await copy.commands.run("cat a; echo $GIVEN")).stdout, "kept at creation\n");
    await copy.kill();
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
});

inSandbox("commands", async ({ commands, git }) => {
  await git.init("/home/user/repo");
  assert.equal((await git.status("/home/user/repo")).isClean, true);
  assert.equal((await commands.run("echo $GIVEN $OWN; pwd", { envs: { OWN: "é" } })).stdout, "at creation é\n/home/user\n");
  await assert.rejects(commands.run("echo bad >&2; exit 3"), (error) => {
    return error instanceof CommandExitError && error.exitCode === 3 && error.stderr === "bad\n";
  });
  await assert.rejects(commands.run("sleep 100", { timeoutMs: 300 }), TimeoutError);
  await assert.rejects(commands.run("id", { user: "root" }), /Workstead does not support/);
});

inSandbox("background commands", async ({ commands }) => {
  const running = await commands.run("cat", { background: true, stdin: true });
  await running.disconnect();
  const again = await commands.connect(running.pid);
  await commands.sendStdin(running.pid, "typed");
  const streamed = commands.streamInput(running.pid);
  await streamed.send(" and streamed");
  await streamed.close();
  await commands.closeStdin(running.pid);
  assert.equal((await again.wait()).stdout, "typed and streamed");
  const sleeping = await commands.run("sleep 100", { background: true });
  assert.deepEqual((await commands.list()).map((each) => each.pid), [sleeping.pid]);
  assert.deepEqual([await sleeping.kill(), await commands.kill(sleeping.pid)], [true, false]);
  await assert.rejects(sleeping.wait(), CommandExitError);
});

inSandbox("terminals", async ({ pty }) => {
  let seen = "";
  const terminal = await pty.create({ cols: 80, rows: 24, onData() {} });
  await terminal.disconnect();
  const again = await pty.connect(terminal.pid, { onData: (data) => (seen += Buffer.from(data)) });
  await pty.resize(terminal.pid, { cols: 22, rows: 11 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await until(() => seen.includes("11 22"));
  assert.equal(await pty.kill(terminal.pid), true);
  await assert.rejects(again.wait(), CommandExitError);
});

inSandbox("files", async (sandbox) => {
  const { files } = sandbox;
  const bytes = Uint8Array.of(0, 255, 13, 10);
  assert.equal((await files.write("d/é.txt", "text")).path, "/home/user/d/é.txt");
  await files.write([{ path: "d/文/bytes", data: bytes.buffer }, { path: "d/empty", data: "" }]);
  await files.write("d/zipped", "zipped", { gzip: true });
  assert.deepEqual(await files.read("d/文/bytes", { format: "bytes" }), bytes);
  assert.deepEqual([await files.read("d/empty"), await files.read("d/zipped")], ["", "zipped"]);
  assert.equal(await (await files.read("d/é.txt", { format: "blob" })).text(), "text");
  assert.equal(await new Response(await files.read("d/é.txt", { format: "stream" })).text(), "text");
  assert.deepEqual([await files.makeDir("new"), await files.makeDir("new")], [true, false]);
  assert.equal((await files.rename("d/é.txt", "new/a")).type, "file");
  await files.remove("d");
  assert.deepEqual((await files.list(".", { depth: 2 })).map((each) => each.name), ["new", "a"]);
  assert.deepEqual([await files.exists("d"), (await files.getInfo("new/a")).size], [false, 4]);
  await assert.rejects(files.read("d"), FileNotFoundError);
  assert.equal(await (await fetch(await sandbox.downloadUrl("new/a"))).text(), "text");
  const form = new FormData();
  form.append("file", new Blob(["sent"]), "ignored");
  await fetch(await sandbox.uploadUrl("up", { useSignatureExpiration: 60 }), { method: "POST", body: form });
  assert.equal(await files.read("up"), "sent");
});

inSandbox("watching", async ({ files, commands }) => {
  const events = [];
  await files.makeDir("d");
  const watcher = await files.watchDir("d", (event) => events.push(`${event.type} ${event.name}`), { recursive: true });
  await commands.run("mkdir d/e; echo 1 > d/e/a");
  await until(() => events.includes("write e/a"));
  assert.deepEqual(events, ["create e", "create e/a", "write e/a"]);
  await watcher.stop();
});
