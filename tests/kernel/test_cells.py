import zipfile

import pytest

import workstead
from egress.servers import Handler, Server
from workstead.backends import Kernel


def test_it_is_there_by_default_and_auto_never_chooses_it(ws, cell):
    assert cell("rows = [1, 2, 3]").value is None
    assert ws.run("python3 -c 'print(1)'").backend == "container"
    assert ws.tools.call("exec", {"command": "sum(rows)", "backend": "kernel"}).text.startswith("[value]\n6\n")


def test_its_options_are_checked_and_stored():
    with pytest.raises(workstead.InvalidArgumentError, match="sleep_after"):
        Kernel(sleep_after=-1)
    workstead.open("k", backends=[Kernel(id="k", read_only=True, memory=1 << 30, sleep_after=7)]).close()
    with workstead.open("k") as ws:
        (kernel,) = ws.runtime.backends
        assert (type(kernel), kernel.read_only, kernel.memory, kernel.sleep_after) == (Kernel, True, 1 << 30, 7)
        with pytest.raises(workstead.NotFoundError):
            ws.run("1")


def test_values(ws, cell):
    for source, value in {
        "{'a': [1, 2.5, None, True], 'é': ('世', )}": {"a": [1, 2.5, None, True], "é": ["世"]},
        "\ufeffx = '''a\r\nb'''\r\nx": "a\nb",
        "0": 0,
        "# nothing": None,
        "2 ** 100": 2**100,
        "{1: 2}": "{1: 2}",
        "[float('nan')]": "[nan]",
        "'\\udcff'": "\udcff",
        "loop = []; loop.append(loop); loop": "[[...]]",
        "import collections; collections.namedtuple('P', 'x')(1)": "P(x=1)",
        "import numpy; [numpy.int64(3), numpy.bool_(True)]": [3, True],
        "class Bad:\n def __repr__(self): 1 / 0\nBad()": "<Bad>",
        "import pickle; type(pickle.loads(pickle.dumps(Bad()))).__name__": "Bad",
        "def f(x: int): pass\nf.__annotations__['x'] is int": True,
    }.items():
        result = cell(source)
        assert (result.value, result.stderr) == (value, ""), source
    for source in ("'é' * 900_000", "list(range(400_000))", "b'x' * (9 << 20)"):
        result = cell(source)
        assert len(result.value) == (64 << 10) + 1 and "cut short" in result.notices[0]
    assert cell(f"len({'x' * 300_000!r}), input()", stdin="in").value == [300_000, "in"]


def test_tracebacks_have_the_cells_lines_and_none_of_ours(cell):
    cell("def divide(n):\n    return 1 / n")
    result = cell("kept = 1\ntry:\n    divide(0)\nexcept Exception as e:\n    raise ValueError('bad') from e")
    assert (result.status, result.exit_code, cell("kept").value) == ("completed", 1, 1)
    assert '"<cell 1>", line 2, in divide\n    return 1 / n' in result.stderr
    assert result.stderr.endswith("ValueError: bad\n") and "workstead" not in result.stderr
    result = cell("kept = 2\n!pip install x")
    assert result.stderr.startswith('  File "<cell 4>", line 2') and "subprocess" in result.notices[0]
    assert cell("kept = 3\n(yield)").exit_code == 1 and cell("kept").value == 1


def test_exit_and_broken_streams_end_only_the_cell(cell):
    cell("import os, sys")
    assert (cell("sys.exit('why')").stderr, cell("exit(3)").exit_code, cell("sys.exit()").exit_code) == ("why\n", 3, 0)
    cell("sys.stdout.close(); os.close(0); os.close(1); os.close(2)")
    assert cell("print(input())", stdin="again").stdout == "again\n"
    assert cell("if child := os.fork(): os.waitpid(child, 0)\nprint(bool(child))").stdout == "False\nTrue\n"
    assert cell("import socket; socket.setdefaulttimeout(1e-6)").exit_code == 0
    assert cell("bool(child)").value is True


def test_await(cell):
    cell("import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(0.01, 7))\nawait asyncio.sleep(0)")
    assert cell("asyncio.run(asyncio.sleep(0, 1))").value == 1
    assert cell("await task").value == 7
    failed = cell("await asyncio.sleep(0)\n1 / 0").stderr
    assert failed.count("File") == 1 and "1 / 0" in failed
    assert cell("await asyncio.sleep(0)\nraise SystemExit(4)").exit_code == 4


def test_output_of_subprocesses_and_c(cell):
    result = cell("import ctypes, os\nprint('a')\nctypes.CDLL(None).puts(b'b')\nos.system('echo c; echo d >&2')")
    assert (result.stdout, result.stderr) == ("a\nb\nc\n", "d\n")
    cell("import subprocess\ncat = subprocess.Popen('cat', stdin=subprocess.PIPE)")
    assert cell("cat.communicate(b'later'); None").stdout == "later"


