"""node:fs against the real Node: results, errors, and the tree that is left."""

# The tables have one case a line.
# ruff: noqa: E501

import random
import re

import pytest

from javascript.against_node import assert_as_node, lines, outputs

FRESH_TREE = """
    for (const name of fs.readdirSync(".")) fs.rmSync(name, { recursive: true });
    fs.mkdirSync("d/e", { recursive: true }); fs.mkdirSync("empty");
    fs.writeFileSync("f", "héllo\\n"); fs.writeFileSync("d/g", "inner"); fs.writeFileSync("d/e/h", "");
    fs.symlinkSync("f", "to-f"); fs.symlinkSync("d", "to-d"); fs.symlinkSync("gone", "broken"); fs.symlinkSync("loop", "loop");
"""
PATHS = ["f", "d", "empty", "new", "to-f", "to-d", "broken", "loop", "f/x", "no/x", "f/", "d/", "new/", "d/e/..", ""]
PAIRED = ["f", "d", "d/g", "d/new", "empty", "new", "to-f", "to-d", "broken", "no/x", "f/x"]

ON_ONE_PATH = """
    readFile(P)
    writeFile(P, "x")
    writeFile(P, "x", { flag: "wx" })
    writeFile(P, "x", { flag: "r+" })
    appendFile(P, "x")
    readdir(P)
    stat(P)
    lstat(P)
    access(P)
    mkdir(P)
    mkdir(P, { recursive: true })
    rmdir(P)
    unlink(P)
    rm(P)
    rm(P, { force: true })
    symlink("f", P)
    readlink(P)
    realpath(P)
    chmod(P, 0o750)
    utimes(P, 1, 1)
    truncate(P, 2)
"""
ON_TWO_PATHS = """
    rename(P, Q)
    link(P, Q)
    copyFile(P, Q)
    cp(P, Q, { recursive: true })
"""


def with_tree(expression):
    return f"[await (async () => {expression})().catch((error) => error), tree('.')]"


def in_sync_form(call):
    return "fs." + call.replace("(", "Sync(", 1)


FORMS = [in_sync_form, "fsp.{}".format]


@pytest.mark.parametrize("form", FORMS, ids=["sync", "promises"])
def test_each_call_on_each_kind_of_path(ws, form):
    calls = [call.replace("P", repr(path)) for call in lines(ON_ONE_PATH) for path in PATHS]
    assert_as_node(ws, [with_tree(form(call)) for call in calls], FRESH_TREE)


def test_each_call_on_each_pair_of_paths(ws):
    calls = [call.replace("P, Q", f"{p!r}, {q!r}") for call in lines(ON_TWO_PATHS) for p in PAIRED for q in PAIRED]
    # Node's copyFile destroys its target on finding that the source is a folder. Its cp looks at both paths at once,
    # so when both are bad either error may come.
    left_out = re.compile(r"copyFile\('(d|empty|to-d)'|cp\('(d/new|new|no/x|f/x)', 'f/x'")
    assert_as_node(ws, [with_tree(f"fsp.{call}") for call in calls if not left_out.match(call)], FRESH_TREE)


