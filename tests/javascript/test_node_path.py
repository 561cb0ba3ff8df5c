"""node:path against the real Node."""

import itertools
import random

from javascript.against_node import assert_as_node

SHORT = ["".join(letters) for size in range(6) for letters in itertools.product("a./", repeat=size)]


def test_every_short_path(ws):
    names = ["normalize", "dirname", "basename", "extname", "isAbsolute", "parse"]
    pairs = [(name, path) for name in names for path in SHORT]
    # Node's parse gives "/.." the extension ".", though its extname does not.
    assert_as_node(ws, [f"path.{n}({path!r})" for n, path in pairs if (n, path.rstrip("/")) != ("parse", "/..")])


def test_paths_together(ws):
    chance, cases = random.Random(1), []
    for _ in range(500):
        first, second, third = chance.choices([*SHORT, "b/c.tar.gz", "é/😀", "a\\b"], k=3)
        cases += [
            f"path.join({first!r}, {second!r}, {third!r})",
            f"path.resolve('/x/y', {first!r}, {second!r})",
            f"path.relative({'/' + first!r}, {'/' + second!r})",
            f"path.format(path.parse({first!r}))",
        ]
    assert_as_node(ws, cases)


def test_the_rest(ws):
    table = """
        [path.join(), path.resolve(), path.resolve("a", "", "b/"), path.relative("a", "b/c"), path.relative("", "")]
        [".js", "a.js", "s", "", "x/a.js", ".ts"].map((suffix) => path.basename("x/a.js", suffix))
        [path.basename("a.js", "a.js"), path.basename("x/a.js/", ".js"), path.sep, path.delimiter, path.posix === path]
        [{ name: "a", ext: "js" }, { root: "/", base: "b" }, { dir: "d", root: "/", name: "n" }, {}].map(path.format)
        path.join("a", 1)
        path.resolve(undefined)
        path.basename(null)
        path.format("a")
    """
    assert_as_node(ws, table)
