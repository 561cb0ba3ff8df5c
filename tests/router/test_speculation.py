"""Proved scripts that meet data beyond the proof fall to the container, and others like them do not."""

import pytest

FILES = {
    "text": (b"alpha\nbeta\n", 0o644),
    "crlf": (b"alpha\r\nbeta\r\n", 0o644),
    "latin": (b"caf\xe9\n", 0o644),
    "open": (b"alpha", 0o644),
    "kelvin": ("\u212a\n".encode(), 0o644),
    "secret": (b"alpha\n", 0o200),
    "frozen": (b"alpha\n", 0o444),
    "shared": (b"alpha\n", 0o644),
    "src/a.py": (b"total = 1\n", 0o755),
    "src/deep/blob": (b"\0\xffcached\n", 0o644),
}
SETUP = "ln shared twin; ln -s text link; ln -s src/deep shortcut; ln -s ../text src/up; yes | head -600000 > big"


@pytest.mark.parametrize(
    ("command", "backend"),
    [
        ("grep -rn total src", "shell"),
        ("grep -rni TOTAL src | grep -v test", "shell"),
        ("grep -rn cached src", "container"),
        ("grep -c 'caf.' latin", "container"),
        ("grep -ic k kelvin", "container"),
        ("cat latin | sed 's/./x/g' | wc -c", "container"),
        ("cat latin src/deep/blob > copy", "shell"),
        ("cat latin", "shell"),
        ("sed -i s/alpha/omega/ crlf", "shell"),
        ("sed -i s/alpha/omega/ open", "shell"),
        ("sed -i s/1/2/ src/a.py", "shell"),
        ("sed -i s/alpha/omega/ shared", "shell"),
        ("sed -i s/alpha/omega/ link", "container"),
        ("sed -n p open text", "container"),
        ("nl crlf latin open text", "shell"),
        ("sort crlf", "container"),
        ("echo '\\:\\:' | nl", "container"),
        ("head -n1 latin nope open", "shell"),
        ("tail -n2 big open", "shell"),
        ("find . nope -type f", "shell"),
        ("find shortcut", "container"),
        ("sed -i s/alpha/omega/ frozen", "shell"),
        ("sed -i 's/al.ha/omega/' open", "shell"),
        ("sed -i s/caf/x/ latin", "container"),
        ("cat shared > twin", "container"),
        ("cat link > text", "container"),
        ("cd shortcut && cat ../a.py", "container"),
        ("cat text/", "container"),
        ("cat secret", "container"),
        ("echo more >> frozen", "container"),
        ("cat <<E >> text\nE", "shell"),
        ("cat nope text", "shell"),
        ("cat 'no pe'", "container"),
        ("cat nope text 2>&1", "container"),
        ("ls nope", "shell"),
        ("ls nope src 2>/dev/null", "shell"),
        ("wc -l nope text 2>/dev/null", "shell"),
        ("cat big | wc -l", "shell"),
        ("sed p big | wc -l", "container"),
        ("ls nope 2>&1", "shell"),
        ("ls > listing; cat listing", "shell"),
        ("cat text | tee copy | wc -l", "shell"),
        ("cat t* > text", "container"),
        ("ls src/*.py | xargs sed -i s/1/2/", "shell"),
        ("find src/deep -type f -exec rm {} +", "shell"),
        ("echo \\'text\\' | xargs cat", "container"),
        ("echo text -v | xargs cat", "container"),
        ("bash -c 'cd src; exit 3' || pwd", "shell"),
        ("exit 3 | cat; pwd", "container"),
        ("cd src; rm -r ../src", "container"),
        ("cd src; mv ../src ../lib; pwd", "container"),
        ("cd src; bash -c 'cd ..; rm -r src; mkdir src'; touch f", "container"),
        ("echo big | xargs cat | head -1", "container"),
        ("echo text | xargs cat | head -1", "shell"),
        ("mv shared twin", "container"),
        ("cp -r src lib", "shell"),
        ("sort -n text", "container"),
        ("rm -r src", "shell"),
        ("echo once >> log; sort nope", "container"),
    ],
)
def test_the_data_decides(twins, command, backend):
    twins.plant(FILES, SETUP)
    assert twins.ours.runtime.route(command).backend == "shell"
    assert twins.compare(command) == backend
    twins.compare_files()


def test_removing_the_starting_directory_is_left_to_the_container(twins):
    twins.plant(FILES)
    assert twins.compare("rm -r ../src; mkdir ../src; echo a > f", cwd="src") == "container"
    twins.compare_files()


def test_a_relative_path_into_scratch_is_written_once(ws):
    assert ws.run("echo once >> ../tmp/log").backend == "container"
    assert ws.fs.read_text("/tmp/log") == "once\n"


def test_a_program_that_the_agent_installed_comes_first(ws):
    ws.fs.write_text("/home/agent/.local/bin/cat", "#!/bin/sh\necho mine\n")
    ws.fs.chmod("/home/agent/.local/bin/cat", 0o755)
    assert ws.run("cat nope").stdout == "mine\n"


@pytest.mark.parametrize("command", [r"printf 'a\\x00\\x01\n'", "touch new/", "tee new/ < text", "xargs < big | wc -c"])
def test_escapes_final_slashes_and_floods_match_bash(twins, command):
    twins.plant(FILES, SETUP)
    twins.compare(command)