OPTIONS = r"""
    ["utf8", "hex", "base64", "latin1", "ascii", "utf16le", "base64url", null].map((name) => fs.readFileSync("f", name))
    fs.readFileSync("f", "nonsense")
    (fs.writeFileSync("n", "\ufeffa\r\nb\ud800"), fs.readFileSync("n", { encoding: "UTF-8" }))
    (fs.writeFileSync("n", Uint8Array.of(0xe2, 0x82, 0x41, 0xff)), fs.readFileSync("n", "utf8"))
    ["hex", "base64", "latin1", "utf16le"].map((name) => fs.writeFileSync(name, "c3a9", name))
    fs.writeFileSync("n", new Uint16Array([1, 2, 3]).subarray(1))
    fs.writeFileSync("n", new DataView(Uint8Array.of(1, 2, 3).buffer, 1, 1))
    fs.writeFileSync("f", { a: 1 })
    fs.writeFileSync("f", undefined)
    fs.writeFileSync("n", "x", { mode: 0o777 })
    fs.writeFileSync("n", "x", { mode: 0o444 })
    fs.writeFileSync("f", "x", { flag: "a", mode: 0o600 })
    fs.writeFileSync("f", "x", { flag: "q" })
    fs.writeFileSync("f", "x", { flag: "r" })
    fs.appendFileSync("f", "x", { flag: "ax" })
    fs.readFileSync("n", { flag: "a+" })
    fsp.writeFile("n", ["a", Buffer.from("b")])
    fsp.writeFile("n", (async function* () { yield "a"; yield "é"; })())
    fsp.readFile("f", { signal: AbortSignal.abort() })
    fs.readFileSync(url.pathToFileURL("f"))
    fs.readFileSync(new URL("http://example.com/f"))
    fs.readFileSync(Buffer.from("f"))
    fs.readFileSync("a\0b")
    fs.readFileSync()
    fs.statSync("x".repeat(300))
    (fs.writeFileSync("名前 😀", "x"), fs.readdirSync("."))
    (() => { const name = Buffer.from([100, 47, 255]); fs.writeFileSync(name, ""); const all = [fs.readdirSync("d"), fs.readdirSync("d", "buffer")]; fs.unlinkSync(name); return all; })()
    sorted(fs.readdirSync(".", { withFileTypes: true }))
    sorted(fs.readdirSync("d", { recursive: true }))
    sorted(fs.readdirSync(".", { recursive: true }))
    sorted(await fsp.readdir(".", { recursive: true }))
    sorted(await fsp.readdir("./d/", { recursive: true, withFileTypes: true }))
    sorted(await fsp.readdir(".", { recursive: true, withFileTypes: true }))
    [fs.statSync("new", { throwIfNoEntry: false }), typeof fs.statSync("f", { bigint: true }).mtimeNs]
    Object.keys(fs.statSync("f")).filter((key) => !key.endsWith("time"))
    ["f", "d", "broken", "new", "", 7, "a\0"].map((name) => fs.existsSync(name))
    [fs.constants.R_OK | fs.constants.W_OK, fs.constants.X_OK].map((mode) => attempt(() => fs.accessSync("f", mode)))
    [fs.mkdirSync("a/b/c", { recursive: true, mode: 0o700 }), fs.mkdirSync("a/b/x/../y", { recursive: true }), fs.mkdirSync("m", "750")]
    fs.mkdirSync(path.resolve("d/a/b"), { recursive: true })
    (() => { const made = fs.mkdtempSync("d/t-"), stats = fs.statSync(made); fs.rmdirSync(made); return [/^d\/t-\w{6}$/.test(made), stats]; })()
    ["d", "to-d", "f", "new"].map((name) => attempt(() => fs.rmSync(name, { recursive: true })))
    (fs.utimesSync("f", 5, new Date(1700000000123)), [fs.statSync("f").mtime.toISOString(), Math.round(fs.statSync("f").mtimeMs)])
    (fs.lutimesSync("to-f", 5, "12.5"), fs.lstatSync("to-f").mtimeMs)
    [fs.chmodSync("f", "755"), fs.copyFileSync("f", "d/g"), fs.copyFileSync("f", "d/g", fs.constants.COPYFILE_EXCL)]
    [fs.truncateSync("f", 12), fs.truncateSync("d/g")]
    [fs.readlinkSync("to-f", "buffer"), fs.realpathSync("to-d/e/../g"), fs.realpathSync.native("to-d/e")]
    fs.cpSync("d", "n")
    fs.cpSync("f", "d/g", { force: false })
    fs.cpSync("f", "d/g", { force: false, errorOnExist: true })
    fs.cpSync("to-f", "n", { dereference: true })
    fs.cpSync("to-f", "n", { verbatimSymlinks: true })
    (fs.utimesSync("f", 9, 9), fs.cpSync("f", "n", { preserveTimestamps: true }), fs.statSync("n").mtimeMs)
    fs.cpSync("d", "x/y", { recursive: true, filter: (name) => name !== "d/e" })
    fsp.cp("d", "n", { recursive: true, filter: async (name) => name !== "d/g" })
    (() => { const fd = fs.openSync("f", "r+"), into = Buffer.alloc(4); return [fs.readSync(fd, into, 1, 2), fs.writeSync(fd, "XY"), fs.writeSync(fd, "Z", 10), fs.readFileSync(fd), into, fs.fstatSync(fd), fs.closeSync(fd), attempt(() => fs.closeSync(fd))]; })()
    (() => { const fd = fs.openSync("f", "a"); return [fs.writeSync(fd, Buffer.from("abcd"), 1, 2, 0), attempt(() => fs.readSync(fd, Buffer.alloc(1))), fs.fsyncSync(fd), fs.closeSync(fd)]; })()
    (() => { const fd = fs.openSync("n", "wx", 0o400); fs.writeFileSync(fd, "ab"); fs.appendFileSync(fd, "cd"); fs.ftruncateSync(fd, 3); fs.closeSync(fd); })()
    ["r", "w", "a+", "wx"].flatMap((flag) => ["d", "new/x", "broken"].map((name) => attempt(() => fs.closeSync(fs.openSync(name, flag)))))
    await (async () => { const file = await fsp.open("f", "r+"); const all = [await file.read(Buffer.alloc(2), 0, 2, 1), await file.read({ buffer: Buffer.alloc(3) }), await file.write("é"), await file.readFile("hex"), await file.stat(), await file.chmod(0o600)]; await file.close(); return [all, file.fd, (await file.stat().catch((error) => error)).code]; })()
    new Promise((resolve) => fs.readFile("f", "utf8", (...given) => resolve(given)))
    new Promise((resolve) => fs.stat("new", (...given) => resolve(given)))
    new Promise((resolve) => fs.writeFile("n", "x", (error) => resolve(error)))
    new Promise((resolve) => fs.read(fs.openSync("f"), Buffer.alloc(2), 0, 2, 0, (...given) => resolve(given)))
    util.promisify(fs.readdir)("d")
    fs.readFile("f")
    [fs.promises.readFile === fsp.readFile, fs.readFileSync("/dev/null", "utf8"), fs.writeFileSync("/dev/null", "x")]
"""


