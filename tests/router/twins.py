"""Two workspaces with the same files: one runs each command under `auto`, and the other under real bash."""

import re

FINGERPRINT = r"find . -printf '%p %y %m %n %l\n' | sort; chmod -R u+rwX .; find . -type f -exec cksum {} + | sort"
SAME_TIMES = "touch -ch -d @1000000000.5 . * d/* d/.hid d/e/* ~; touch -c -d @1100000000 b.py d/e; true"
WALKS = re.compile(r"^find|grep .*-\w*r", re.DOTALL)
ROOT_LINE = re.compile(rb"(?m)^d\S+ +10 agent agent .* \.\./?$")  # the container's / is made anew at each start


class Twins:
    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs
        self.runs = self.isolated = 0

    def plant(self, files, setup="", *, same_times=False):
        """`files` maps each name to its content and mode. Real bash then runs `setup`."""
        if same_times:
            setup += "\n" + SAME_TIMES
        for ws in (self.ours, self.theirs):
            ws.run("chmod -R u+rwX .; find . -mindepth 1 -delete", backend="container")
            for name, (content, mode) in files.items():
                ws.fs.write_bytes(name, content)
                if mode != 0o644:
                    ws.fs.chmod(name, mode)
            assert ws.run(setup, backend="container").exit_code == 0

    def compare(self, command, **options):
        """Returns the backend that `auto` used."""
        self.runs += 1
        if self.ours.runtime.route(command).backend == "container":
            return "container"
        ours = self.ours.run(command, **options)
        theirs = self.theirs.run(command, backend="container", **options)
        if ours.backend == "shell":
            self.isolated += 1
            assert _answer(command, ours) == _answer(command, theirs), repr(command)
        return ours.backend

    def compare_files(self):
        ours, theirs = (ws.run(FINGERPRINT, backend="container").stdout_bytes for ws in (self.ours, self.theirs))
        assert ours == theirs, set(ours.splitlines()) ^ set(theirs.splitlines())


def _answer(command, result):
    output = ROOT_LINE.sub(b"..", result.stdout_bytes)
    lines = output.replace(b" ", b"\n").split(b"\n") if "-exec" in command else output.split(b"\n")
    changes = sorted((change.path, change.kind) for change in result.changes)
    return result.exit_code, sorted(lines) if WALKS.match(command) else lines, result.stderr_bytes, changes
