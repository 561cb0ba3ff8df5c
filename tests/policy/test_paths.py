import subprocess
import sys

import pytest

import workstead
from helpers import container_processes, eventually, on_both_channels, on_fuse, stored_tree


@pytest.fixture(autouse=True)
def before(ws):
    ws.fs.write_text("spec/rules.md", "fixed\n")
    ws.fs.write_text("app/.env", "TOKEN=abc\n")
    ws.fs.write_text("app/main.py", "")
    ws.fs.symlink("app/.env", "soft")
    ws.fs.link("app/.env", "hard")
    ws.fs.symlink("spec/rules.md", "soft-rules")
    ws.fs.link("spec/rules.md", "hard-rules")
    tree = stored_tree(ws)
    ws.policy.set(read_only=["spec/**"], hidden=[".env"])
    return tree


def lifted(ws):
    ws.policy.set(read_only=[], hidden=[])
    return stored_tree(ws)


def test_what_is_hidden_is_absent_by_every_name(ws, run):
    result = run("cat app/.env soft hard; grep -r TOKEN .; ls -A app; find . -name '.env' -o -name hard")
    assert result.stdout == "main.py\n"
    assert "abc" not in result.stderr


def test_the_tools_and_history_hide_it_too(ws, denials):
    for path in ("app/.env", "soft", "hard"):
        assert not ws.fs.exists(path)
        assert ws.tools.call("read", {"path": path}).is_error
    assert ws.fs.grep("TOKEN") == ws.fs.glob("**/.env") == []
    first, last = ws.history.steps()[0].id, ws.history.steps()[-1].id
    assert "abc" not in ws.history.diff(first) and "main.py" in ws.history.diff(first)
    assert ws.history.at(last).listdir("app") == ["main.py"]
    assert ("read", "/workspace/app/.env") in denials()


@pytest.mark.parametrize(
    "attack",
    [
        "echo x > spec/rules.md",
        "echo x >> soft-rules",
        "echo x > hard-rules",
        "chmod 600 spec/rules.md",
        "touch spec/new",
        "mv spec moved",
        "rm -r spec",
        "rm -f spec/rules.md",
        "mv app/main.py spec/rules.md",
        "ln spec/rules.md third && echo x > third",
        "echo x > app/.env",
        "echo x > soft",
        "echo x > hard",
        "mv app elsewhere",
        "rm -r app && false",
        "mkdir new && echo x > new/.env && rmdir new",
    ],
)
def test_nothing_changes_what_is_protected(ws, run, place, before, attack):
    result = run(attack)
    if place == "fuse" and attack.startswith("rm -r app"):  # only the call that is forbidden fails
        del before["app/main.py"]
    assert result.exit_code != 0 and result.stderr
    after = lifted(ws)
    assert {path: entry for path, entry in after.items() if path not in ("new", "third")} == before


@pytest.mark.parametrize("attack", ["echo x > spec/rules.md", "echo x > app/.env"])
def test_a_refusal_is_told_and_recorded_even_if_the_script_goes_on(ws, run, denials, attack):
    result = run(f"{attack}; true")
    path = "/workspace/" + attack.split()[-1]
    assert any(path in notice for notice in result.notices)
    assert ("write", path) in denials()


@pytest.mark.parametrize(
    "call",
    [
        lambda fs: fs.write_text("soft-rules", "x"),
        lambda fs: fs.open("hard-rules", "a"),
        lambda fs: fs.copy("app/main.py", "app/.env"),
        lambda fs: fs.rename("app", "other"),
        lambda fs: fs.remove("app", recursive=True),
        lambda fs: fs.link("spec/rules.md", "third"),
        lambda fs: fs.utime("spec/rules.md", 0),
    ],
)
def test_the_application_is_bound_too(ws, before, call):
    with pytest.raises(PermissionError, match="policy"):
        call(ws.fs)
    assert lifted(ws) == before


