"""Run the same expressions in the isolate and in the real Node, and say where they differ."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

PRELUDE = r"""
import fs from "node:fs";
import fsp from "node:fs/promises";
import path from "node:path";
import url from "node:url";
import util from "node:util";
import nodeCrypto from "node:crypto";

const plain = (value) => {
  if (value instanceof Error) {
    const { name, code, errno, syscall, path, dest, message } = value;
    // The wording of a bad argument changes between versions of Node. That of a failed system call does not.
    return { name, code, errno, syscall, path, dest, message: errno < 0 ? message : undefined };
  }
  if (value instanceof fs.Stats) return [value.mode.toString(8), value.isFile() && [value.size, value.nlink]];
  if (value instanceof fs.Dirent) return [value.parentPath, plain(value.name), value.isFile(), value.isDirectory()];
  if (value instanceof Uint8Array) return `${value.constructor.name} ${value.join(" ")}`;
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value === "string" || typeof value === "boolean" || value === null) return value;
  if (typeof value !== "object") return `${typeof value} ${String(value)}`;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)]));
};
const attempt = (work) => { try { return work(); } catch (error) { return plain(error); } };
const sorted = (list) => list.map(plain).map((item) => JSON.stringify(item)).sort();
const tree = (folder) => fs.readdirSync(folder).sort().map((name) => {
  const [inner, stats] = [`${folder}/${name}`, fs.lstatSync(`${folder}/${name}`)];
  if (stats.isDirectory()) return [name, stats, tree(inner)];
  return [name, stats, stats.isFile() ? fs.readFileSync(inner, "hex") : fs.readlinkSync(inner)];
});
"""


def lines(table):
    return [line.strip() for line in table.strip().splitlines() if line.strip()]


def node(source, folder, stdin=b""):
    (script := Path(folder).parent / "script.mjs").write_text(source)
    command = [shutil.which("node"), "--no-warnings", script]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, timeout=120, umask=0o022, env={})
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(), done.stderr.decode()


def outputs(ws, source, cwd="/workspace", stdin=b""):
    """What the isolate prints and what Node prints, with Node's folder spelt as the isolate's."""
    result = ws.run(source, backend="javascript", cwd=cwd, stdin=stdin, timeout=120)
    assert result.exit_code == 0, result.stderr
    with tempfile.TemporaryDirectory() as top:
        os.mkdir(folder := os.path.realpath(top) + "/workspace")
        printed = tuple(text.replace(folder, cwd) for text in node(source, folder, stdin))
    return (result.stdout, result.stderr), printed


def differences(ws, expressions, before="", cwd="/workspace"):
    """Each expression whose value or error is not Node's. `before` runs ahead of each."""
    cases = "".join(f"async () => ({expression}),\n" for expression in expressions)
    source = f"""{PRELUDE}
        for (const evaluate of [{cases}]) {{
          {before}
          console.log(JSON.stringify(plain(await evaluate().catch((error) => error))));
        }}
    """
    ours, theirs = (list(map(json.loads, stdout.split("\n")[:-1])) for stdout, _ in outputs(ws, source, cwd))
    both = zip(expressions, ours, theirs, strict=True)
    return [
        f"{expression}\n  isolate: {mine!a}\n  node:    {real!a}" for expression, mine, real in both if mine != real
    ]


def assert_as_node(ws, expressions, before="", cwd="/workspace"):
    found = differences(ws, lines(expressions) if isinstance(expressions, str) else expressions, before, cwd)
    assert not found, f"{len(found)} differ:\n" + "\n".join(found[:25])
