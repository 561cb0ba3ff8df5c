import json
import subprocess

import pytest

import workstead
from workstead.backends import JavaScript


def run(ws, source, **options):
    return ws.run(source, backend="javascript", **options)


def value(ws, source, **options):
    result = run(ws, source, **options)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.value


def failure(ws, source, **options):
    result = run(ws, source, **options)
    assert (result.status, result.exit_code, result.value) == ("completed", 1, None)
    return result.stderr


def write(ws, files):
    for path, text in files.items():
        ws.fs.write_text(path, text if isinstance(text, str) else json.dumps(text))


def test_imports_start_at_cwd_and_then_at_the_importing_file(ws):
    write(ws, {"app/a.js": "export { b } from '../shared/b.js'", "shared/b.js": "export const b = await 2"})
    write(ws, {"/home/agent/c.mjs": "export default 3", "/tmp/é 1.js": "export default 4"})
    source = """
        import { b } from "./a.js";
        import c from "/home/agent/c.mjs";
        export default [b, c, (await import("file:///tmp/%C3%A9%201.js")).default]
    """
    assert value(ws, source, cwd="app") == [2, 3, 4]


def test_a_linked_file_is_one_module_at_its_real_path(ws):
    write(ws, {"real/a.js": "export { url } from './b.js'; export const id = {}"})
    write(ws, {"real/b.js": "export const url = import.meta.url"})
    ws.fs.symlink("real/a.js", "link.js")
    source = """
        import * as linked from "./link.js";
        import * as real from "./real/a.js";
        export default [linked.id === real.id, linked.url, (await import("./link.js?again")).id === real.id]
    """
    assert value(ws, source) == [True, "file:///workspace/real/b.js", False]


def test_modules_may_import_each_other(ws):
    write(
        ws,
        {"a.js": "import { b } from './b.js'; export const a = () => b", "b.js": "import './a.js'; export let b = 1"},
    )
    assert value(ws, "export { a as default } from './a.js'") == 1


def test_an_edit_shows_in_the_next_run(ws):
    for number in range(2):
        write(ws, {"a.ts": f"export default {number} as number"})
        assert value(ws, "export { default } from './a.ts'") == number


def test_import_meta(ws):
    write(ws, {"lib/a.js": "const { resolve, ...rest } = import.meta; export default [rest, resolve('../b.js')]"})
    meta = {"url": "file:///workspace/lib/a.js", "filename": "/workspace/lib/a.js", "dirname": "/workspace/lib"}
    source = "import a from './lib/a.js'; export default [...a, import.meta.main]"
    assert value(ws, source) == [meta | {"main": False}, "file:///workspace/b.js", True]


@pytest.mark.parametrize("name", ["a.js", "a.ts"])
def test_files_as_people_save_them(ws, name):
    text = (
        "\ufeff#!/usr/bin/env node\r\nexport default `é\r\n世\0`;\r\nexport const f = () => import.meta.no.such // end"
    )
    write(ws, {name: text, "empty.js": ""})
    assert value(ws, f"\ufeff#!x\r\nimport './empty.js'; export {{ default }} from './{name}'") == "é\n世\0"
    assert f"/workspace/{name}:4:" in failure(ws, f"import {{ f }} from './{name}'; f()")


def test_json(ws):
    write(ws, {"a.json": '\ufeff{"__proto__": 1, "b": [1e3]}', "bad.json": "{\n'a': 1}", "nan.json": "[NaN]"})
    assert value(ws, "import a from './a.json' with { type: 'json' }; export default a") == {
        "__proto__": 1,
        "b": [1000],
    }
    assert "/workspace/bad.json is not valid JSON" in (said := failure(ws, "import './bad.json'")) and "line 2" in said
    assert "nan.json is not valid JSON" in failure(ws, "import './nan.json'")


def test_typescript(ws):
    shapes = """
        export interface Shape { area(): number }
        export enum Kind { Round, Square }
        export class Square implements Shape { constructor(private side: number) {} area() { return this.side ** 2 } }
    """
    write(ws, {"shapes.ts": shapes})
    source = """
        import { Kind, Shape, Square } from "./shapes.js";
        import * as again from "./shapes";
        const shape: Shape = new Square(await Promise.resolve<number>(3));
        export default (): unknown => [shape.area(), Kind[1], again.Kind === Kind];
    """
    assert value(ws, source) == [9, "Square", True]


def test_valid_javascript_is_never_read_as_typescript(ws):
    write(ws, {"effect.js": "globalThis.ran = true; export const unused = 1"})
    source = "import { unused } from './effect.js'; const a = 1, b = 2; export default [a<b>(0), globalThis.ran]"
    assert value(ws, source) == [True, True]


def test_a_syntax_error_in_an_import_does_not_run_anything(ws):
    write(ws, {"bad.js": "\n\nlet a: number"})
    result = run(ws, "console.log('ran'); import './bad.js'")
    assert result.stdout == "" and "SyntaxError" in result.stderr and "/workspace/bad.js:3:" in result.stderr


@pytest.mark.parametrize("before", ["", "await 0;", "import './slow.js';"])
def test_a_module_that_throws_can_be_caught(ws, before):
    write(ws, {"a.js": f"{before} throw new Error('inside')", "b.js": "import './a.js'", "slow.js": "await 0"})
    for name in ("a", "b"):
        assert value(ws, f"export default import('./{name}.js').catch(e => e.message)") == "inside"
        assert "Error: inside" in failure(ws, f"import('./{name}.js')")


