"""Every code block in the README and the manual is run. manual.py says how each kind is."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest

import manual
import workstead

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Lines that cannot run inside this suite, each with the file that does run it, and the words there that do.
# A sample goes by its first line.
RUN_ELSEWHERE = {
    "make test": (".ci/run", "exec make test"),
    "make demo": ("tests/test_demo.py", "examples/fix_a_bug.py"),
    "pip install .": ("tests/test_packaging.py", "def test_it_installs_and_works_outside_the_checkout"),
    "sudo apt install bubblewrap": ("scripts/install-system.sh", "$missing bubblewrap"),
    "workspaces/PROJECT/NAME/": ("tests/test_manual.py", "def test_a_home_is_laid_out_as_the_format_says"),
    "# /etc/systemd/system/workstead.service": ("tests/server/test_deploying.py", "def test_the_units_are_valid"),
    "# /etc/systemd/system/workstead-gc.service": ("tests/server/test_deploying.py", "def test_the_units_are_valid"),
    "# /etc/systemd/system/workstead-gc.timer": ("tests/server/test_deploying.py", "def test_the_units_are_valid"),
    "# /etc/nginx/conf.d/workstead.conf": ("tests/server/test_deploying.py", 'written("workstead.conf"'),
    "ray start --head": ("tests/cluster/machines.py", 'self.start_ray(self.head, "--head"'),
    "ray start --address HEAD:6379": ("tests/cluster/machines.py", "--address={self.head.address}:6379"),
    "workstead fleet up --bucket s3://BUCKET/PREFIX": ("tests/cluster/test_on_ray.py", 'fleet.fleet("up", *FLAGS)'),
    "NODE      ADDRESS   STATE    URL                   WORKSPACES  RESTARTS": (
        "tests/cluster/test_on_ray.py",
        "HEADINGS",
    ),
    "# workstead-ray.yaml": ("tests/cluster/test_manifest.py", '"docs/ray.md"'),
}


def run_page(page, folder):
    """Gives the exit code and stderr. Output goes to files, since a server left running would hold a pipe open."""
    (folder / "empty").mkdir(exist_ok=True)
    stdout, stderr = folder / "stdout", folder / "stderr"
    env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    command = [sys.executable, "-P", manual.__file__, page, stdout, *RUN_ELSEWHERE]
    with stdout.open("a") as out, stderr.open("a") as err:
        reader = subprocess.Popen(
            command, cwd=folder / "empty", env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, process_group=0
        )
    try:
        return reader.wait(), stderr.read_text(errors="replace")
    finally:
        end_group(reader)


def end_group(leader):
    """Asks first, so that a mount is unmounted and a server closes its workspaces."""
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGTERM)
        deadline = time.monotonic() + 10
        while running_in(leader.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()


def running_in(group):
    listing = subprocess.run(["ps", "-eo", "pgid=,state="], capture_output=True, text=True, check=True).stdout
    return any(int(pgid) == group and state != "Z" for pgid, state in map(str.split, listing.splitlines()))


@pytest.mark.parametrize("page", [page for page in PAGES if manual.blocks_of(page)], ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    if page.name == "examples.md":  # its reader is in a clone
        (tmp_path / "empty").mkdir()
        (tmp_path / "empty/examples").symlink_to(ROOT / "examples")
    code, stderr = run_page(page, tmp_path)
    assert code == 0, stderr


@pytest.mark.parametrize("line", RUN_ELSEWHERE)
def test_a_line_that_is_run_elsewhere_still_is(line):
    file, words = RUN_ELSEWHERE[line]
    assert words in (ROOT / file).read_text().replace(f'"{words}"),', "")
    blocks = [block for page in PAGES for block in manual.blocks_of(page)]
    assert line in [manual.command_of(text) for block in blocks for text in block.text.split("\n")]


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("Text.\n\n    echo indented\n", "page.md:3: nothing runs"),
        ("- A list\n\n  ```\n  no language\n  ```\n", "page.md:3: nothing runs"),
        ("```yaml\na: 1\n```\n", "page.md:1: nothing runs"),
        ("```text\nthe output of nothing\n```\n", "page.md:1: nothing runs"),
        ("```sh\necho 12\n```\n```text\n1…3\n```\n", "page.md:4: the block before this sample printed"),
        ("```sh\necho 1; echo 2\n```\n```text\n1\n```\n", "page.md:4: the block before this sample printed"),
        ("```sh\ntrue\nfalse | cat\ntrue\n```\n", "line 3 failed"),
        ("```sh\nexit 0\nfalse\n```\n", "left before the block's end"),
        ("Text.\n\n```python\n1 / 0\n```\n", 'page.md", line 4'),
        ("```js in demo\nthrow new Error('no')\n```\n", "exit code 1"),
        ('```json\n{"mcpServers": {"a": {"command": "workstead", "args": ["mpc"]}}}\n```\n', "mpc"),
    ],
)
def test_a_block_that_is_wrong_or_not_run_fails_its_page(markdown, complaint, tmp_path):
    (tmp_path / "page.md").write_text(markdown)
    code, stderr = run_page(tmp_path / "page.md", tmp_path)
    assert code != 0
    assert complaint in stderr


def test_blocks_share_their_surroundings_and_what_is_left_running_is_ended(tmp_path):
    (tmp_path / "page.md").write_text(
        "```sh\nmkdir in; cd in; export WORD=kept\nsleep 200 &\n```\n"
        "```python\nimport os\nprint(os.getpgrp(), file=open('group', 'w'), flush=True)\n"
        "print('a', 'b', os.environ['WORD'], sep='\\n')\n```\n"
        "```text\n…\nk…t\n```\n"
    )
    assert run_page(tmp_path / "page.md", tmp_path) == (0, "")
    assert not running_in(int((tmp_path / "empty/in/group").read_text()))


def test_a_home_is_laid_out_as_the_format_says(home, tmp_path):
    [layout] = [block for block in manual.blocks_of(ROOT / "docs/format.md") if block.text.startswith("workspaces/")]
    patterns = []
    for line in layout.text.splitlines():
        if not line.startswith(" "):
            parent = line.split()[0]
        name = parent + line.split()[0] if line.startswith(" ") else parent
        patterns.append(re.sub(r"[A-Z][A-Z0-9]+", "*", name))
    # A folder that has lines beneath it holds only what they say.
    leaves = [name for name in patterns if not any(other.startswith(name) for other in set(patterns) - {name})]
    leaves = [name + "*" if name.endswith(("/", "workspace.db")) else name for name in leaves]

    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows.csv").write_text("1\n")
    with workstead.open("acme/busy", mounts={"data": workstead.Mount(str(tmp_path / "data"))}) as ws:
        ws.fs.write_text("site/index.html", "hello")
        ws.artifacts.create("site")
        assert ws.run("cat data/rows.csv > /tmp/copy; sleep 60 &", backend="container").exit_code == 0
        ws.save_template("base")
        workstead.open("acme/fork", template="base").close()
        assert ws.audit.verify()  # which waits for the log to be written
        found = [str(path.relative_to(home)) for path in home.rglob("*") if not path.is_dir()]

    assert [path for path in found if not any(fnmatch(path, leaf) for leaf in leaves)] == []
    assert {path.split("/")[0] for path in found} >= {"workspaces", "layers", "templates", "artifacts", "audit"}


def test_every_page_is_in_the_readme_and_every_link_leads_somewhere():
    links = {page: re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text()) for page in PAGES}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links[PAGES[0]])
    assert [link for page in PAGES for link in links[page] if not (page.parent / link).exists()] == []


def test_every_link_to_a_heading_finds_it():
    dead = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text())
        if anchor not in manual.anchors_of(page.parent / file if file else page)
    ]
    assert dead == []