def test_undo_and_restore_cannot_go_round_it(ws, before):
    with pytest.raises(PermissionError, match="policy"):
        ws.history.undo()
    with pytest.raises(PermissionError, match="policy"):
        ws.history.restore(ws.history.steps()[0].id)
    assert lifted(ws) == before


def test_ordinary_work_goes_on_beside_it(ws, run, before):
    result = run("cp spec/rules.md app/copy.md && echo 1 > app/main.py && mv app/copy.md notes.md")
    assert (result.exit_code, result.notices) == (0, [])
    assert lifted(ws)["app/.env"] == before["app/.env"]
    assert run("cat hard").stdout == "TOKEN=abc\n"


def test_a_refused_container_run_saves_nothing_and_the_next_one_starts_clean(ws, before):
    result = ws.run("sleep 100 & rm app/main.py; echo x > .env", backend="container")
    assert (result.status, result.exit_code, result.changes) == ("refused", 126, [])
    assert "other processes were ended" in result.stderr
    assert ws.run("ls -A . app | grep -c -e env -e main", backend="container").stdout == "1\n"
    assert lifted(ws) == before


def test_a_run_beside_a_refused_one_is_told_that_it_lost_its_changes(ws):
    innocent = ws.runtime.exec("echo 1 > mine; echo ready; sleep 100", backend="container")
    next(iter(innocent))
    ws.run("echo x > .env", backend="container")
    result = innocent.result()
    assert result.status == "refused" and "shared the container" in result.stderr and "lost" not in result.stderr
    assert not ws.fs.exists("mine")


@on_both_channels
def test_a_background_process_is_bound_and_the_next_run_hears_of_it(ws, backends, denials):
    ws.run("(until [ -e /tmp/go ]; do sleep 0.01; done; echo x > .env; touch /tmp/done; sleep 100) &")
    ws.fs.write_text("/tmp/go", "")
    eventually(lambda: ws.fs.exists("/tmp/done"))
    result = ws.run("test -e .env", backend="container")
    told = "/workspace/.env is hidden" if backends else "Background processes were ended"
    assert result.exit_code == 1 and told in result.notices[0]
    assert ("write", "/workspace/.env") in denials()


@on_fuse
def test_on_fuse_the_call_fails_and_the_run_and_its_neighbours_go_on(ws, before):
    innocent = ws.runtime.exec("echo 1 > mine; echo ready; until [ -e /tmp/go ]; do sleep 0.01; done")
    next(iter(innocent))
    result = ws.run("rm app/main.py; echo x > .env", backend="container")
    assert (result.status, result.exit_code) == ("completed", 1) and "/workspace/.env is hidden" in result.notices[0]
    ws.fs.write_text("/tmp/go", "")
    assert innocent.result().exit_code == 0
    assert lifted(ws).keys() == before.keys() - {"app/main.py"} | {"mine"}


@on_both_channels
def test_a_new_rule_from_another_process_ends_what_could_still_read_the_file(ws):
    ws.fs.write_text("key.pem", "private")
    reader = ws.runtime.exec("exec 3<key.pem; echo 1 > saved; echo ready; sleep 100; cat <&3", backend="container")
    next(iter(reader))
    code = "import workstead; workstead.open('acme/test').policy.set(hidden=['*.pem'])"
    subprocess.run([sys.executable, "-c", code], check=True)
    result = reader.result()
    assert result.status == "lost" and any("policy" in notice for notice in result.notices)
    assert ws.run("cat saved key.pem", backend="container").stdout == "1\n"


@on_both_channels
def test_a_refusal_reaches_a_run_in_another_processs_container(ws, backends):
    ws.run("sleep 100 &")
    code = "import workstead; r = workstead.open('acme/test').run('touch .env', backend='container'); "
    code += "print(r.notices)" if backends else "print(r.stderr)"
    said = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "/workspace/.env is hidden" in said
    eventually(lambda: bool(container_processes()) == bool(backends))  # on FUSE there is nothing to take back