def test_a_missing_module_can_be_caught(ws):
    source = "export default import('./no.js').catch(e => [e.name, e.code, new Error('next').message])"
    assert value(ws, source) == ["Error", "ERR_MODULE_NOT_FOUND", "next"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import './no.js'", "there is no file /workspace/no.js"),
        ("import '/etc/passwd'", "Cannot import '/etc/passwd'"),
        ("import 'left-pad'", "'./node_modules/left-pad'"),
        ("import 'node:child_process'", "has no node:child_process"),
        ("import 'child_process'", "has no node:child_process"),
        ("import 'ws:shop'", "only ws:artifacts, ws:git"),
        ("import 'https://example.com/a.js'", "URLs cannot be imported"),
        ("import 'internal:core/bridge.js'", "Cannot import"),
        ("await (0, eval)('import(\"internal:core/bridge.js\")')", "Cannot import"),
        ("const fs = require('fs')", "use import and export"),
        ("import old from './old.js'", "CommonJS"),
        ("import './old.js'", "use import and export"),
        ("import './old.cjs'", "is CommonJS"),
        ("import { createRequire } from 'module'; createRequire(import.meta.url)('./old.js')", "Cannot require"),
    ],
)
def test_what_cannot_be_imported_says_why(ws, source, said):
    write(ws, {"old.js": "module.exports = 1", "old.cjs": "module.exports = 1"})
    assert said in failure(ws, source)


def test_imports_obey_the_policy(ws):
    write(ws, {"private.js": "export default 'secret'"})
    ws.policy.set(hidden=["private.js"])
    assert "secret" not in failure(ws, "export { default } from './private.js'")


def test_configured_modules_are_stored_and_no_file_shadows_a_name():
    modules = {"kit": "export { one } from './kit/one.ts'", "kit/one.ts": "export const one: number = 1"}
    workstead.open("kit", backends=[JavaScript(modules=modules)]).close()
    with workstead.open("kit") as ws:
        for name in ("kit", "path", "node:path", "ws:git"):
            write(ws, {f"node_modules/{name}/index.js": "throw 1"})
        user = "import 'ws:git'; import a from 'path'; import b from 'node:path'; export const same = a === b;"
        write(ws, {"node_modules/user/index.js": user + "export { one } from 'kit'"})
        assert value(ws, "import { one, same } from './node_modules/user'; export default [one, same]") == [1, True]


@pytest.mark.parametrize("name", ["node:fs", "ws:git", "fs", "fs/promises", "./a.js", "/a", "", 1])
def test_a_module_cannot_take_a_reserved_name(name):
    with pytest.raises(workstead.InvalidArgumentError):
        JavaScript(modules={name: ""})


def test_a_package_imports_its_dependencies_by_name(ws):
    exports = {".": {"require": "./no.cjs", "node": "./no.cjs", "import": "./es.js"}, "./parts/*": "./lib/*.js"}
    files = {
        "top/package.json": {"main": "main.js", "imports": {"#own": {"default": "./own.js"}}},
        "top/main.js": "import a from '@a/dep'; import b from '@a/dep/parts/b'; import c from 'near';"
        "import d from '#own'; export default [a, b, c, d]",
        "top/own.js": "export default 'own'",
        "top/node_modules/near/index.js": "export default 'near'",
        "near/index.js": "export default 'far'",
        "@a/dep/package.json": {"exports": exports},
        "@a/dep/es.js": "export default 'es'",
        "@a/dep/lib/b.js": "export default 'part'",
    }
    write(ws, {f"node_modules/{path}": text for path, text in files.items()})
    assert value(ws, "export { default } from './node_modules/top'") == ["es", "part", "near", "own"]
    assert "Import it by path, as './node_modules/@a/dep/es.js'" in failure(ws, "import '@a/dep'")


def test_published_libraries_run_unmodified(ws, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    install = ["npm", "install", "--prefix", ".", "--silent", "--no-audit", "--no-fund", "--no-update-notifier"]
    packages = ["marked@15.0.12", "yaml@2.8.1", "d3-array@3.2.4"]
    subprocess.run([*install, "--ignore-scripts", "--no-bin-links", *packages], cwd=folder, check=True)
    for path in folder.rglob("*"):
        if path.suffix in (".js", ".json"):
            ws.fs.write_bytes(str(path.relative_to(folder)), path.read_bytes())
    body = r"""
        console.log(marked.parse("# Hé\n\n| a | b |\n|---|---|\n| *1* | [x](/y) |\n\n- [x] `done`"));
        console.log(JSON.stringify(parse("a: &x [1, 2.5, {b: null}]\nc: *x\nd: |\n  text\n")));
        console.log(JSON.stringify(groups([1, 2, 3], n => n % 2)));
    """
    imports = "import {{ marked }} from '{0}marked'; import {{ parse }} from '{0}yaml';"
    imports += "import {{ groups }} from '{0}d3-array';"
    in_node = ["node", "--input-type=module", "-e", imports.format("") + body]
    expected = subprocess.run(in_node, cwd=folder, check=True, capture_output=True, text=True).stdout
    result = run(ws, imports.format("./node_modules/") + body)
    assert (result.stderr, result.stdout) == ("", expected)
