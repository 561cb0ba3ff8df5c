import json
import signal
import subprocess

import pytest

import workstead
from helpers import PROGRAM, cli, stored_tree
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
        "true",  # meanwhile the containers that warmed the forks go to sleep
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
    _, edit, python, read, random, _, log = report["commands"]
    assert (edit["auto"]["backend"], edit["auto"]["verdict"], edit["auto"]["container_seconds"]) == ("shell", "same", 0)
    assert edit["container"]["container_seconds"] > 0
    assert (python["isolate"]["verdict"], python["auto"]["verdict"]) == ("differs", "same")
    assert "/workspace/made" in python["isolate"]["differences"] and "python3" in python["reason"]
    assert (read["isolate"]["verdict"], read["isolate"]["exit_code"], log["auto"]["verdict"]) == ("same", 0, "same")
    assert (random["auto"]["verdict"], random["auto"]["differences"]) == ("varies", ["/workspace/random"])
    assert (report["totals"]["auto"]["same"], report["totals"]["isolate"]["container_seconds"]) == (6, 0)
    assert workstead.Home().list() == ["acme/test"] and stored_tree(ws) == before


def compared(commands, listed, *flags, exit_code=0):
    done = cli("compare", "acme/test", commands(json.dumps(listed), "list.json"), "--json", *flags)
    assert done.returncode == exit_code, done.stderr
    return json.loads(done.stdout)


def verdicts(report, way):
    return [each[way]["verdict"] for each in report["commands"]]


def python(code):
    """A change that the isolate cannot make, so that its fork has to be given it."""
    return f'python3 -c "import os, shutil; {code}"'


def test_hard_links_and_replaced_folders_reach_the_other_forks(commands):
    listed = [
        python("os.link('src/a.txt', 'h'); open('/tmp/a', 'w'); os.link('/tmp/a', '/tmp/b')"),
        python("os.rename('h', 'g')"),
        "echo two >> g; echo x >> /tmp/b; cat src/a.txt /tmp/a",
        python("shutil.copy2('g', 'h'); os.rename('h', 'g')"),
        "echo three >> g; cat src/a.txt",
        python("os.rename('src', 'lib'); os.symlink('/usr', 'src')"),
        "readlink src; cat lib/a.txt",
    ]
    report = compared(commands, listed)
    assert verdicts(report, "isolate") == ["same" if "python3" not in each else "differs" for each in listed]
    assert set(verdicts(report, "auto")) == {"same"}


def test_what_a_background_process_writes_later_reaches_the_other_forks(commands):
    waiter = python("import time; [time.sleep(0.01) for _ in iter(lambda: os.path.exists('go'), True)]")
    listed = [f"({waiter} && sleep 0.1 && echo x > late) >/dev/null 2>&1 &", "touch go", "sleep 0.5", "cat late"]
    report = compared(commands, listed)
    assert [report["commands"][at]["background"] for at in (0, 1, 3)] == [True, True, False]
    assert "differs" not in verdicts(report, "auto")
    assert (verdicts(report, "isolate")[-1], report["commands"][-1]["isolate"]["exit_code"]) == ("same", 0)


def test_no_answer_is_not_agreement_and_a_failure_is_shown(commands):
    done = cli("compare", "acme/test", commands("while :; do :; done"), "--timeout", "0.2")
    rows = done.stdout.decode().splitlines()
    assert rows[1].count("unknown") == 2 and rows[2].strip() == "in the container: exit code 124, timed out"


def test_another_order_is_excused_only_where_a_folder_decides_it(ws, commands, monkeypatch, capsys):
    ws.fs.write_text("rows", "a1\na2\n")
    run = workstead.Workspace.run

    def reversing(self, source, **options):
        return run(self, f"{source} | tac" if options["backend"] == "shell" else source, **options)

    monkeypatch.setattr(workstead.Workspace, "run", reversing)
    main(["compare", "acme/test", str(commands("grep a rows\ngrep -r a . | sort\ngrep -rn a .")), "--json"])
    assert verdicts(json.loads(capsys.readouterr().out), "isolate") == ["differs", "differs", "order"]


def test_a_removed_cwd_stops_it_and_keeps_what_was_found(commands):
    report = compared(commands, ["rm -r ../src", "ls"], "--cwd", "src", exit_code=2)
    assert (len(report["commands"]), report["not_compared"]) == (1, ["ls"])


def test_ctrl_c_reports_what_was_found_and_leaves_no_fork(commands):
    arguments = [PROGRAM, "compare", "acme/test", commands("ls\nsleep 1016")]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert "1 of 1 with" in process.stdout.read() and "Stopped after 1 of 2" in process.stderr.read()
        finally:
            process.kill()
    assert workstead.Home().list() == ["acme/test"]


def test_a_backslash_continues_a_line_however_lines_end(commands):
    done = cli("compare", "acme/test", commands("# no \\\rcat \\\r\n src/a.txt\recho \\\\\n"), "--json")
    assert [each["command"] for each in json.loads(done.stdout)["commands"]] == ["cat \\\n src/a.txt", "echo \\\\"]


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