def test_each_cell_has_its_own_args_directory_and_environment(ws, cell):
    ws.fs.write_text("lib/mine.py", "X = 5")
    assert (cell("args['n']", args={"n": 1}).value, cell("args").value) == (1, None)
    cell("import os; args = 'mine'; os.environ['SET'] = 'cell'; os.chdir('/tmp')")
    assert cell("args, os.environ['SET'], os.getcwd()").value == ["mine", "cell", "/workspace"]
    assert cell("args, os.environ['SET']", args=2, env={"SET": "run"}).value == [2, "run"]
    assert cell("os.environ['SET']").value == "cell"
    assert cell("import mine; mine.X", env={"PYTHONPATH": "/workspace/lib"}).value == 5


def test_an_edited_module_is_noticed(ws, cell):
    ws.fs.write_text("mine.py", "X = 1")
    assert cell("import importlib, mine").changes == []
    ws.fs.write_text("mine.py", "X = 2")
    assert "mine" in cell("mine.X").notices[0]
    assert cell("importlib.reload(mine).X").value == 2 and cell("mine.X").notices == []


def test_an_installed_package_needs_no_restart(ws, cell):
    with ws.fs.open("/tmp/fresh-1-py3-none-any.whl", "wb") as file, zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("fresh.py", "X = 3")
        wheel.writestr("fresh-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: fresh\nVersion: 1\n")
        wheel.writestr("fresh-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("fresh-1.dist-info/RECORD", "")
    assert "ModuleNotFoundError" in cell("n = 2\nimport fresh").stderr
    assert ws.run("pip install --user --no-index /tmp/fresh-1-py3-none-any.whl").exit_code == 0
    assert cell("import fresh\nfresh.X * n").value == 6
    ws.fs.write_text("src/editable.py", "X = 4")
    in_one_cell = "import site\nopen(site.USER_SITE + '/e.pth', 'w').write('/workspace/src')\nimport editable"
    assert cell(in_one_cell + "\neditable.X").value == 4


def test_the_file_size_limit_follows_the_policy(ws, cell):
    ws.policy.set(max_file_bytes=1000)
    write = "with open('/tmp/big', 'wb') as f: f.write(data)"
    result = cell(f"data = bytes(5000)\n{write}")
    assert "File too large" in result.stderr and "max_file_bytes" in result.notices[0]
    ws.policy.set(max_file_bytes=10_000)
    assert cell(write).exit_code == 0


def test_each_cell_has_its_own_runs_network_and_secrets(ws, cell):
    server = Server("127.0.0.2", Handler, lambda request: request.reply(str(request.headers["Key"] == "hush")), None)
    try:
        host = f"127.0.0.2:{server.port}"
        cell("import os, urllib.request as u")
        fetch = f"u.urlopen(u.Request('http://{host}', headers={{'Key': os.getenv('KEY', '')}})).read().decode()"
        refused = cell(fetch)
        assert refused.exit_code == 1 and "127.0.0.2" in refused.notices[0]
        ws.egress.set(allow=[host])
        ws.secrets.grant("KEY", "hush", hosts=[f"http://{host}"])
        allowed = cell(fetch)
        assert allowed.value == "True" and cell("os.environ['KEY']").value != "hush"
        assert {record.run for record in ws.audit.records() if host in record.target} >= {refused.id, allowed.id}
    finally:
        server.stop()


def test_secret_files_and_terminals_are_refused(cell):
    with pytest.raises(workstead.InvalidArgumentError, match="container backend"):
        cell("1", secret_files={"token": "x"})
    with pytest.raises(workstead.InvalidArgumentError, match="no terminal"):
        cell("1", pty=True)
    assert cell("1").value == 1


def size_of(image):
    return int.from_bytes(image.data[16:20]), int.from_bytes(image.data[20:24])


def test_figures(ws, cell):
    result = cell("import matplotlib.pyplot as plt\nplt.plot([1, 4])\nplt.show()\nfig, ax = plt.subplots()\nfig")
    assert [image.media_type for image in result.images] == ["image/png"] * 2 and result.stderr == ""
    assert result.images[0].data != result.images[1].data and cell("1").images == []
    assert len(cell("fig").images) == len(cell("fig.show()").images) == 1
    shown = ws.tools.call("exec", {"command": "plt.switch_backend('agg'); plt.plot([1]); 1 / 0", "backend": "kernel"})
    assert len(shown.images) == 1 and "[1 image]" in shown.text and shown.is_error
    assert cell("plt.plot([1]); plt.savefig('a.png'); plt.close()").images == []
    assert max(size_of(cell("plt.subplots(figsize=(100, 3))").images[0])) <= 2000
    many = cell("for n in range(18): plt.figure(figsize=(1, 1)).text(0, 0, n)")
    assert len(many.images) == 16 and "first 16" in many.notices[0]
    broken = cell(r"plt.title('$\\nonsense$')")
    assert broken.exit_code == 1 and "nonsense" in broken.stderr and cell("1").exit_code == 0