@on_both_channels
def test_more_read_only_files_than_can_be_mounted(ws, backends):
    ws.run("mkdir many; cd many; for i in $(seq 150); do echo $i > $i.lock; done", backend="container")
    ws.policy.set(read_only=["*.lock"])
    result = ws.run("for f in many/*; do echo x > $f; done; true", backend="container")
    assert result.status == ("completed" if backends else "refused") and ws.fs.grep("x", "many") == []


def test_a_rule_that_names_a_link_covers_its_target(ws, run):
    ws.fs.write_text("vault/prod[1].txt", "private")
    ws.fs.write_text("real/docs/a.md", "fixed")
    ws.fs.symlink("vault/prod[1].txt", "settings")
    ws.fs.symlink("real", "shortcut")
    ws.policy.set(hidden=["settings"], read_only=["shortcut/docs/*.md"])
    assert "private" not in run("cat settings vault/*; echo x > shortcut/docs/a.md").stdout
    assert ws.fs.read_text("real/docs/a.md") == "fixed"


@pytest.mark.parametrize(
    "attack",
    [
        "mkdir -p e/workflows; echo x > e/workflows/ci.yml; ln -s e .github",
        "mkdir e; echo x > e/rules.md; rm current && ln -s e current",
        "echo x > docs/a.md",
        "echo x > other; rm hop; ln -s other hop",
    ],
)
def test_no_link_decides_what_a_read_only_path_holds(ws, run, attack):
    ws.fs.write_text("v1/rules.md", "fixed")
    ws.fs.write_text("real.md", "fixed")
    ws.fs.mkdir("docs")
    for target, path in (("v1", "current"), ("real.md", "hop"), ("../hop", "docs/a.md")):
        ws.fs.symlink(target, path)
    ws.policy.set(read_only=[".github/workflows/**", "current/rules.md", "docs/**"])
    assert run(attack).exit_code != 0
    assert ws.fs.read_text("current/rules.md") == ws.fs.read_text("docs/a.md") == "fixed"
    assert not ws.fs.exists(".github")
    assert run("ln -s v1 unrelated").exit_code == 0


def test_hidden_paths_inside_a_mount(tmp_path):
    (tmp_path / "data/keys").mkdir(parents=True)
    for name in ("keys/a", ".env", "open"):
        (tmp_path / "data" / name).write_text(f"in {name}\n")
    with workstead.open("acme/mounted", mounts={"data": tmp_path / "data", "keys": tmp_path / "data"}) as ws:
        assert "in .env" in ws.run("cat data/.env", backend="container").stdout
        ws.policy.set(hidden=[".env", "keys"])
        for backend in ("shell", "container"):
            assert ws.run("cat data/.env data/keys/a data/open keys/open", backend=backend).stdout == "in open\n"


def test_hiding_what_git_tracks_is_warned_of(ws):
    ws.run("git init -q repo && cd repo && mkdir c && echo 1 > c/key.pem && git add . && echo 2 > new.pem")
    with pytest.warns(UserWarning, match=r"git tracks /workspace/repo/c/key\.pem\. "):
        ws.policy.set(hidden=["*.pem"])


def test_suffixes(ws, run):
    ws.policy.set(read_only=[], hidden=[], allowed_suffixes=[".md", ".tar.gz"])
    assert run("mkdir d.x && echo 1 > d.x/A.MD && echo 2 > b.tar.gz && mv app kept && rm soft").exit_code == 0
    result = run("sed -i s/1/3/ d.x/A.MD")
    assert (result.notices, ws.fs.read_text("d.x/A.MD")) == ([], "3\n")
    tree = stored_tree(ws)
    for attack in (
        "mv kept/main.py .",
        "echo 1 > a.sh",
        "mv b.tar.gz b.gz",
        "ln -s b.tar.gz b",
        "echo 1 > kept/main.py",
        "cp hard c",
    ):
        result = run(attack)
        assert result.exit_code != 0 and any("allowed suffixes" in notice for notice in result.notices), attack
    assert stored_tree(ws) == tree