def test_options_descriptors_and_callbacks(ws):
    assert_as_node(ws, [with_tree(line) for line in lines(OPTIONS)], FRESH_TREE)


def random_calls(seed):
    chance = random.Random(seed)

    def some_path():
        return "/".join(chance.choices("abc", k=chance.choice([1, 1, 1, 2, 2, 3])))

    makers = ["mkdir(P, { recursive: true })", "mkdir(P)", "writeFile(P, 'data')"] * 2
    others = ["rm(P, { recursive: true, force: true })", "symlink(Q, P)", "rename(P, Q)", "link(P, Q)"]
    for _ in range(400):
        call = chance.choice([*lines(ON_ONE_PATH), *makers, *others * 2])
        form = chance.choice(FORMS)
        yield with_tree(form(call.replace("P", repr(some_path())).replace("Q", repr(some_path()))))


@pytest.mark.parametrize(("seed", "cwd"), [(1, "/workspace"), (2, "/workspace"), (3, "/home/agent/x"), (4, "/tmp/x")])
def test_a_random_sequence_of_calls(ws, seed, cwd):
    ws.fs.mkdir(cwd, exist_ok=True)
    assert_as_node(ws, list(random_calls(seed)), cwd=cwd)


@pytest.mark.parametrize("source", ["0", "'/dev/stdin'"])
def test_standard_streams(ws, source):
    script = f"""
        import fs from "node:fs";
        const first = Buffer.alloc(2);
        fs.readSync(0, first);
        fs.writeSync(1, first);
        fs.writeFileSync(2, fs.readFileSync({source}, "utf8").toUpperCase());
    """
    ours, theirs = outputs(ws, script, stdin="a é\r\n".encode() * 20_000)
    assert ours == theirs
