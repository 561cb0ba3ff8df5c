import json

import pytest

import workstead
from helpers import cli, stored_tree
from workstead._cli import main
from workstead.backends import Shell
from workstead.backends._shell import programs


@pytest.fixture
def commands(ws, tmp_path):
    ws.fs.write_text("src/a.txt", "one\n")

    def saved(data, name="commands.txt"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return saved


def test_each_way_is_judged_from_the_same_files_and_nothing_is_left(ws, commands):
    before = stored_tree(ws)
    listed = [
        "sed -i s/one/two/ src/a.txt",
        "python3 -c \"open('made', 'w').write('x')\" && ln -s made link && mkdir /tmp/d && echo y > /tmp/d/f",
        "cat src/a.txt link /tmp/d/f",
        "head -c 16 /dev/urandom > random",
        "git init -q . && git add . && git commit -qm first && sleep 1",
        "git log --oneline",
    ]
    done = cli("compare", "acme/test", commands(json.dumps(listed), "list.json"), "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    edit, python, read, random, _, log = report["commands"]
    assert (edit["auto"]["backend"], edit["auto"]["verdict"], edit["auto"]["container_seconds"]) == ("shell", "same", 0)
    assert edit["container"]["container_seconds"] > 0
    assert (python["isolate"]["verdict"], python["auto"]["verdict"]) == ("differs", "same")
    assert "/workspace/made" in python["isolate"]["differences"] and "python3" in python["reason"]
    assert (read["isolate"]["verdict"], read["isolate"]["exit_code"], log["auto"]["verdict"]) == ("same", 0, "same")
    assert (random["auto"]["verdict"], random["auto"]["differences"]) == ("varies", ["/workspace/random"])
    assert (report["totals"]["auto"]["same"], report["totals"]["isolate"]["container_seconds"]) == (5, 0)
    assert workstead.Home().list() == ["acme/test"] and stored_tree(ws) == before


def test_a_list_saved_on_windows_makes_a_readable_table(commands):
    done = cli(
        "compare", "acme/test", commands("\ufeff# note\r\ncat a.txt\r\n\r\necho 'привет \x1b[2J'"), "--cwd", "src"
    )
    rows = done.stdout.decode().splitlines()
    assert rows[1].endswith("cat a.txt") and rows[1].count("same") == 2 and rows[2].endswith("'привет \\x1b[2J'")
    assert "auto answered 2 of 2 with no container." in rows


def test_a_wrong_answer_under_auto_is_shown_and_fails(commands, monkeypatch, capsys):
    monkeypatch.setitem(programs.PROGRAMS, "touch", programs.PROGRAMS["true"])
    assert main(["compare", "acme/test", str(commands("touch new"))]) == 1
    assert "auto differs in: /workspace/new" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ("# none\n", "a.txt", "holds no commands"),
        ("[1]", "a.json", "holds no commands"),
        ("[", "a.json", "not JSON"),
        ("ls".encode("utf-16"), "a.txt", "UTF-8"),
        ("ls".encode("utf-16-le"), "a.txt", "UTF-8"),
    ],
)
def test_a_bad_list_is_refused(commands, data, name, message):
    done = cli("compare", "acme/test", commands(data, name))
    assert done.returncode == 2 and message in done.stderr.decode()


def test_it_needs_a_container(commands):
    workstead.open("bare", backends=[Shell()]).close()
    assert b"needs a container" in cli("compare", "bare", commands("ls")).stderr
