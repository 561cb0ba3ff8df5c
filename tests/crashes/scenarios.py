"""The calls that the crash and fault tests interrupt. Each works in `root`, which holds a prepared home."""

import random

import workstead

NAME = "acme/test"
LARGE = random.Random(1).randbytes(10_000)


def prepare(root, scenario):
    if scenario == "create":
        return
    (root / "source/deep").mkdir(parents=True)
    (root / "source/deep/one").write_text("imported\n")
    (root / "source/keep.txt").write_text("replaced\n")
    home = workstead.Home(root / "home")
    with workstead.open(NAME, home=home.path) as ws:
        ws.fs.write_text("keep.txt", "kept\n")
        ws.fs.write_text("old/gone.txt", "gone\n")
        ws.history.snapshot("early")
        if scenario == "gc":
            ws.fs.write_bytes("dropped", LARGE)
            ws.fork("acme/unwanted").close()
            ws.fs.remove("dropped")
            ws.fs.write_text("keep.txt", "kept still\n")
            ws.fork("acme/wanted").close()
        if scenario == "create_from_template":
            ws.save_template("base")
        ws.run("echo new > new.txt; ln -s new.txt link; echo rc > ~/.rc", backend="container")
        ws.fs.rename("old", "older")  # the directory is now behind
    if scenario == "unarchive":
        home.archive(NAME, root / "archive.gz")
    if scenario == "gc":
        home.delete("acme/unwanted")


def _stream(ws, root):
    with ws.fs.open("large", "wb") as file:
        file.write(LARGE)


_COMMAND = "echo more >> keep.txt; mkdir made; echo a > made/a; rm -r older"

IN_WORKSPACE = {
    "write": lambda ws, root: ws.fs.write_text("a/b.txt", "written\n"),
    "remove": lambda ws, root: ws.fs.remove("older", recursive=True),
    "stream": _stream,
    "import": lambda ws, root: ws.fs.import_from(root / "source"),
    "shell": lambda ws, root: ws.run(_COMMAND, backend="shell"),
    "container": lambda ws, root: ws.run(_COMMAND, backend="container"),
    "undo": lambda ws, root: ws.history.undo(),
    "restore": lambda ws, root: ws.history.restore("early"),
    "snapshot": lambda ws, root: ws.history.snapshot("late"),
}

FROM_WORKSPACE = {
    "save_template": lambda ws, root: ws.save_template("base"),
    "fork": lambda ws, root: ws.fork("acme/fork"),
}

IN_HOME = {
    "create": lambda home, root: workstead.open(NAME, home=home.path),
    "create_from_template": lambda home, root: workstead.open("acme/new", home=home.path, template="base"),
    "archive": lambda home, root: home.archive(NAME, root / "archive.gz"),
    "unarchive": lambda home, root: home.unarchive("acme/copy", root / "archive.gz"),
    "gc": lambda home, root: home.gc(keep_steps=1, keep_seconds=0, directory_bytes=0),
    "delete": lambda home, root: home.delete(NAME),
}

SCENARIOS = IN_WORKSPACE | FROM_WORKSPACE | IN_HOME
