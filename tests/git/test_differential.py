"""Whatever `auto` answers in the isolate is what real git answers, in any state that a repository gets into."""

import os
import re
import shlex
from collections import Counter

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from git.forms import READING, WRITING
from git.twins import Twins
from workstead._git.forms import FORMS, NETWORK_COMMANDS

EFFORT = int(os.environ.get("WORKSTEAD_FUZZ", 1))
FILES = ["a.py", "b.txt", "a b", "é.md", "dir/c.py", "dir/d.log", "dir/sub/e.py", "dir.x", "other/c.py", 'q"\tq']
FILES += ["a/very/long/path/that/goes/on/for/rather/more/than/a/line/of/statistics/has/room/for.txt", "other"]
PATHS = [*FILES, ".", ".", "dir", "dir/", "dir/sub", "*.py", "dir/*", "..", "c.py", "../a.py", "nothing"]
REVISIONS = ["HEAD", "HEAD", "HEAD~1", "HEAD^", "HEAD~2", "HEAD^2", "main", "topic", "origin/main", "v1", "@"]
BRANCHES = ["main", "topic", "fix/one", "fix", "remote-only"]
MESSAGES = ["one", "two words", "subject\n\nbody\twith a tab\n\n\n# and more  \n", "two\nlines", " é; #"]
IGNORES = ["*.log", "dir/", "/a.py", "!dir/c.py", "**/sub", "dir/**", "*.p[xy]", "!*.py", "other/*", "a\\ b ", "?.txt"]
ATTRIBUTES = ["* text=auto", "*.py diff=python", "*.txt binary", "*.md export-ignore", "b.txt -text"]
LINES = [
    b"def f():\n",
    b"    return 1\n",
    b"\n",
    b"}\n",
    b"class C:\n",
    b"    pass\n",
    b"x\r\n",
    b"\xff\xfe\n",
    b"@@ -1 +1 @@\n",
]
LINES += [b"def " + "é".encode() * 50 + b"\n", b"_" + b"y" * 78 + b"  z\n", b"+++\n", b"\tindented\n"]
UPSTREAM = """
git remote add origin https://example.com/r.git; git config branch.main.remote origin
git config branch.main.merge refs/heads/main
git update-ref refs/remotes/origin/main HEAD; git update-ref refs/remotes/origin/remote-only HEAD
git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main; git tag -f v1
"""
OTHERWISE = [
    *["git gc -q", UPSTREAM, "git merge --no-edit --no-ff topic || git merge --abort"] * 2,
    "git tag -fam tagged v1",
    *["mv {f} {f}", "rm -r {f}", "chmod +x {f}", "sed -i '2d;5s/^/new /' {f}", "cp {f} {f}"] * 3,
    "ln -sfT {f} {f}",
    "mv dir moved",
]


def filled(template, chance):
    line = re.sub(r"\[([^\]]*)\]", lambda part: part[1] * (chance.random() < 0.4), template)
    pools = {"f": FILES, "p": PATHS, "r": REVISIONS, "b": BRANCHES, "m": MESSAGES}
    return re.sub(r"\{(.)\}", lambda hole: shlex.quote(chance.choice(pools[hole[1]])), line)


def content(chance):
    lines = [
        chance.choice(LINES) if chance.random() < 0.6 else b"  %d\n" % n for n in range(chance.choice([0, 3, 20, 90]))
    ]
    return b"".join(lines) + chance.choice([b""] * 8 + [b"no newline", b"\0binary\n"])


def edited(data, chance):
    lines = data.splitlines(keepends=True)
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(lines))
        lines[at : at + chance.randint(0, 2)] = chance.choices(LINES, k=chance.randint(0, 3))
    return b"".join(lines)


def disturb(twins, chance):
    path, roll = chance.choice(FILES), chance.random()
    try:
        if roll < 0.1:
            twins.write(chance.choice([".gitignore", "dir/.gitignore"]), "\n".join(chance.sample(IGNORES, 3)).encode())
        elif roll < 0.12:
            twins.write(".gitattributes", chance.choice(ATTRIBUTES).encode())
        elif roll < 0.55:
            twins.set_up(filled(chance.choice(OTHERWISE), chance))
        else:
            twins.write(
                path, edited(twins.real.fs.read_bytes(path), chance) if twins.real.fs.exists(path) else content(chance)
            )
    except OSError:
        pass  # a directory or a loop of links is in the way


def play(twins, chance, turns):
    for path in chance.sample(FILES[:-1], 7):
        twins.write(path, content(chance))
    twins.set_up("git init -q" + chance.choice(["", *["; git add -A; git commit -qm base; git branch topic"] * 4]))
    for _ in range(turns):
        for _ in range(chance.randint(0, 2)):
            disturb(twins, chance)
        minute = chance.choice([4, 4, 5, 6, 7])
        twins.env |= {
            "GIT_COMMITTER_DATE": f"2026-01-02T03:0{minute}:05+01:30",
            "GIT_AUTHOR_NAME": chance.choice(["Dev", "Zoë"]),
        }
        for forms in (WRITING, READING, READING, READING):
            cwd = "dir" if chance.random() < 0.2 and "dir" in next(twins.real.fs.walk())[1] else "."
            if twins.git(filled(chance.choice(forms), chance), cwd) and forms is WRITING:
                twins.compare()


def test_any_sequence_of_commands():
    isolated = Counter()

    @seed(int(os.environ.get("WORKSTEAD_SEED", 0)))
    @settings(
        max_examples=12 * EFFORT,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[*HealthCheck],
    )
    @given(st.randoms(use_true_random=True))
    def sequence(chance):
        with Twins() as twins:
            play(twins, chance, turns=25)
            isolated.update(twins.isolated)

    sequence()
    assert {command for command, count in isolated.items() if count} == FORMS.keys() - NETWORK_COMMANDS - {"init"}


def test_every_option_that_auto_takes_is_among_the_forms():
    for command in FORMS.keys() - NETWORK_COMMANDS - {"init"}:
        lines = " ".join(form for form in READING + WRITING if re.search(rf"(^| ){command}( |$)", form))
        for entry in FORMS[command].split():
            spellings = "|".join(entry.rstrip("=?").split("|"))
            assert re.search(rf"[ \['](?:{spellings})", lines), f"git {command} {entry} has no differential test"
