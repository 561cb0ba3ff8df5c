"""The shell isolate: text tools and git, with no container. Run it with `python examples/shell_backend.py`."""

import tempfile

import workstead

ACCESS_LOG = """\
GET /cart 200
GET /checkout 500
GET /cart 200
POST /checkout 500
GET /search 404
"""

with tempfile.TemporaryDirectory() as home, workstead.open("demo/logs", home=home) as ws:
    ws.fs.write_text("access.log", ACCESS_LOG)

    result = ws.run("grep -v ' 200$' access.log | cut -d' ' -f2,3 | sort | uniq -c | sort -rn | tee errors.txt")
    print(result.stdout, end="")
    print(f"It ran on {result.backend} in {result.duration * 1000:.0f} ms, and {result.changes[0].kind} errors.txt.")

    ws.history.undo(result.id)
    print(f"After undo: {ws.fs.listdir()}. Container time: {ws.usage().container_seconds:.1f} s.")
